"""Finds the rows that a step recorded among those that are in its table now."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import apsw

from .....domain.effect import Batch, Cell
from .....domain.merge import Conflict, State, same
from .....domain.rules.concern import amount
from ....journal.spool import Backlog
from ...sql import conflicts
from ...sql.dialect import ascii_lower
from ...sql.migration.steps import converted_since
from ...sql.undo.merging import is_another_row
from ..catalog import SqliteTable
from .objects import Definition
from .rows import Lookup, Row, checksum, rows_in

States = tuple[State | None, State]
"""Of a row before the step, unless that made it, and after. Columns are named in lower case."""


class Recorded(NamedTuple):
    key: str
    before: State | None
    after: State | None
    rowid_before: Cell
    rowid_after: Cell


Changes = Callable[[], Iterable[Recorded]]


def recorded_in(batches: Iterable[Batch]) -> Iterator[Recorded]:
    for batch in batches:
        names = list(map(ascii_lower, batch.columns))
        for (key, *images), rowids in zip(batch.changes, batch.layout["rowids"], strict=True):
            before, after = (it and dict(zip(names, it, strict=True)) for it in images)
            yield Recorded(key, before or None, after or None, *rowids)


@dataclass
class Matching:
    db: apsw.Connection
    left: Definition
    """The table as the step left it."""
    table: SqliteTable
    changes: Changes
    rows: Backlog[tuple[Row, States | None]] = field(default_factory=Backlog)
    """Those that are there now, each with what was recorded of it."""
    conflicts: list[Conflict] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    doubt: str | None = None
    _has_guessed: bool = False
    """Whether a row with no key was found by its values alone."""

    def read(self, converted: Mapping[str, str]) -> None:
        """Before the table is dropped. For `converted`, see `Comparison`."""
        recorded, missing = Lookup(), Counter[str]()
        for it in self.changes():
            if it.after is not None:
                recorded.put(self._filed_under(it.after, it.rowid_after), (it.before, it.after))
                missing["changed" if it.before else "made"] += 1
        safe_up_to = self._highest_intact_key(recorded)
        for row in rows_in(self.db, self.table):
            now = self.state(row)
            found = self._take(recorded, now, row[0]) if missing else None
            may_be_reused = (
                safe_up_to is not None and isinstance(row[0], int) and row[0] > safe_up_to
            )
            if found and found[0] and may_be_reused and self._is_another_row(*found, now):
                self.doubt = conflicts.another_row(self.table.name, self.name(row), now).reason
                found = None
            if found:
                missing["changed" if found[0] else "made"] -= 1
            self.rows.append((row, found))
        self._account_for(made=missing["made"], changed=missing["changed"])
        if self._has_guessed and self.left.contents not in (None, self._contents()):
            self.doubt = self.doubt or (
                f"Rows of {self.table.name} have no key and have changed since, so a value may "
                "have gone to one that only looks like its own."
            )
        for name, earlier in converted.items():
            if earlier != checksum(self.state(row)[name] for row, found in self.rows if not found):
                self.doubt = converted_since(name)

    def name(self, row: Row) -> str:
        return self.table.key_of(row[1:], row[0])

    def state(self, row: Row) -> State:
        return dict(zip(self.names, row[1:], strict=True))

    @cached_property
    def names(self) -> list[str]:
        return list(map(ascii_lower, self.table.stored))

    @cached_property
    def left_names(self) -> list[str]:
        return list(map(ascii_lower, self.left.columns))

    def _contents(self) -> str:
        states = (self.state(row) for row, _ in self.rows)
        return checksum(repr([it[name] for name in self.left_names]) for it in states)

    def _filed_under(self, after: State, rowid: Cell) -> str:
        """Rows with no key can look alike. One that is still at its rowid is known by that."""
        key, table = self._key(after), self.table
        if table.key or not table.rowid:
            return key
        there = self.db.execute(f"{table.select} WHERE {table.by_identity}", (rowid,)).fetchall()
        return f"{rowid!r} {key}" if there and self._key(self.state(there[0])) == key else key

    def _take(self, recorded: Lookup, now: State, rowid: Cell) -> States | None:
        key = self._key(now)
        in_place = None if self.table.key else recorded.take(f"{rowid!r} {key}")
        found: States | None = in_place or recorded.take(key)
        self._has_guessed |= bool(found and not in_place and not self.table.key)
        return found

    def _key(self, state: State) -> str:
        cells = [state[name] for name in self._key_names]
        return repr(cells if cells and None not in cells else [state[it] for it in self.left_names])

    @cached_property
    def _key_names(self) -> list[str]:
        return list(map(ascii_lower, self.table.key))

    def _highest_intact_key(self, recorded: Lookup) -> int | None:
        """SQLite only gives a key out again once every higher one is gone."""
        if not self.table.reuses_keys:
            return None
        for row in self.db.execute(f"{self.table.select} ORDER BY {self.table.rowid} DESC"):
            found = recorded.peek(self._key(now := self.state(row)))
            if found and all(same(now[name], found[1][name]) for name in self.left_names):
                return int(row[0])
        return 0

    def _is_another_row(self, *states: State | None) -> bool:
        stored = self.table.stored
        before, after, now = (
            {it: state[ascii_lower(it)] for it in stored if state and ascii_lower(it) in state}
            for state in states
        )
        return is_another_row(self.table, before, after, now)

    def _account_for(self, *, made: int, changed: int) -> None:
        """For the recorded rows that were not found."""
        name = self.table.name
        if made:
            reason = f"Rows that the migration put in {name} were changed or deleted since."
            self.conflicts.append(Conflict(name, None, reason))
        rows = f"{amount(changed, 'row')} of {name}"
        if changed and self.table.key:
            self.notes.append(f"Deleted since, or given another key, and so not restored: {rows}.")
            self.doubt = self.doubt or self.notes[-1]
        elif changed:
            self.doubt = f"Changed or deleted since, with no key to be found by: {rows}."
