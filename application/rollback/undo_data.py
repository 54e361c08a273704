"""Fetches the effects that a rollback or a redo needs from the journal."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from ...domain.action import Action
from ...domain.action_state import Part
from ...domain.errors import ContentsUnavailable
from ...domain.merge import Conflict
from ...domain.run import Run
from ..ports.resource import UndoConflict
from ..ports.rewrite import Written
from ..ports.store import Journal, Store

ACTIONS_AT_ONCE = 200

PartsOf = Callable[[Action], tuple[Part, ...]]


def obstacle(reason: str) -> UndoConflict:
    """A conflict that concerns a whole action, and no one item."""
    return UndoConflict([Conflict(None, None, reason)])


def undo_data(action: Action, parts: Sequence[Part], run: Run, journal: Journal) -> list[Written]:
    """Raises `UndoConflict` for an action that has none."""
    if action.status == "unknown" or action.executed is None:
        raise obstacle("The outcome of this action is unknown. A person must settle it first.")
    if removed := run.removed:
        when = f"{removed.timestamp:%Y-%m-%d}"
        how = f"was purged by {removed.actor}" if removed.cause == "purged" else "expired"
        raise obstacle(f"Its undo data {how} on {when}.")
    if action.preview and action.preview.reversibility == "irreversible":
        raise obstacle("This action is irreversible.")
    return [Written(journal.read_effect(it.effect), it.inverted) for it in parts]


def with_undo_data_ahead(
    store: Store, actions: Sequence[Action], parts_of: PartsOf
) -> Iterator[tuple[Action, Journal]]:
    """Each with a journal that has already fetched its undo data, if that is small."""
    for start in range(0, len(actions), ACTIONS_AT_ONCE):
        some = actions[start : start + ACTIONS_AT_ONCE]
        journal = store.read_ahead((), [part.effect for it in some for part in parts_of(it)])
        yield from ((action, journal) for action in some)


def kept_effects(
    store: Store, actions: Sequence[Action], parts_of: PartsOf
) -> Iterator[tuple[Action, Written]]:
    """Each action with each of its parts, skipping those that are no longer in the journal."""
    for action, journal in with_undo_data_ahead(store, actions, parts_of):
        for part in parts_of(action):
            with suppress(ContentsUnavailable):
                yield action, Written(journal.read_effect(part.effect), part.inverted)


def load_in_chunks(store: Store, ids: Sequence[str]) -> Iterator[list[Action]]:
    for start in range(0, len(ids), ACTIONS_AT_ONCE):
        yield store.load_many(Action, ids[start : start + ACTIONS_AT_ONCE])


def collections_of(action: Action) -> set[str]:
    return {count.collection for count in action.executed.changes} if action.executed else set()
