"""Checks a log as it is read: its order, each event's hash, and the root at each checkpoint."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from .checkpoint import Checkpoint
from .merkle import Frontier
from .record import Record

Kind = Literal[
    "event_altered", "event_missing", "event_out_of_order", "event_unreadable", "log_rewritten",
    "log_cut_short", "checkpoint_invalid", "contents_altered", "contents_missing",
]  # fmt: skip

FINDINGS_LISTED = 100


@dataclass(frozen=True)
class Finding:
    kind: Kind
    position: int | None
    """The first event that it concerns."""
    detail: str


@dataclass(frozen=True)
class Claim:
    checkpoint: Checkpoint
    source: str
    """Where it was found, in words."""
    trusted: bool
    """Signed by the key in use. An untrusted checkpoint can only disprove the log."""


class Findings:
    def __init__(self) -> None:
        self.listed: list[Finding] = []
        self.count = 0

    def add(self, kind: Kind, position: int | None, detail: str) -> None:
        self.count += 1
        if self.count <= FINDINGS_LISTED:
            self.listed.append(Finding(kind, position, detail))


class LogCheck:
    def __init__(self, claims: Iterable[Claim], findings: Findings) -> None:
        self.tree = Frontier()
        self.proven = 0
        """How many events a trusted checkpoint has vouched for."""
        self.checkpoints_matched = 0
        self._findings = findings
        self._ahead = sorted(claims, key=lambda claim: -claim.checkpoint.size)
        self._latest = 0
        self._diverged = False
        self._compare()

    def take(self, record: Record) -> bool:
        """Whether the event is as it was written, so far as it alone can show."""
        at, expected, true_hash = record.position, self._latest + 1, record.true_hash()
        if at > expected:
            self._found("event_missing", expected, f"{_span(expected, at - 1)} missing or moved.")
        elif at < expected:
            where = f"after event {self._latest}" if self._latest else "before event 1"
            self._found("event_out_of_order", at, f"Event {at} was inserted or moved, {where}.")
        if true_hash != record.hash:
            cause = "does not match its hash. It was edited, or moved or inserted here."
            self._found("event_altered", at, f"Event {at} {cause}")
        self._latest = max(self._latest, at)
        self.tree.append(true_hash)
        self._compare()
        return true_hash == record.hash

    def finish(self) -> None:
        if self._ahead and (furthest := self._ahead[0]).checkpoint.size > self._latest:
            size = furthest.checkpoint.size
            self._findings.add(
                "log_cut_short",
                self._latest + 1,
                f"{_span(self._latest + 1, size)} missing. The log ends at event {self._latest}, "
                f"and {furthest.source} covers {size}.",
            )

    def _found(self, kind: Kind, position: int, detail: str) -> None:
        self._diverged = True  # Every later root will differ too, so do not report those.
        self._findings.add(kind, position, detail)

    def _compare(self) -> None:
        while self._ahead and self._ahead[-1].checkpoint.size == self.tree.size:
            claim, size = self._ahead.pop(), self.tree.size
            if claim.checkpoint.root == self.tree.root():
                self.checkpoints_matched += 1
                if claim.trusted:
                    self.proven = size
            elif not self._diverged:
                first = self.proven + 1 if self.proven < size else 1
                self._found(
                    "log_rewritten",
                    first,
                    f"The log differs from {claim.source}, between events {first} and {size}. "
                    "It was rewritten there, or that checkpoint is another ledger's.",
                )


def _span(first: int, last: int) -> str:
    return f"Event {first} is" if first == last else f"Events {first} to {last} are"
