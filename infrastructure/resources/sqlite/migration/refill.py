"""Fills a table that undo has made again: with the rows that are there now, as they were before."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

import apsw

from .....application.ports.resource import UndoConflict
from .....domain.effect import Cell
from .....domain.merge import Conflict, State, same
from ...sql import conflicts
from ...sql.dialect import ascii_lower
from ...sql.migration.steps import converted_since
from ...sql.schema import Column
from ..catalog import SqliteTable, affinity, default_of
from ..undo.restore import insertion
from .matching import Changes, Matching
from .rows import Row, meaning, rows_in

MOST_LISTED = 100
_LATER_ROWS = "Someone has put rows in {} since, which this would destroy."
_LATER_VALUES = "Someone has put values in {} since, which this would destroy."
_LATER_EDIT = "Someone has changed {} since, and this would destroy that."

Wanted = tuple[str, list[Cell], Cell]
"""A row to write: its key in words, its cells and its rowid."""


@dataclass
class Refill:
    """States name their columns in lower case."""

    db: apsw.Connection
    present: Matching | None
    """None if the step dropped the table."""
    changes: Changes
    given: Mapping[str, Cell]
    doubt: str | None = None
    _conflicts: list[Conflict] = field(default_factory=list)
    _highest_rowid: float = -math.inf

    def write(self, table: SqliteTable | None) -> None:
        """With no table, it only checks that nobody else's rows were in the present one."""
        self._conflicts += self.present.conflicts if self.present else []
        intended = 0
        for key, row, rowid in self._wanted(table):
            if table and len(self._conflicts) < MOST_LISTED:
                self._insert(table, key, row, rowid)
                intended += self._fingerprint(row)
        if self._conflicts:
            raise UndoConflict(self._conflicts[:MOST_LISTED])
        if table and intended != sum(self._fingerprint(it[1:]) for it in rows_in(self.db, table)):
            reason = f"A value in {table.name} does not fit its column's earlier type without loss."
            raise UndoConflict([Conflict(table.name, None, reason)])

    def _wanted(self, table: SqliteTable | None) -> Iterator[Wanted]:
        names = [ascii_lower(it) for it in table.stored] if table else []
        if self.present:
            yield from self._kept(self.present, table, names)
        for key, before, after, rowid, _ in self.changes():
            if before is not None and after is None:
                yield key, [before.get(it, self._defaults.get(it)) for it in names], rowid

    def _kept(
        self, present: Matching, table: SqliteTable | None, names: Sequence[str]
    ) -> Iterator[Wanted]:
        """The rows that are there now, but for those that the step made."""
        going = [it for it in present.names if it not in names]
        coming = [it for it in names if it not in present.names]
        columns = {ascii_lower(it.name): it for it in table.columns} if table else {}
        renames = self._possible_renames([it for it in going if it in present.left_names], coming)
        for row, found in present.rows:
            now, (before, after) = present.state(row), found or (None, {})
            if found and before is None:
                self._require_unedited(present, row, after)
                continue
            if table is None:
                self._refuse(present, row, None, _LATER_ROWS)
                continue
            before = before or {it: self._blank(it, columns[it]) for it in coming}
            edited = [it for it in going if not self._may_go(it, now[it], after)]
            edited += (new for new, old in renames if meaning(now[new]) != meaning(before[old]))
            if edited:
                self._refuse(present, row, edited[0], _LATER_VALUES)
            else:
                cells = [self._cell(it, now, before, after) for it in names]
                yield present.name(row), cells, row[0]

    def _possible_renames(
        self, going: Sequence[str], coming: Sequence[str]
    ) -> list[tuple[str, str]]:
        """A column that got another's values. Even its default is then somebody's value."""
        pairs, is_seen = list(product(going, coming)), set[tuple[str, str]]()
        for _, before, after, *_ in self.changes() if pairs else ():
            if before and after:
                pairs = [(a, b) for a, b in pairs if meaning(after[a]) == meaning(before[b])]
                is_seen.update(it for it in pairs if after[it[0]] is not None)
        return [it for it in pairs if it in is_seen]

    def _cell(self, name: str, now: State, before: State, after: State) -> Cell:
        if name not in now:
            return before[name]
        if name not in after or same(before[name], after[name]):
            return now[name]
        if same(now[name], after[name]):
            return before[name]
        if before[name] is not None and meaning(before[name]) != meaning(after[name]):
            self.doubt = converted_since(name)
        return now[name]

    def _blank(self, name: str, column: Column) -> Cell:
        """For a row that was not recorded, in a column that comes back. A default can vary."""
        if name in self.given:
            return self.given[name]
        return None if column.nullable else _stored_default(self.db, column)

    def _may_go(self, name: str, cell: Cell, after: State) -> bool:
        """Whether a cell of a column that goes holds nothing that someone put there since."""
        own = [after[name]] if name in after else [None, self.given.get(name), self._defaults[name]]
        return meaning(cell) in map(meaning, own)

    def _require_unedited(self, present: Matching, row: Row, after: State) -> None:
        for name, cell in present.state(row).items():
            is_later_column = name not in present.left_names
            if not (self._may_go(name, cell, {}) if is_later_column else same(cell, after[name])):
                self._refuse(present, row, name, _LATER_EDIT)
                return

    def _refuse(self, present: Matching, row: Row, column: str | None, reason: str) -> None:
        if len(self._conflicts) < MOST_LISTED:
            table = present.table
            column = column and table.column(column).name
            words = reason.format(f"{table.name}.{column}" if column else table.name)
            now = dict(zip(table.stored, row[1:], strict=True))
            self._conflicts.append(Conflict(table.name, present.name(row), words, column, now))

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

    def _fingerprint(self, row: Row) -> int:
        """A value that was written since may be respelt by its column's earlier type."""
        return hash(repr([*(map(meaning, row) if self.present else row)]))

    @cached_property
    def _defaults(self) -> dict[str, Cell]:
        columns = self.present.table.columns if self.present else ()
        return {ascii_lower(it.name): _stored_default(self.db, it) for it in columns}


def _stored_default(db: apsw.Connection, column: Column) -> Cell:
    """Tools write a number's default in quotes, such as '0.00', and a row then holds 0."""
    cell = default_of(db, column)
    if isinstance(cell, str) and affinity(column.type) == "NUMERIC":
        as_number = "SELECT iif(CAST(?1 AS NUMERIC) = ?1, CAST(?1 AS NUMERIC), ?1)"
        cell = db.execute(as_number, (cell,)).get
    return cell
