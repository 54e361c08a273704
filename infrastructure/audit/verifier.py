"""One pass over a log, wherever it is read from: its events, its checkpoints and its contents."""

import json
from base64 import b64encode
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Protocol

from ...application.audit.answers import Verification
from ...application.audit.requests import Verify
from ...application.ports.store import LoggedEvent
from ...domain.action_events import Executed
from ...domain.aggregate import Ref
from ...domain.audit.checking import Claim, Findings, LogCheck
from ...domain.audit.checkpoint import Checkpoint, Note
from ...domain.audit.erasure import ERASABLE, ErasureRecorded
from ...domain.audit.item_erasure import ItemErased
from ...domain.audit.record import Record
from ...domain.errors import InvalidRequest, StoreUnavailable
from ...domain.run import Run
from ..eventstore.log import decoded
from .keys import PublicKey

REMOVAL = ".contents_removed"


class Entries(Protocol):
    def body(self, ref: Ref) -> bytes | None:
        """None if it is gone. Raises `Altered`."""

    def replacements(self, ref: Ref) -> Sequence[Ref]:
        """What is said to have taken its place, in turn. Only the log can confirm that."""


class Altered(Exception):
    """An entry does not match its hash."""


class Verifier:
    def __init__(
        self, request: Verify, own_key: PublicKey | None, found: Iterable[tuple[str, str]]
    ) -> None:
        """`found` has each checkpoint that came with the log: where it was, and its note."""
        self.findings = Findings()
        self._key_supplied = request.key is not None
        self._key = own_key if request.key is None else _supplied_key(request.key)
        claims = [self._supplied(note) for note in request.checkpoints]
        claims += [self._found(where, note) for where, note in found]
        self._log = LogCheck(filter(None, claims), self.findings)
        self._is_vouched_for = any(claim and claim.trusted for claim in claims)
        self._checked = self._removed = 0
        self._gone: dict[str | None, dict[str, tuple[int, int]]] = {}
        """By run and stream: the first event whose contents are gone, and how many entries are."""
        self._unconfirmed: dict[tuple[Ref, Ref], int] = {}
        """Replacements that were followed, each with the first event that needed it."""
        self._confirmed: set[tuple[Ref, Ref]] = set()

    @property
    def events(self) -> int:
        return self._log.tree.size

    def take(self, record: Record, *, decode: bool = True) -> LoggedEvent | None:
        """The event, if it is intact and was asked for."""
        if not self._log.take(record) or not decode:
            return None
        try:
            return decoded(record)
        except StoreUnavailable as error:
            self.findings.add("event_unreadable", record.position, error.detail)
            return None

    def check_contents(
        self, logged: LoggedEvent, entries: Entries, has_file: Callable[[str], bool] | None = None
    ) -> None:
        event, stream = logged.event, logged.event.originator_id
        if event.TOPIC.endswith(REMOVAL):
            self._count_as_removed(logged.run_id, stream)
        elif isinstance(event, ErasureRecorded):
            self._count_as_removed(None, str(event.event_position))
        elif isinstance(event, ItemErased):
            self._confirmed.update(event.replaced.items())
        refs = event.refs()
        effects = event.effect_refs() if refs else ()
        for ref in refs:
            if (body := self._entry(logged, ref, entries)) and ref in effects:
                manifest = json.loads(body)
                for _, _, part in manifest["parts"]:
                    self._entry(logged, part, entries)
                # The vault is given a file when the action executes, not when it is previewed.
                if has_file and isinstance(event, Executed):
                    for sha256 in manifest["attachments"]:
                        self._count(logged, present=has_file(sha256))

    def finish(self, *, all_signed: bool = False) -> Verification:
        self._log.finish()
        for position, count in sorted(v for run in self._gone.values() for v in run.values()):
            self.findings.add(
                "contents_missing",
                position,
                f"Contents of event {position} or of later ones in its stream are missing or "
                f"damaged ({count} in all), and the log records no expiry or purge.",
            )
        for (ref, newer), at in self._unconfirmed.items():
            if (ref, newer) not in self._confirmed:
                detail = f"Journal entry {ref[:12]}, of event {at}, was replaced with no erasure."
                self.findings.add("contents_altered", at, detail)
        proven = self._log.proven
        needed = self.events if all_signed else int(self._key_supplied and self.events > 0)
        if proven < needed and not self.findings.count:
            self.findings.add(
                "checkpoint_invalid",
                proven + 1,
                f"No checkpoint that this key signed covers event {proven + 1} or those after it.",
            )
        if self._key_supplied and not (self._is_vouched_for or self.findings.count):
            detail = "The log is empty, and this key signed nothing in it. Is it the right ledger?"
            self.findings.add("checkpoint_invalid", None, detail)
        return Verification(
            ok=not self.findings.count,
            events=self.events,
            root=b64encode(self._log.tree.root()).decode(),
            signed_events=proven,
            checkpoints=self._log.checkpoints_matched,
            key=str(self._key) if self._key else None,
            key_supplied=self._key_supplied,
            contents_checked=self._checked,
            contents_removed=self._removed,
            finding_count=self.findings.count,
            findings=self.findings.listed,
        )

    def _entry(self, logged: LoggedEvent, ref: Ref, entries: Entries) -> bytes | None:
        try:
            body = entries.body(ref)
            if body is None and (chain := entries.replacements(ref)):
                for pair in pairwise((ref, *chain)):
                    self._unconfirmed.setdefault(pair, logged.position)
                body = entries.body(chain[-1])
        except Altered:
            at = logged.position
            self.findings.add(
                "contents_altered", at, f"Journal entry {ref[:12]}, of event {at}, was altered."
            )
            return None
        self._count(logged, present=body is not None)
        return body

    def _count(self, logged: LoggedEvent, *, present: bool) -> None:
        if present:
            self._checked += 1
            return
        streams, stream = self._gone.setdefault(logged.run_id, {}), logged.event.originator_id
        if isinstance(logged.event, ERASABLE):  # An erasure accounts for one event alone.
            stream = str(logged.position)
        first, count = streams.get(stream, (logged.position, 0))
        streams[stream] = first, count + 1

    def _count_as_removed(self, run_id: str | None, stream: str) -> None:
        """A removal event explains the missing contents of its run, or else of its own stream."""
        streams = self._gone.get(run_id, {})
        for excused in list(streams) if run_id and stream == Run.stream(run_id) else [stream]:
            self._removed += streams.pop(excused, (0, 0))[1]
        if not streams:
            self._gone.pop(run_id, None)

    def _supplied(self, text: str) -> Claim | None:
        try:
            claim = self._claim("the checkpoint that you gave", text)
        except ValueError as error:
            raise InvalidRequest(f"The checkpoint cannot be read: {error}.") from None
        if claim and not claim.trusted:
            whose = f"the key {self._key}" if self._key else "a key that is known here"
            detail = f"The checkpoint that you gave is not signed by {whose}."
            self.findings.add("checkpoint_invalid", None, detail)
        return claim

    def _found(self, where: str, text: str) -> Claim | None:
        try:
            return self._claim(where, text)
        except ValueError as error:
            self.findings.add("checkpoint_invalid", None, f"Cannot read {where}: {error}.")
            return None

    def _claim(self, where: str, text: str) -> Claim | None:
        note = Note.parse(text)
        checkpoint = Checkpoint.parse(note.text)
        signed = self._key.signed(note) if self._key else None
        if signed is False:
            self.findings.add("checkpoint_invalid", None, f"The signature on {where} is wrong.")
            return None
        return Claim(checkpoint, where, trusted=bool(signed))


def _supplied_key(text: str) -> PublicKey:
    try:
        return PublicKey.parse(text)
    except ValueError as error:
        raise InvalidRequest(
            f"The public key cannot be used: {error}. `safety-ledger audit key` prints it."
        ) from None
