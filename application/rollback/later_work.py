"""Later actions that wrote what an earlier one wrote. The values alone would not show them."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from ...domain.action import Action
from ...domain.effect import HOLDS, OWN_KEY, SCHEMA, Batch, Change, Effect, Image
from ...domain.errors import ContentsUnavailable
from ...domain.merge import Conflict, same
from ..actions.claims import commit_of
from ..ports.resource import Link, Resource
from ..ports.rewrite import Written
from ..ports.store import Store
from .conversions import Conversions
from .plan import Plan, commit_order
from .undo_data import collections_of, kept_effects, load_in_chunks
from .unseen_work import forgotten, unrecorded

_NAMED_BY_CONTENTS = re.compile(r"#[0-9a-f]{12}(-\d+)?")
"""The key of a row that has none. Its twins share it."""


class Author(NamedTuple):
    order: tuple[int, int]
    run_id: str

    @classmethod
    def of(cls, action: Action) -> "Author":
        return cls(commit_order(action), action.run_id)

    def is_later_than(self, action: Action, *, is_redo: bool) -> bool:
        """Whether it wrote after the action did or, for a redo, after the action's undo."""
        if is_redo:
            return action.undone_at is not None and self.order[1] > action.undone_at
        if self.run_id == action.run_id:
            return self.order[1] > commit_order(action)[1]
        return self.order > commit_order(action)


def first_sequence(actions: Sequence[Action], *, is_redo: bool) -> int:
    """The lowest marker sequence that work later than any of these actions can have."""
    return min((it.undone_at or 0) if is_redo else commit_order(it)[1] for it in actions)


