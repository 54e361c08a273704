"""Says who is behind a conflict: the later run that touched the item, where the ledger knows."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...domain.action import Action
from ...domain.effect import shown
from ...domain.errors import ContentsUnavailable
from ...domain.merge import Conflict
from ..common.lookups import load_action
from ..messages.answers import ConflictAnswer
from ..ports.store import Store

LATER_ACTIONS_SEARCHED = 500

Item = tuple[str, str, str | None]
"""A collection, a key and, where only a change to it counts, a column."""


@dataclass(frozen=True)
class ConflictAttribution:
    store: Store

    def explain(self, action: Action, conflicts: Sequence[Conflict]) -> list[ConflictAnswer]:
        """Add to each conflict the run that caused it, where the ledger knows."""
        items = {item for conflict in conflicts for item in _items(conflict)}
        runs = self._runs_that_touched(action, items) if items else {}
        answers = []
        for conflict in conflicts:
            found = (runs[item] for item in _items(conflict) if item in runs)
            run_id = conflict.run_id or next(found, None)
            answers.append(
                ConflictAnswer(
                    action_id=action.id,
                    collection=conflict.collection,
                    key=conflict.key,
                    reason=conflict.reason + (f" The run '{run_id}' did that." if run_id else ""),
                    column=conflict.column,
                    other_run_id=run_id,
                    now={c: shown(v) for c, v in conflict.now.items()} if conflict.now else None,
                )
            )
        return answers

    def _runs_that_touched(self, action: Action, items: set[Item]) -> dict[Item, str]:
        found: dict[Item, str] = {}
        since = (action.executed.sequence if action.executed else None) or 0
        later_ids = self.store.views.executed_since(
            action.proposed.resource, since, action.run_id, LATER_ACTIONS_SEARCHED
        )
        for later_id in later_ids:
            later = load_action(self.store, later_id)
            wanted = items - found.keys()
            if not wanted:
                break
            try:
                found |= dict.fromkeys(self._touched(later, wanted), later.run_id)
            except ContentsUnavailable:
                continue
        return found

    def _touched(self, action: Action, wanted: set[Item]) -> set[Item]:
        if action.executed is None:
            return set()
        touched: set[Item] = set()
        changed = {count.collection for count in action.executed.changes}
        for collection in changed & {item[0] for item in wanted}:
            by_key: dict[str, list[Item]] = {}
            for item in wanted:
                if item[0] == collection:
                    by_key.setdefault(item[1], []).append(item)
            for batch in self.store.journal.read_effect(action.executed.effect).batches(collection):
                for key, before, after in batch.changes:
                    for item in by_key.get(key, ()):
                        at = batch.columns.index(item[2]) if item[2] in batch.columns else None
                        if at is None or not (before and after) or before[at] != after[at]:
                            touched.add(item)
        return touched


def _items(conflict: Conflict) -> list[Item]:
    if conflict.obstacle:
        return [(*conflict.obstacle, None)]
    if conflict.collection is None or conflict.key is None:
        return []
    return [(conflict.collection, conflict.key, conflict.column)]
