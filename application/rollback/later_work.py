"""Later actions that wrote what an earlier one wrote. The values alone would not show them."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from ...domain.action import Action
from ...domain.effect import Batch, Change, Effect
from ...domain.errors import ContentsUnavailable
from ...domain.merge import Conflict, same
from ..actions.claims import commit_of
from ..ports.resource import MAX_CONFLICTS, Resource
from ..ports.store import Store
from .undo_data import ACTIONS_AT_ONCE, with_undo_data_ahead

_NAMED_BY_CONTENTS = re.compile(r"#[0-9a-f]{12}(-\d+)?")
"""The key of a row that has none. Its twins share it."""


class LaterWork:
    """The writes of the actions that will still stand when one resource's actions are undone."""

    def __init__(self, renamed: Callable[[Effect], Effect] = lambda effect: effect) -> None:
        self._renamed = renamed
        self._writes: dict[int, tuple[int, str]] = {}
        """By the hash of a write, the sequence number and the run of the latest to make it."""

    @classmethod
    def since(cls, store: Store, resource: Resource, undoing: Sequence[Action]) -> "LaterWork":
        if not (exact := [it for it in undoing if _is_exact(it)]):
            return cls()
        first, own = exact[0].proposed, {action.id for action in undoing}
        ids = store.views.executed_since(
            first.resource, min(map(_sequence, exact)), even_undone=True
        )
        if not (ids := [id for id in ids if id not in own]):
            return cls()
        found, collections = cls(resource.renaming()), set[str]()
        for action, effect in _with_effects(store, exact):
            collections |= _collections(action) | {
                it.collection for it in found._renamed(effect).counts
            }
        for start in range(0, len(ids), ACTIONS_AT_ONCE):
            some = [
                it
                for it in store.load_many(Action, ids[start : start + ACTIONS_AT_ONCE])
                if it.proposed.resource_generation == first.resource_generation
                and collections & _collections(it)
            ]
            standing = resource.standing([commit_of(it) for it in some]) if some else set()
            for action, effect in _with_effects(store, [it for it in some if it.id in standing]):
                with suppress(ContentsUnavailable):
                    found.add(action, effect)
        return found

    def copy(self) -> "LaterWork":
        twin = LaterWork(self._renamed)
        twin._writes = dict(self._writes)
        return twin

    def add(self, action: Action, effect: Effect) -> None:
        author = _sequence(action), action.run_id
        for batch, (key, before, after) in _own_changes(self._renamed(effect)):
            written = [hash((batch.collection, key, after is None))]
            if before is not None and after is not None:
                written = [
                    hash((batch.collection, key, column, new))
                    for column, old, new in zip(batch.columns, before, after, strict=True)
                    if not same(old, new)
                ]
            for write in written:
                self._writes[write] = max(author, self._writes.get(write, author))

    def conflicts(self, action: Action, effect: Effect) -> list[Conflict]:
        if not (self._writes and _is_exact(action)):
            return []
        return list(
            islice(self._conflicts(_sequence(action), self._renamed(effect)), MAX_CONFLICTS)
        )

    def _conflicts(self, sequence: int, effect: Effect) -> Iterator[Conflict]:
        def later_run(*write: object) -> str | None:
            later, run_id = self._writes.get(hash(write), (sequence, None))
            return run_id if later > sequence else None

        for batch, (key, before, after) in _own_changes(effect):
            name = batch.collection
            if after is None:
                if run_id := later_run(name, key, True):
                    reason = f"Item {key} of {name} was made again since, and removed again."
                    yield Conflict(name, key, reason, run_id=run_id)
                continue
            if run_id := later_run(name, key, False):
                reason = (
                    f"Item {key} of {name} was removed since, and another was made in its place."
                )
                yield Conflict(name, key, reason, run_id=run_id)
                continue
            for at, (column, new) in enumerate(zip(batch.columns, after, strict=True)):
                if before is not None and same(before[at], new):
                    continue
                if run_id := later_run(name, key, column, new):
                    reason = f"The '{column}' of {key} in {name} was set again, to the same value."
                    now = dict(zip(batch.columns, after, strict=True))
                    yield Conflict(name, key, reason, column, now, run_id=run_id)
                    break


def _with_effects(store: Store, actions: Sequence[Action]) -> Iterator[tuple[Action, Effect]]:
    """Those whose undo data is still kept."""
    for action, journal in with_undo_data_ahead(store, actions):
        with suppress(ContentsUnavailable):
            if action.executed:
                yield action, journal.read_effect(action.executed.effect)


def _own_changes(effect: Effect) -> Iterator[tuple[Batch, Change]]:
    """What triggers wrote is theirs to put right, however often it has changed since."""
    for batch in effect.batches():
        by_trigger = set(batch.by_trigger)
        for at, change in enumerate(batch.changes):
            if at not in by_trigger and not _NAMED_BY_CONTENTS.fullmatch(change[0]):
                yield batch, change


def _is_exact(action: Action) -> bool:
    """A tool call's key names the call, and no item that another call could share."""
    exact = action.preview is not None and action.preview.reversibility == "exact"
    return exact and action.executed is not None


def _sequence(action: Action) -> int:
    return (action.executed.sequence if action.executed else None) or 0


def _collections(action: Action) -> set[str]:
    return {count.collection for count in action.executed.changes} if action.executed else set()