class LaterWork:
    """The writes of the actions that will still stand when one resource's actions are undone."""

    def __init__(self, renamed: Callable[[Effect], Effect] = lambda effect: effect) -> None:
        self._renamed = renamed
        self._links: Sequence[Link] = ()
        self._writes: dict[int, Author] = {}
        """By the hash of a write, the latest action to make it."""
        self._left: dict[int, str] = {}
        """By the hash of an item or a cell that this rollback has had to leave, its run."""
        self.conversions = Conversions()

    @classmethod
    def since(
        cls, store: Store, resource: Resource, plan: Plan, undoing: Sequence[Action]
    ) -> "LaterWork":
        """Notes among the plan's doubts any later work that cannot be compared."""
        if not (exact := [it for it in undoing if _is_exact(it)]):
            return cls()
        first, own, is_redo = exact[0].proposed, {it.id for it in undoing}, plan.job.is_redo
        sequence = first_sequence(exact, is_redo=is_redo)
        ids = store.views.executed_since(first.resource, sequence, even_undone=True)
        if words := unrecorded(store, resource, sequence, {*ids, *own}):
            plan.doubts |= dict.fromkeys(own, words)
            plan.notes += [words] if words not in plan.notes else []
        ids = [id for id in ids if id not in own]
        found, collections = cls(resource.renaming()) if ids else cls(), set[str]()

        def learn_conversions(actions: Sequence[Action]) -> None:
            generation = first.resource_generation
            here = [it for it in actions if it.proposed.resource_generation == generation]
            found.conversions.learn(store, resource, here)

        learn_conversions(undoing)
        oldest = min(exact, key=lambda it: commit_order(it)[1])
        undone = store.views.undone_since(oldest.id, sequence) if resource.atomic else []
        for loaded in load_in_chunks(store, [id for id in undone if id not in own]):
            learn_conversions(loaded)
        if not ids:
            return found
        for action, (effect, _) in kept_effects(store, exact, plan.parts_of):
            collections |= collections_of(action)
            collections |= {it.collection for it in found._renamed(effect).counts}
        found._links = resource.links(collections)
        collections |= {SCHEMA, *(link.parent for link in found._links)}
        for loaded in load_in_chunks(store, ids):
            learn_conversions(loaded)
            some = [
                it
                for it in loaded
                if it.proposed.resource_generation == first.resource_generation
                and collections & collections_of(it)
            ]
            for action, written in kept_effects(store, some, lambda it: it.kept):
                with suppress(ContentsUnavailable):
                    found.add(action, written)
            held = resource.standing([commit_of(it) for it in some]) if some else set()
            standing, read = [it for it in some if it.id in held], Counter[str]()
            for action, written in kept_effects(
                store, standing, lambda it: it.standing or it.whole
            ):
                with suppress(ContentsUnavailable):
                    found.add(action, written)
                    read[action.id] += 1
                    is_later = all(
                        Author.of(action).is_later_than(it, is_redo=False) for it in exact
                    )
                    if not is_redo and plan.conflicts_of(action) and is_later:
                        found.add_left(action, [written])
            for action in (it for it in standing if read[it.id] < len(it.standing or it.whole)):
                author, names = Author.of(action), collections_of(action)
                plan.doubts |= {
                    it.id: forgotten(action)
                    for it in exact
                    if author.is_later_than(it, is_redo=is_redo) and names & collections_of(it)
                }
        return found

    def copy(self) -> "LaterWork":
        twin = LaterWork(self._renamed)
        twin._writes, twin._left, twin._links = dict(self._writes), dict(self._left), self._links
        twin.conversions = self.conversions.copy()
        return twin

    def add_left(self, action: Action, left: Sequence[Written]) -> None:
        """Makes earlier changes to these items conflict, since a later undo would restore them."""
        for batch, (key, before, after) in (it for part in left for it in self._changes(part)):
            if HOLDS in batch.layout:
                continue
            columns = _changed(batch, before, after) if before and after else ["*"]
            for cell in ((), *((column,) for column in columns)):
                self._left[hash((batch.collection, key, *cell))] = action.run_id
            self._left[hash((batch.collection, batch.layout.get(OWN_KEY, key)))] = action.run_id

    def is_left(self, collection: str | None, key: str | None) -> bool:
        return hash((collection, key)) in self._left

    def conflicts(
        self, action: Action, parts: Sequence[Written], *, is_redo: bool
    ) -> Iterator[Conflict]:
        if not ((self._writes or self._left or self.conversions) and _is_exact(action)):
            return

        def later_run(*write: object) -> str | None:
            author = self._writes.get(hash(write))
            return (
                author.run_id if author and author.is_later_than(action, is_redo=is_redo) else None
            )

        for batch, change in (it for part in parts for it in self._changes(part)):
            if HOLDS in batch.layout:
                found = _key_taken(batch, change, later_run)
            else:
                found = _written_again(batch, change, later_run) or self._blocked_by_left(
                    batch, change
                )
            found = found or _orphaned(batch, change, self._links, later_run)
            if found := found or self.conversions.conflict(action, batch, change, is_redo=is_redo):
                yield replace(found, key=batch.layout.get(OWN_KEY, found.key))

    def _blocked_by_left(self, batch: Batch, change: Change) -> Conflict | None:
        name, (key, before, after) = batch.collection, change
        if not self.is_left(name, key):
            return None
        cells = [(c,) for c in ("*", *_changed(batch, before, after))] if before and after else [()]
        for cell in cells:
            if run_id := self._left.get(hash((name, key, *cell))):
                reason = f"Another action's change to {key} in {name} has to be settled first."
                return Conflict(name, key, reason, run_id=run_id)
        return None

    def add(self, action: Action, written: Written) -> None:
        author = Author.of(action)
        for batch, (key, before, after) in self._changes(written):
            if HOLDS in batch.layout:
                continue
            writes = [hash((batch.collection, key, after is None))]
            if before is not None and after is not None:
                writes = [
                    hash((batch.collection, key, column, new))
                    for column, old, new in zip(batch.columns, before, after, strict=True)
                    if not same(old, new)
                ]
            for write in writes:
                self._note(write, author)

    def _note(self, write: int, author: Author) -> None:
        self._writes[write] = max(author, self._writes.get(write, author))

    def _changes(self, written: Written) -> Iterator[tuple[Batch, Change]]:
        """Leaves out keyless rows, and rows that triggers wrote, since undo asks the triggers."""
        for batch in _with_net_schema(self._renamed(written.effect)):
            by_trigger = set(batch.by_trigger)
            for at, (key, before, after) in enumerate(batch.changes):
                if at not in by_trigger and not _NAMED_BY_CONTENTS.fullmatch(key):
                    yield batch, (key, after, before) if written.inverted else (key, before, after)


