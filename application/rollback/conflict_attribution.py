"""Says who is behind a conflict: the later runs that touched the item, where the ledger knows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from ...domain.action import Action
from ...domain.effect import Effect
from ...domain.errors import ContentsUnavailable
from ...domain.merge import Conflict
from ..ports.store import Store
from .later_work import Author, first_sequence
from .plan import Plan
from .undo_data import collections_of, kept_effects, load_in_chunks

LATER_ACTIONS_SEARCHED = 5_000

Touch = tuple[Author, str, frozenset[str] | None]
"""An action, its ID, and the columns that it changed. None if it made or removed the item."""


class Attribution:
    def __init__(self, store: Store, plan: Plan) -> None:
        self._store, self._plan = store, plan
        self._touches: dict[tuple[str, int], list[Touch]] = {}
        """By resource and the hash of an item, latest first."""
        for actions in plan.by_resource():
            if in_conflict := [it for it in actions if plan.conflicts_of(it)]:
                self._search(in_conflict)

    def run_behind(self, action: Action, conflict: Conflict) -> str | None:
        others = (it for it, _ in self._later(action, conflict) if it != action.run_id)
        return conflict.run_id or next(others, None)

    def runs_in_the_way(self) -> list[str]:
        """Those that have later work on a conflict's item, and that the plan does not cover."""
        planned = {action.id for action in self._plan.actions}
        found = {
            run_id
            for action in (self._plan.left if self._touches else ())
            for conflict in self._plan.conflicts_of(action)
            for run_id, later_id in self._later(action, conflict)
            if later_id not in planned
        }
        named = {it.run_id for action in self._plan.left for it in self._plan.conflicts_of(action)}
        return sorted(found | {it for it in named if it and it not in self._plan.job.runs})

    def _later(self, action: Action, conflict: Conflict) -> Iterator[tuple[str, str]]:
        collection, key = conflict.obstacle or (conflict.collection, conflict.key)
        column = None if conflict.obstacle else conflict.column
        touches = self._touches.get((action.proposed.resource, hash((collection, key))), ())
        for author, id, columns in touches:
            is_later = author.is_later_than(action, is_redo=self._plan.job.is_redo)
            if is_later and (column is None or columns is None or columns & _at_stake(conflict)):
                yield author.run_id, id

    def _search(self, actions: Sequence[Action]) -> None:
        wanted, collections = set[int](), set[str | None]()
        for conflict in (it for action in actions for it in self._plan.conflicts_of(action)):
            item = conflict.obstacle or (conflict.collection, conflict.key)
            if item[1] is not None:
                wanted.add(hash(item))
                collections.add(item[0])
        resource = actions[0].proposed.resource
        sequence = first_sequence(actions, is_redo=self._plan.job.is_redo)
        most = LATER_ACTIONS_SEARCHED + len(self._plan.actions)
        ids = self._store.views.executed_since(resource, sequence, most) if wanted else []
        is_alone = len(actions) == 1
        for loaded in load_in_chunks(
            self._store, [id for id in ids if not (is_alone and id == actions[0].id)]
        ):
            some = [it for it in loaded if collections & collections_of(it)]
            for later, (effect, _) in kept_effects(self._store, some, lambda it: it.standing):
                author = Author.of(later)
                with suppress(ContentsUnavailable):
                    for name, columns in _touched(effect, wanted):
                        self._touches.setdefault((resource, name), []).append(
                            (author, later.id, columns)
                        )


def _touched(effect: Effect, wanted: set[int]) -> Iterator[tuple[int, frozenset[str] | None]]:
    shared: dict[frozenset[str], frozenset[str]] = {}
    for batch in effect.batches():
        for key, before, after in batch.changes:
            if (name := hash((batch.collection, key))) not in wanted:
                continue
            cells = zip(batch.columns, before or (), after or (), strict=False)
            changed = frozenset(column for column, old, new in cells if old != new)
            yield name, shared.setdefault(changed, changed) if before and after else None


def _at_stake(conflict: Conflict) -> set[str]:
    """The columns in which a later change is in the action's way."""
    before, after = conflict.before, conflict.after or {}
    changed = {c for c in after if before is None or before[c] != after[c]}
    return changed | {conflict.column or ""}
