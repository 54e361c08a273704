"""Finds entries that undo removes from a log or an outbox, and that may be a later writer's.

Where a table has no key, or gives its keys out again, the action's entry may have been consumed
and one that looks the same added in its place. Each function gives the reason why the undo is not
verified, or None.
"""

import re
from collections import Counter
from collections.abc import Iterable

from .....domain.effect import Cell, Effect
from .....domain.merge import State
from ..schema import Schema, Table
from .probed_rows import cells_of, rows_of, triggers_rows
from .triggers import Trial, Triggers


def anonymous_entries(
    effect: Effect, schema: Schema[Table], triggers: Triggers, trial: Trial
) -> str | None:
    """An entry with no time, and no key of the action's rows, fits other work as well."""
    written = triggers.inserts & {it.collection for it in effect.counts}
    logs = [
        table
        for table in _without_lasting_keys(sorted(written), schema)
        if table.name in trial.logs or not triggers.look_beyond_the_row
        if not next(effect.batches(table.name)).layout.get("clocks")
    ]
    own_keys = _own_keys(effect) if logs else set()
    for table in logs:
        entries = (_contents(it, table) for it in _added(effect, table))
        # Some may name a row that a transaction inserted, and deleted again.
        naming = Counter(not own_keys.isdisjoint(_words(it.values())) for it in entries if it)
        if naming[False] > naming[True]:
            return (
                f"An entry was removed from {table.name}. It has no time, and names none of the "
                "action's rows, so it may have been a later one that looks the same."
            )
    return None


def queued_again(effect: Effect, back: Effect, schema: Schema[Table]) -> str | None:
    """An entry that only names a row is the same for each edit of that row."""
    logs = (it.collection for it in back.counts if it.inserted == it.total)
    for table in _without_lasting_keys(logs, schema):
        sides = ours, theirs = _added(effect, table), _added(back, table)
        columns = [c for c in _contents(ours[0], table) if c in table.stored] if ours else []
        if {cells_of(it, columns) for it in ours}.isdisjoint(
            cells_of(it, columns) for it in theirs
        ):
            continue
        keys = [[int(str(it[c])) for it in side for c in table.key if c in it] for side in sides]
        if not all(keys) or min(keys[1]) <= max(keys[0]) + 1:  # No entry came after the action's.
            return (
                f"An entry was removed from {table.name}. A later edit would have added one that "
                "looks the same, so it may have been that edit's."
            )
    return None


def _without_lasting_keys(names: Iterable[str], schema: Schema[Table]) -> list[Table]:
    tables = (schema.tables[name] for name in names)
    return [it for it in tables if it.reuses_keys or not it.key]


def _added(effect: Effect, table: Table) -> list[State]:
    rows = triggers_rows(effect, table.name)
    return [after for it in rows if not it.before and (after := it.after)]


def _contents(entry: State, table: Table) -> State:
    return {column: cell for column, cell in entry.items() if column not in table.key}


def _own_keys(effect: Effect) -> set[str]:
    return {
        word
        for batch in effect.batches()
        for row in rows_of(batch)
        if not row.by_trigger and (state := row.after or row.before)
        for word in _words(cells_of(state, batch.layout["key"] or state))
    }


def _words(cells: Iterable[Cell]) -> list[str]:
    return [word for cell in cells for word in re.findall(r"\w+", str(cell))]