def _with_net_schema(effect: Effect) -> Iterator[Batch]:
    """A view that a migration drops and makes again, to get at its table, is no change."""
    net: dict[str, Change] = {}
    schema = None
    for batch in effect.batches():
        if batch.collection != SCHEMA:
            yield batch
            continue
        schema = batch
        for key, before, after in batch.changes:
            net[key] = key, net[key][1] if key in net else before, after
    if schema:
        yield replace(schema, changes=[it for it in net.values() if it[1] != it[2]])


def _key_taken(
    batch: Batch, change: Change, later_run: Callable[..., str | None]
) -> Conflict | None:
    """A migration keeps the values that it loses by their rows' keys alone."""
    name, (key, before, after) = batch.collection, change
    if batch.destructive and before and after and (run_id := later_run(name, key, False)):
        reason = f"Row {key} of {name} was made anew since, and would get another row's value."
        return Conflict(name, key, reason, run_id=run_id)
    return None


def _written_again(
    batch: Batch, change: Change, later_run: Callable[..., str | None]
) -> Conflict | None:
    name, (key, before, after) = batch.collection, change
    if after is None:
        if run_id := later_run(name, key, True):
            reason = f"Item {key} of {name} was made again since, and removed again."
        elif run_id := later_run(name, key, False):
            reason = f"Item {key} of {name} was made again since."
        else:
            return None
        return Conflict(name, key, reason, run_id=run_id)
    if run_id := later_run(name, key, False) or later_run(name, key, True):
        reason = f"Item {key} of {name} was removed since, and another was made in its place."
        return Conflict(name, key, reason, run_id=run_id)
    for at, (column, new) in enumerate(zip(batch.columns, after, strict=True)):
        if before is not None and same(before[at], new):
            continue
        if run_id := later_run(name, key, column, new):
            reason = f"The '{column}' of {key} in {name} was set again, to the same value."
            return Conflict(name, key, reason, column, run_id=run_id)
        # Rolling that run back would bring this action's value back.
        if before is not None and (run_id := later_run(name, key, column, before[at])):
            reason = f"The '{column}' of {key} in {name} was set back since."
            return Conflict(name, key, reason, column, run_id=run_id)
    return None


def _orphaned(
    batch: Batch, change: Change, links: Sequence[Link], later_run: Callable[..., str | None]
) -> Conflict | None:
    """If the parent is simply missing, the resource says so first."""
    name, (key, before, after) = batch.collection, change
    for link in links:
        if before is None or link.child != name or not set(link.columns) <= set(batch.columns):
            continue
        places = [batch.columns.index(column) for column in link.columns]
        cells = [before[at] for at in places]
        if None in cells or (after and cells == [after[at] for at in places]):
            continue
        if run_id := later_run(link.parent, parent := link.key_of(cells), True):
            reason = (
                f"Row {key} of {name} belongs to {link.parent} {parent}, which was removed since. "
                "Another row has that key now."
            )
            return Conflict(name, key, reason, obstacle=(link.parent, parent), run_id=run_id)
    return None


def _changed(batch: Batch, before: Image, after: Image) -> list[str]:
    stamps = batch.layout.get("stamps", ())
    cells = zip(batch.columns, before, after, strict=True)
    return [column for column, old, new in cells if not same(old, new) and column not in stamps]


def _is_exact(action: Action) -> bool:
    """A tool call's key names the call, and no item that another call could share."""
    exact = action.preview is not None and action.preview.reversibility == "exact"
    return exact and action.executed is not None
