"""The one way to write captured items again: merge each with what is there now, write, verify.

An undo reverses what an action wrote, and a redo what the undo wrote. See `Resource.rewrite`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from ...domain.action_events import UndoCheck
from ...domain.effect import ChangeCount, Effect
from ...domain.merge import Conflict, Take


@dataclass(frozen=True)
class Marker:
    """The resource's own proof that an attempt committed."""

    sequence: int
    """Its place among the resource's commits, drawn while the locks were held."""
    receipt: str
    """A reference into the journal. See also `UNDONE` and `UNVERIFIED`."""


UNDONE = "undone"
"""The receipt of an undo that was verified, and has no outcome in the journal."""
UNVERIFIED = "unverified"
"""Begins the receipt of an undo of which nothing could show that the earlier state is back."""


def unverified(receipt: str) -> str:
    return UNVERIFIED if receipt == UNDONE else f"{UNVERIFIED} {receipt}"


@dataclass(frozen=True)
class Commit:
    """Names an action's execution in the resource's own history, as the ledger knows that."""

    action_id: str
    attempt: str | None
    undone_in: str | None = None
    """The attempt that undid the last of it."""
    rewritten_in: str | None = None
    """The attempt of its latest undo or redo, whole or in part."""


class Written(NamedTuple):
    """Changes that were made earlier."""

    effect: Effect
    inverted: bool = False
    """They were the exact inverse of that effect."""


@dataclass(frozen=True)
class Rewrite:
    reverses: Sequence[Written]
    """Oldest first."""
    is_redo: bool = False
    skips_items: bool = False
    """Write what has no conflict. Otherwise one conflict refuses it all."""
    choose: Callable[[Conflict], Take | None] = lambda _: None
    """What a person chose. It is asked with the item as it is now."""
    history: Commit | None = None
    """The resource must hold this, and will then hold this rewrite as its latest."""
    known_conflicts: Callable[[], Iterable[Conflict]] = tuple
    """Later work that only the ledger can see. It is reported where the resource finds none."""
    erased: Sequence[Conflict] = ()
    """For the items that were erased from those changes, which are left like any other conflict."""


@dataclass(frozen=True)
class Rewritten:
    effect: Effect | None = None
    """What was really written. None if that is the exact inverse of the one effect given."""
    checks: tuple[UndoCheck, ...] = ()
    unverified: str | None = None
    """Why the result cannot be known to be right."""
    already_undone: bool = False
    """The resource's history shows that, so nothing was written."""
    restored: tuple[ChangeCount, ...] | None = None
    """The given changes that were reversed, if not all were."""
    left: Effect | None = None
    """The given changes that are still to be reversed."""
    kept: Effect | None = None
    """Those that a person chose to let be."""
    conflicts: Sequence[Conflict] = ()
    left_count: int = 0
    """The items that are in conflict, and those that belong with them."""
    kept_count: int = 0


class Writer(Protocol):
    @property
    def notes(self) -> Sequence[str]:
        """Sentences for the report, such as which tables were locked."""

    def write(self, rewrite: Rewrite) -> Rewritten:
        """On top of those before it. After `UndoConflict`, it is as if it had not been asked."""

    def commit(self, receipt: str) -> Marker:
        """Make all that was written final, with a marker.

        A resource that is not `atomic` only does its work here, so it may raise `UndoConflict`,
        and may put `UNVERIFIED` before the receipt.
        """
