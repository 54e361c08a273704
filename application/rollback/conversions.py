"""Keeps a value in euros from being written among others that a migration has made cents."""

import csv
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ...domain.action import Action
from ...domain.effect import CONVERTED, RELABELLED, SCHEMA, Batch, Change
from ...domain.errors import ContentsUnavailable
from ...domain.merge import Conflict, same
from ..actions.claims import commit_of
from ..ports.resource import Resource
from ..ports.store import Store
from .plan import commit_order
from .undo_data import collections_of, kept_effects

Moment = tuple[int, int]
"""A commit's sequence, and an action's turn within that commit."""


class Conversion(NamedTuple):
    migration: Action
    column: str
    label: str | None
    """The one label of its enum that was renamed. None if all values were converted."""
    stood_at_first: bool
    """Before this rollback or redo."""

    def stood_at(self, moment: Moment) -> bool:
        """It goes by the migration's latest undo and its latest redo."""
        it = self.migration
        executed = commit_order(it)[1]
        if (executed, executed) > moment:
            return False
        return self.stood_at_first ^ (_undone(it) > moment) ^ (commit_order(it) > moment)


@dataclass
class Conversions:
    _by_table: dict[str, list[Conversion]] = field(default_factory=dict)
    _reversed: set[str] = field(default_factory=set)
    """The actions that this try has undone or redone so far."""

    def __bool__(self) -> bool:
        return bool(self._by_table)

    def copy(self) -> "Conversions":
        return replace(self, _reversed=set(self._reversed))

    def learn(self, store: Store, resource: Resource, actions: Sequence[Action]) -> None:
        found: list[tuple[Action, str, str, str | None]] = []
        migrations = [it for it in actions if SCHEMA in collections_of(it)]
        for action, (effect, _) in kept_effects(store, migrations, lambda it: it.whole):
            with suppress(ContentsUnavailable):
                for layout in (it.layout for it in effect.batches(SCHEMA)):
                    for name, column in layout.get(CONVERTED, ()):
                        found.append((action, name, column, None))
                    for name, column, label in layout.get(RELABELLED, ()):
                        found.append((action, name, column, label))
        held = resource.standing([commit_of(it[0]) for it in found]) if found else set()
        for action, name, column, label in found:
            conversion = Conversion(action, column, label, action.id in held)
            self._by_table.setdefault(name, []).append(conversion)

    def note_reversed(self, action: Action) -> None:
        self._reversed.add(action.id)

    def conflict(
        self, action: Action, batch: Batch, change: Change, *, is_redo: bool
    ) -> Conflict | None:
        """If a conversion has been made, undone or redone since the value was captured."""
        name, (key, before, after) = batch.collection, change
        captured = _undone(action) if is_redo else commit_order(action)
        for it in self._by_table.get(name, ()):
            if before is None or it.column not in batch.columns or it.migration.id == action.id:
                continue
            at = batch.columns.index(it.column)
            is_written = before[at] is not None and not (after and same(before[at], after[at]))
            is_meant = it.label is None or it.label in _labels_in(str(before[at]))
            stands = is_redo if it.migration.id in self._reversed else it.stood_at_first
            if is_written and is_meant and stands != it.stood_at(captured):
                what = "A migration has converted" if stands else "An undo has converted back"
                reason = (
                    f"{what} the '{it.column}' of {name} since, and {key} would get a value from "
                    "before that."
                )
                return Conflict(name, key, reason, run_id=it.migration.run_id if stands else None)
        return None


def _undone(action: Action) -> Moment:
    """One commit undoes its actions last first."""
    return action.undone_at or 0, -commit_order(action)[1]


def _labels_in(text: str) -> set[str]:
    """An enum's value, or the elements of an array of them."""
    elements = csv.reader([text.replace("{", "").replace("}", "")], escapechar="\\")
    return {text, *next(elements, ())}
