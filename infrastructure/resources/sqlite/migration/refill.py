"""Fills a table that undo has made again: with the rows that are there now, as they were before."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import apsw

from .....application.ports.resource import UndoConflict
from .....domain.effect import Batch, Cell
from .....domain.merge import Conflict, State, same
from .....domain.rules.concern import amount
from ....journal.spool import Backlog
from ...sql import conflicts
from ...sql.dialect import ascii_lower
from ...sql.undo.merging import is_another_row
from ..catalog import SqliteTable, default_of
from ..undo.restore import insertion
from .objects import Definition
from .rows import Lookup, Row, meaning, rows_in

MOST_LISTED = 100


@dataclass
class Refill:
    """States name their columns in lower case."""

    db: apsw.Connection
    left: Definition | None
    """The table as the step left it."""
    present: SqliteTable | None
    data: Callable[[], Iterable[Batch]]
    given: Mapping[str, Cell]
    notes: list[str] = field(default_factory=list)
    doubt: str | None = None
    _conflicts: list[Conflict] = field(default_factory=list)
    _rows: Backlog[tuple[Row, Any]] = field(default_factory=Backlog)
    """Those that are there now, each with its recorded states."""
    _highest_rowid: float = -math.inf

    def read(self) -> None:
        """Before the present table is dropped."""
        if (table := self.present) is None:
            return
        recorded, counts = Lookup(), Counter[bool]()
        for _, before, after, _ in self._changes():
            if after is not None:
                recorded.put(self._key(after), (before, after))
                counts[before is None] += 1
        safe_up_to = self._highest_intact_key(table, recorded)
        for row in rows_in(self.db, table):
            now = self._state(row)
            found = recorded.take(self._key(now)) if counts else None
            may_be_reused = (
                safe_up_to is not None and isinstance(row[0], int) and row[0] > safe_up_to
            )
            if found and found[0] and may_be_reused and self._is_another_row(table, found, now):
                self.doubt, found = (
                    conflicts.another_row(table.name, self._name(row), now).reason,
                    None,
                )
            if found:
                counts[found[0] is None] -= 1
            self._rows.append((row, found))
        self._account_for(table, made=counts[True], changed=counts[False])

    def write(self, table: SqliteTable | None) -> None:
        """With no table, it only checks that nobody else's rows were in the present one."""
        intended = 0
        for key, row, rowid in self._wanted(table):
            if table and len(self._conflicts) < MOST_LISTED:
                self._insert(table, key, row, rowid)
                intended += self._print(row)
        if self._conflicts:
            raise UndoConflict(self._conflicts[:MOST_LISTED])
        if table and intended != sum(self._print(it[1:]) for it in rows_in(self.db, table)):
            reason = f"A value in {table.name} does not fit its column's earlier type without loss."
            raise UndoConflict([Conflict(table.name, None, reason)])

    def _wanted(self, table: SqliteTable | None) -> Iterator[tuple[str, list[Cell], Cell]]:
        names = [ascii_lower(it) for it in table.stored] if table else []
        dropped = [it for it in self._present_names if it not in names]
        blank = self._blank_row(table) if table else {}
        for row, found in self._rows:
            now, (before, after) = self._state(row), found or (None, {})
            edited = next((it for it in dropped if not self._may_go(it, now[it], after)), None)
            if found and before is None:
                self._require_unedited(row, now, after)
            elif table is None:
                self._refuse(
                    row, None, "Someone has put rows in {} since, which this would destroy."
                )
            elif edited:
                self._refuse(
                    row, edited, "Someone has put values in {} since, which this would destroy."
                )
            else:
                cells = [self._cell(it, now, before or blank, after) for it in names]
                yield self._name(row), cells, row[0] if self._has_rowids else None
        for key, before, after, rowid in self._changes():
            if before is not None and after is None:
                yield key, [before.get(it, self._defaults.get(it)) for it in names], rowid

    def _cell(self, name: str, now: State, before: State, after: State) -> Cell:
        if name not in now:
            return before[name]
        if name not in after or same(before[name], after[name]):
            return now[name]
        if same(now[name], after[name]):
            return before[name]
        if before[name] is not None and meaning(before[name]) != meaning(after[name]):
            self.doubt = (
                f"The migration converted the values of '{name}'. One that was written since is "
                "kept as it is."
            )
        return now[name]

    def _may_go(self, name: str, cell: Cell, after: State) -> bool:
        own = [after[name]] if name in after else [self.given.get(name), self._defaults[name]]
        return cell is None or meaning(cell) in map(meaning, own)

    def _require_unedited(self, row: Row, now: State, after: State) -> None:
        for name, cell in now.items():
            is_later_column = name not in self._left_names
            if not (self._may_go(name, cell, {}) if is_later_column else same(cell, after[name])):
                self._refuse(
                    row, name, "Someone has changed {} since, and this would destroy that."
                )
                return

    def _refuse(self, row: Row, column: str | None, reason: str) -> None:
        if self.present and len(self._conflicts) < MOST_LISTED:
            table, column = self.present.name, column and self.present.column(column).name
            words = reason.format(f"{table}.{column}" if column else table)
            now = dict(zip(self.present.stored, row[1:], strict=True))
            self._conflicts.append(Conflict(table, self._name(row), words, column, now))

    def _insert(self, table: SqliteTable, key: str, row: list[Cell], rowid: Cell) -> None:
        columns = table.stored
        if table.hidden_rowid and table.rowid and isinstance(rowid, int):
            taken = f"SELECT 1 FROM {table.sql_name} WHERE {table.by_identity}"
            if rowid > self._highest_rowid or not self.db.execute(taken, (rowid,)).get:
                columns, row = (*columns, table.rowid), [*row, rowid]
        try:
            self.db.execute(insertion("OR ABORT", table.sql_name, *columns), row)
            self._highest_rowid = max(self._highest_rowid, self.db.last_insert_rowid())
        except (apsw.ConstraintError, apsw.MismatchError) as error:
            self._conflicts.append(conflicts.refused(table.name, key, str(error)))

    def _print(self, row: Row) -> int:
        """A value that was written since may be respelt by its column's earlier type."""
        return hash(repr([*(map(meaning, row) if self.present else row)]))

    def _account_for(self, table: SqliteTable, *, made: int, changed: int) -> None:
        """For the recorded rows that were not found."""
        if made:
            reason = f"Rows that the migration put in {table.name} were changed or deleted since."
            self._conflicts.append(Conflict(table.name, None, reason))
        rows = f"{amount(changed, 'row')} of {table.name}"
        if changed and table.key:
            self.notes.append(f"Deleted since, or given another key, and so not restored: {rows}.")
        elif changed:
            self.doubt = f"Changed or deleted since, with no key to be found by: {rows}."

    def _is_another_row(self, table: SqliteTable, recorded: Sequence[State], now: State) -> bool:
        before, after, now = (
            {it: state[ascii_lower(it)] for it in table.stored if ascii_lower(it) in state}
            for state in (*recorded, now)
        )
        return is_another_row(table, before, after, now)

    def _highest_intact_key(self, table: SqliteTable, recorded: Lookup) -> int | None:
        """SQLite only gives a key out again once every higher one is gone."""
        if not table.reuses_keys:
            return None
        for row in self.db.execute(f"{table.select} ORDER BY {table.rowid} DESC"):
            found = recorded.peek(self._key(now := self._state(row)))
            if found and all(same(now[name], found[1][name]) for name in self._left_names):
                return int(row[0])
        return 0

    def _changes(self) -> Iterator[tuple[str, State | None, State | None, Cell]]:
        for batch in self.data():
            names = list(map(ascii_lower, batch.columns))
            for (key, *images), rowids in zip(batch.changes, batch.layout["rowids"], strict=True):
                before, after = (it and dict(zip(names, it, strict=True)) for it in images)
                yield key, before or None, after or None, rowids[0]

    def _blank_row(self, table: SqliteTable) -> State:
        """What a row that was not recorded gets in the columns that come back."""
        columns = {ascii_lower(it.name): it for it in table.columns}
        required = {n: default_of(self.db, it) for n, it in columns.items() if not it.nullable}
        return dict.fromkeys(columns) | required | dict(self.given)

    def _key(self, state: State) -> str:
        cells = [state[name] for name in self._key_names]
        return repr(
            cells if cells and None not in cells else [state[it] for it in self._left_names]
        )

    def _name(self, row: Row) -> str:
        return self.present.key_of(row[1:], row[0]) if self.present else ""

    def _state(self, row: Row) -> State:
        return dict(zip(self._present_names, row[1:], strict=True))

    @cached_property
    def _has_rowids(self) -> bool:
        return bool(self.present and not self.present.without_rowid)

    @cached_property
    def _present_names(self) -> list[str]:
        return list(map(ascii_lower, self.present.stored if self.present else ()))

    @cached_property
    def _left_names(self) -> list[str]:
        return list(map(ascii_lower, self.left.columns if self.left else ()))

    @cached_property
    def _key_names(self) -> list[str]:
        return list(map(ascii_lower, self.present.key if self.present else ()))

    @cached_property
    def _defaults(self) -> dict[str, Cell]:
        columns = self.present.columns if self.present else ()
        return {ascii_lower(it.name): default_of(self.db, it) for it in columns}
