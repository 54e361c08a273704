"""Fetches the effects that a rollback needs from the journal."""

from collections.abc import Iterator, Sequence

from ...domain.action import Action
from ...domain.effect import Effect
from ...domain.merge import Conflict
from ...domain.run import Run
from ..ports.resource import UndoConflict
from ..ports.store import Journal, Store

ACTIONS_AT_ONCE = 200


def obstacle(reason: str) -> UndoConflict:
    """A conflict that concerns a whole action, and no one item."""
    return UndoConflict([Conflict(None, None, reason)])


def undo_data(action: Action, run: Run, journal: Journal) -> Effect:
    """Raises `UndoConflict` for an action that has none."""
    if action.status == "unknown" or action.executed is None:
        raise obstacle("The outcome of this action is unknown. A person must settle it first.")
    if removed := run.removed:
        when = f"{removed.timestamp:%Y-%m-%d}"
        how = f"was purged by {removed.actor}" if removed.cause == "purged" else "expired"
        raise obstacle(f"Its undo data {how} on {when}.")
    if action.preview and action.preview.reversibility == "irreversible":
        raise obstacle("This action is irreversible.")
    return journal.read_effect(action.executed.effect)


def with_undo_data_ahead(
    store: Store, actions: Sequence[Action]
) -> Iterator[tuple[Action, Journal]]:
    """Each with a journal that has already fetched its undo data, if that is small."""
    for start in range(0, len(actions), ACTIONS_AT_ONCE):
        some = actions[start : start + ACTIONS_AT_ONCE]
        journal = store.read_ahead((), [it.executed.effect for it in some if it.executed])
        yield from ((action, journal) for action in some)
