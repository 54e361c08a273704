"""The one way to write captured items again: merge each with what is there now, write, verify.

Undo is a rewrite backward. See `Resource.rewrite`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from ...domain.action_events import UndoCheck
from ...domain.effect import Effect
from ...domain.merge import Conflict, Take


@dataclass(frozen=True)
class Marker:
    """The resource's own proof that an attempt committed."""

    sequence: int
    """Its place among the resource's commits, drawn while the locks were held."""
    receipt: str
    """A reference into the journal. An undo may have `UNDONE` or `UNVERIFIED` instead."""


UNDONE = "undone"
UNVERIFIED = "unverified"
"""A compensation was accepted, but nothing could show that the earlier state is back."""


@dataclass(frozen=True)
class Commit:
    """Names an action's execution in the resource's own history."""

    action_id: str
    attempt: str | None
    undone_in: str | None = None
    """The attempt that undid it, according to the ledger."""


@dataclass(frozen=True)
class Rewrite:
    effect: Effect
    direction: Literal["backward", "forward"] = "backward"
    """Backward writes each item's state before the effect, and forward its state after."""
    choices: Mapping[tuple[str, str], Take] = field(default_factory=dict)
    """By collection and key, what a person chose for an item that has changed since."""
    undoes: Commit | None = None
    """The resource must hold this commit, and will then hold it as undone."""
    known_conflicts: Sequence[Conflict] = ()
    """Later work that only the ledger can see. It is reported if the resource finds none."""


@dataclass(frozen=True)
class Rewritten:
    effect: Effect | None = None
    """What was really written. None if that is exactly the given effect, in that direction."""
    checks: tuple[UndoCheck, ...] = ()
    unverified: str | None = None
    """Why the result cannot be known to be right."""
    already_undone: bool = False
    """The resource's history shows that, so nothing was written."""


class Writer(Protocol):
    @property
    def notes(self) -> Sequence[str]:
        """Sentences for the report, such as which tables were locked."""

    def write(self, rewrite: Rewrite) -> Rewritten:
        """On top of those before it. After `UndoConflict`, it is as if it had not been asked."""

    def commit(self, receipt: str) -> Marker:
        """Make all that was written final, with a marker.

        A resource that is not `atomic` only does its work here, so it may raise `UndoConflict`,
        and it gives a receipt of its own.
        """
