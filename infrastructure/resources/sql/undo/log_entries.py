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
from .....domain.moments import is_a_day
from ..schema import Schema, Table
from .probed_rows import cells_of, rows_of, triggers_rows
from .trial import Trial
from .triggers import Triggers


def anonymous_entries(
    effect: Effect, schema: Schema[Table], triggers: Triggers, trial: Trial
) -> str | None:
    """An entry with no time of day, and no key of the action's rows, fits other work as well."""
    written = triggers.inserts & {it.collection for it in effect.counts}
    for table in _without_lasting_keys(sorted(written), schema):
        if triggers.look_beyond_the_row and table.name not in trial.logs:
            continue
        columns, has_a_time = _telling_columns(effect, table)
        if has_a_time:
            continue
        own_keys = _OwnKeys(effect, triggers.fields_inserted_into(table.name))
        entries = (cells_of(it, columns or table.key) for it in _added(effect, table))
        # Some may name a row that a transaction inserted, and deleted again.
        naming = Counter(map(own_keys.are_named_by, entries))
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
        columns = _telling_columns(effect, table)[0] if ours else []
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


def _telling_columns(effect: Effect, table: Table) -> tuple[list[str], bool]:
    """Those of the entries, apart from their key and the day, and whether one is from the clock."""
    batch = next(effect.batches(table.name))
    clocks = {*batch.layout.get("clocks", ())}
    entry = next((it.after for it in rows_of(batch) if it.after), {})
    days = {column for column in clocks if is_a_day(entry.get(column))}
    columns = [it for it in batch.columns if it in table.stored and it not in {*table.key, *days}]
    return columns, clocks != days


class _OwnKeys:
    """Those of the statement's rows. A row with no key is known by all of its values."""

    def __init__(self, effect: Effect, fields: set[str] | None) -> None:
        """Leaves out keys that are not made of `fields`: an entry can only have those by chance."""
        keys: set[frozenset[str]] = set()
        for batch in effect.batches():
            key = batch.layout["key"] or batch.columns
            if fields is None or fields.issuperset(map(str.lower, key)):
                states = (it.after or it.before for it in rows_of(batch) if not it.by_trigger)
                keys.update(_words(cells_of(it, key)) for it in states if it)
        # Many keys may share a word, so each is looked up by its rarest.
        uses = Counter(word for words in keys for word in words)
        self._by_word: dict[str, list[frozenset[str]]] = {}
        for words in filter(None, keys):
            self._by_word.setdefault(min(words, key=uses.__getitem__), []).append(words)

    def are_named_by(self, entry: Iterable[Cell]) -> bool:
        words = _words(entry)
        return any(key <= words for word in words for key in self._by_word.get(word, ()))


def _words(cells: Iterable[Cell]) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", " ".join(str(it) for it in cells if it is not None)))
