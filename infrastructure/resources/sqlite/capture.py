"""Records every row that changes on a connection, through SQLite's pre-update hook.

The hook sees cascades, triggers' writes and what REPLACE removes. Unlike the session extension it
also follows a row whose key changes, and rows whose key is NULL.
"""

import marshal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import apsw

from ....application.ports.resource import NotPreviewable, ResourceConfig
from ....domain.effect import Batch, Cell, Image
from ....domain.merge import same
from ...journal.packing import chunked
from ...journal.spool import Backlog
from ..sql.approval.touched import Idle
from ..sql.resource import too_many_rows
from .catalog import Catalog, Identity, SqliteTable, cells_of, holds_reals

_NEW = -1
Row = tuple[Cell, Image]
"""A rowid (None WITHOUT ROWID) and an image."""


class TableCapture:
    def __init__(self, db: apsw.Connection, table: SqliteTable) -> None:
        if table.rowid is None and (not table.without_rowid or table.has_virtual_columns):
            why = "has virtual columns and no rowid" if table.without_rowid else "hides its rowid"
            raise NotPreviewable(
                "uncapturable", f"Changes to '{table.name}' cannot be captured: it {why}."
            )
        self._db, self.table = db, table
        self._before = Backlog[Row]()
        self._origin: dict[Identity, int] = {}
        """For each touched row that still exists, its place in `_before`, or `_NEW`."""
        self._stored_at = [at for at, c in enumerate(table.columns) if not c.generated]
        stored = [column for column in table.columns if not column.generated]
        self._real_at = [at for at, c in enumerate(stored) if c.default and holds_reals(c.type)]
        self.last_key: int | None = None
        """The highest integer key that had been given out before the first insert."""
        self.inserts = 0

    def note(self, change: apsw.PreUpdate) -> bool:
        """Returns whether this row had not been touched before."""
        opcode, place, first_touch = change.opcode, _NEW, True
        if opcode != apsw.SQLITE_INSERT:
            identity = self._identity(change.old) if self.table.without_rowid else change.rowid
            known = self._origin.pop(identity, None)
            first_touch = known is None
            place = self._before.append(self._old_row(change)) if known is None else known
        elif self.table.key_is_rowid:
            if self.last_key is None:
                self.last_key = self._highest_key()
            self.inserts += 1
        if opcode != apsw.SQLITE_DELETE:
            new = self._identity(change.new) if self.table.without_rowid else change.rowid_new
            self._origin[new] = place
        return first_touch

    def rows(self) -> Iterator[tuple[Row | None, Row | None]]:
        """Each touched row, before and after. One deleted and inserted again is one row."""
        now_at = {place: identity for identity, place in self._origin.items() if place != _NEW}
        inserted = [identity for identity, place in self._origin.items() if place == _NEW]
        by_key: dict[bytes, Identity] = {}
        if len(now_at) < len(self._before):
            by_key = {self._pairing_key(self._read(identity)): identity for identity in inserted}
        paired = set()
        for place, before in enumerate(self._before):
            identity = now_at.get(place)
            if identity is None and by_key:
                identity = by_key.pop(self._pairing_key(before), None)
                paired.add(identity)
            yield before, None if identity is None else self._read(identity)
        yield from ((None, self._read(identity)) for identity in inserted if identity not in paired)

    def _pairing_key(self, row: Row) -> bytes:
        cells = [row[1][at] for at in self.table.key_at]
        return marshal.dumps(row[0] if not cells or None in cells else cells, 2)

    def _identity(self, cells: Any) -> Identity:
        return tuple(cells[self._stored_at[at]] for at in self.table.key_at)

    def _old_row(self, change: apsw.PreUpdate) -> Row:
        if self.table.has_virtual_columns:
            return self._read(change.rowid)  # The hook cannot give such a table's values.
        cells: Any = change.old
        if len(cells) != len(self._stored_at):
            cells = tuple(cells[at] for at in self._stored_at)
        # For a row older than one of its columns, the hook gives a REAL default as an integer.
        if self._real_at and any(type(cells[at]) is int for at in self._real_at):
            cells = tuple(
                float(c) if at in self._real_at and type(c) is int else c
                for at, c in enumerate(cells)
            )
        return None if self.table.without_rowid else change.rowid, cells

    def _read(self, identity: Identity) -> Row:
        table = self.table
        [row] = self._db.execute(f"{table.select} WHERE {table.by_identity}", cells_of(identity))
        return row[0], row[1:]

    def _highest_key(self) -> int:
        table = self.table
        keys = list(self._db.execute(f"SELECT max({table.rowid}) FROM {table.sql_name}"))
        if self._db.table_exists("main", "sqlite_sequence"):
            keys += self._db.execute(
                "SELECT seq FROM sqlite_sequence WHERE name = ?", (table.name,)
            )
        return max((key for (key,) in keys if isinstance(key, int)), default=0)


