"""Sees what tool calls did to a folder, by comparing it with its last snapshot."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Protocol

from ...domain.effect import Effect
from ...domain.recording import Call


@dataclass(frozen=True)
class Observed:
    """What changed during some calls of one run. It becomes one action."""

    action_id: str
    calls: Sequence[Call]
    effect: Effect
    at_stake: Effect
    """The part that is judged: not moves, nor the ordinary editing of a file."""
    notes: Sequence[str]
    """On what a rollback will not take back."""
    is_incomplete: bool
    doubt: str | None


@dataclass(frozen=True)
class Coverage:
    files: int
    size: int
    left_out: Sequence[str]
    """Each path, and why."""


class Recorder(Protocol):
    root: Path

    def prepare(self) -> None:
        """Gives the snapshot the present settings. Raises if the folder is unavailable."""

    def begin(self, call: Call) -> None:
        """Takes the snapshot. Raises `TooLarge` if the store has no room for it."""

    def end(self, call: Call) -> list[str]:
        """Returns the IDs of the actions that it has led to."""

    def observe(self) -> None:
        """What has changed goes to the calls that are running."""

    def refresh(self) -> None:
        """If there is a snapshot, it lets go of whatever the folder no longer has."""

    def close_lapsed(self) -> None:
        """Observes once more for the calls that will never end."""

    def unsettled_runs(self) -> set[str]:
        """Those that have a call running, or changes that the ledger does not have yet."""

    def hand_over(
        self,
        record: Callable[[Observed, Callable[[str], int]], None],
        confirm: Callable[[str], None],
    ) -> dict[str, Exception]:
        """Passes on what the ledger does not have yet, oldest first, and forgets it.

        `record` is also given a function from a receipt to its marker's sequence. `confirm` is
        given each action whose call has ended since. If one fails, its run's changes wait for next
        time, and the other runs' go on. Returns those failures, by run.
        """

    def take_snapshot(self) -> Coverage: ...

    def runs(self) -> list[tuple[str, datetime]]:
        """Those whose contents count against the size limit, by their last change, oldest first."""

    def forget_run(self, run_id: str) -> None: ...

    def remove_if_unused_since(self, moment: datetime) -> None:
        """Removes the snapshot. The next call takes a new one."""
