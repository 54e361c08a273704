"""Records every row that changes on a connection, through SQLite's pre-update hook.

The hook sees cascades, triggers' writes and what REPLACE removes. Unlike the session extension it
also follows a row whose key changes, and rows whose key is NULL.
"""

import marshal
import math
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import apsw

from ....application.ports.resource import NotPreviewable, ResourceConfig
from ....domain.effect import Batch, Cell, Change, Image
from ....domain.merge import same
from ...journal.spool import Backlog
from ..sql.approval.touched import Idle, changed_in_chunks
from ..sql.resource import CannotHold, too_many_rows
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
        self._by_trigger: set[Identity] = set()
        """The rows that still exist and that only a trigger has written."""
        self._deleted_by_trigger: set[int] = set()
        """The same for deleted rows, by their places in `_before`."""

    def note(self, change: apsw.PreUpdate, by_trigger: bool) -> bool:
        """Returns whether this row had not been touched before."""
        opcode, place, first_touch = change.opcode, _NEW, True
        if opcode != apsw.SQLITE_INSERT:
            identity = self._identity(change.old) if self.table.without_rowid else change.rowid
            known = self._origin.pop(identity, None)
            first_touch = known is None
            place = self._before.append(self._old_row(change)) if known is None else known
            if not first_touch:
                by_trigger = by_trigger and identity in self._by_trigger
                self._by_trigger.discard(identity)
        elif self.table.key_is_rowid:
            if self.last_key is None:
                self.last_key = self._highest_key()
            self.inserts += 1
        if opcode != apsw.SQLITE_DELETE:
            new = self._identity(change.new) if self.table.without_rowid else change.rowid_new
            self._origin[new] = place
            if by_trigger:
                self._by_trigger.add(new)
        elif by_trigger:
            self._deleted_by_trigger.add(place)
        return first_touch

    def rows(self) -> Iterator[tuple[Row | None, Row | None, bool]]:
        """Each touched row before and after, and whether only a trigger wrote it.

        One that was deleted and inserted again is one row.
        """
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
            if identity is None:
                yield before, None, place in self._deleted_by_trigger
            else:
                yield before, self._read(identity), identity in self._by_trigger
        for identity in inserted:
            if identity not in paired:
                yield None, self._read(identity), identity in self._by_trigger

    @cached_property
    def may_have_replaced(self) -> bool:
        """Whether a row may have been deleted and inserted again."""
        new = sum(place == _NEW for place in self._origin.values())
        return new > 0 and len(self._origin) - new < len(self._before)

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
        self,
        db: apsw.Connection,
        catalog: Catalog,
        config: ResourceConfig | None,
        most_to_hold: float = math.inf,
    ) -> None:
        """With a `config`, its limit on an action's rows holds."""
        self._cascades: Container[tuple[str, str]] = ()
        self._has_own_rows = False
        self._db, self._catalog, self._config = db, catalog, config
        self._count, self._most_to_hold = 0, most_to_hold
        self._fault: Exception | None = None
        self.tables: dict[str, TableCapture] = {}
        self.index_checksum = 0
        """Sums the rows that full-text indexes gained, less those that they lost."""

    @contextmanager
    def recording(self, cascades: Container[tuple[str, str]] = ()) -> Iterator[None]:
        """SQLite runs a foreign key's action as it does a trigger. `cascades` has each verb and
        table that is known to be the former."""
        self._cascades = cascades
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

    def batches(
        self, layout_of: Callable[[str], Mapping[str, Any]], idle: Idle | None
    ) -> Iterator[Batch]:
        """The changes. Rows that ended as they began go to `idle` instead, if there is one."""
        for name, captured in self.tables.items():
            table = captured.table
            rowids: list[tuple[Cell, Cell]] = []
            rows = _touched_rows(captured, rowids, all_rowids=idle is None)
            for chunk, by_trigger in changed_in_chunks(name, rows, idle):
                layout = {"key": table.key, **layout_of(name)}
                if table.hidden_rowid:
                    layout["rowids"] = rowids[:]
                rowids.clear()
                # Where triggers wrote everything, as behind a view, it all counts as its own.
                by_trigger = by_trigger if self._has_own_rows else []
                yield Batch(name, table.stored, chunk, layout, by_trigger=by_trigger)

    def _note(self, change: apsw.PreUpdate) -> None:
        if self._fault is not None or change.database_name == "temp":
            return
        try:
            name = change.table_name
            captured = self.tables.get(name)
            if captured is None:
                if self._catalog.kinds.get(name) == "shadow":
                    if name.endswith(("_content", "_docsize")):
                        self.index_checksum += _fingerprint(name, change.new) - _fingerprint(
                            name, change.old
                        )
                    return
                captured = self.tables[name] = TableCapture(self._db, self._catalog.tables[name])
            by_trigger = change.depth > 0 and (change.op, name) not in self._cascades
            self._has_own_rows |= not by_trigger
            if captured.note(change, by_trigger) and self._config:
                self._count += 1
                if self._count > self._config.limits.items_per_action:
                    raise too_many_rows(self._config)
                if self._count > self._most_to_hold:
                    raise CannotHold
        except Exception as fault:
            # A hook cannot fail its statement, so stop the statement and raise afterwards.
            self._fault = fault
            self._db.interrupt()


def _touched_rows(
    captured: TableCapture, rowids: list[tuple[Cell, Cell]], *, all_rowids: bool
) -> Iterator[tuple[Change, bool]]:
    """It notes the `rowids` of those that changed, or of all."""
    table = captured.table
    for before, after, by_trigger in captured.rows():
        old_rowid, old = before or (None, None)
        new_rowid, new = after or (None, None)
        key = table.key_of(old, old_rowid) if old else table.key_of(new or (), new_rowid)
        if all_rowids or not (old and old == new and all(map(same, old, new or ()))):
            rowids.append((old_rowid, new_rowid))
        yield (key, old, new), by_trigger


def _fingerprint(table: str, row: object) -> int:
    return 0 if row is None else hash(repr((table, row)))