class Capture:
    def __init__(
        self, db: apsw.Connection, catalog: Catalog, config: ResourceConfig | None
    ) -> None:
        """With a site, its limit on an action's rows holds."""
        self._db, self._catalog, self._config = db, catalog, config
        self._room = config.limits.items_per_action if config else -1
        self._fault: Exception | None = None
        self.tables: dict[str, TableCapture] = {}
        self.index_print = 0
        """Sums the rows that full-text indexes gained, less those that they lost."""

    @contextmanager
    def recording(self) -> Iterator[None]:
        self._db.preupdate_hook(self._note)
        try:
            yield
        except apsw.Error:
            if self._fault is None:
                raise
        finally:
            self._db.preupdate_hook(None)
        if self._fault is not None:
            raise self._fault

    def next_keys(self) -> dict[str, range]:
        """For each table, the integer keys that SQLite would have drawn for its inserts."""
        return {
            name: range(table.last_key + 1, table.last_key + 1 + table.inserts)
            for name, table in self.tables.items()
            if table.last_key is not None
        }

    def batches(self, layouts: Mapping[str, Mapping[str, Any]], idle: Idle) -> Iterator[Batch]:
        """The changes. Rows that were touched and ended as they began go to `idle` instead."""
        for name, captured in self.tables.items():
            table = captured.table
            rowids: list[tuple[Cell, Cell]] = []
            for chunk in chunked(_changes(captured, rowids, idle)):
                layout = {"key": table.key, **layouts.get(name, {})}
                if table.hidden_rowid:
                    layout["rowids"] = rowids[:]
                rowids.clear()
                yield Batch(name, table.stored, chunk, layout)

    def _note(self, change: apsw.PreUpdate) -> None:
        if self._fault is not None:
            return
        try:
            name = change.table_name
            captured = self.tables.get(name)
            if captured is None:
                if self._catalog.kinds.get(name) == "shadow":
                    if name.endswith(("_content", "_docsize")):
                        self.index_print += _print(name, change.new) - _print(name, change.old)
                    return
                captured = self.tables[name] = TableCapture(self._db, self._catalog.tables[name])
            if captured.note(change) and self._config:
                self._room -= 1
                if self._room < 0:
                    raise too_many_rows(self._config)
        except Exception as fault:
            # A hook cannot fail its statement, so stop the statement and raise afterwards.
            self._fault = fault
            self._db.interrupt()


def _changes(
    captured: TableCapture, rowids: list[tuple[Cell, Cell]], idle: Idle
) -> Iterator[tuple[str, Image | None, Image | None]]:
    table = captured.table
    for before, after in captured.rows():
        old_rowid, old = before or (None, None)
        new_rowid, new = after or (None, None)
        key = table.key_of(old, old_rowid) if old else table.key_of(new or (), new_rowid)
        if old and new and all(map(same, old, new)):
            idle.append((table.name, key, old))
        else:
            rowids.append((old_rowid, new_rowid))
            yield key, old, new


def _print(table: str, row: object) -> int:
    return 0 if row is None else hash(repr((table, row)))
