"""Finds each row that an action left, and merges it with what has happened to it since."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import apsw

from .....domain.effect import Batch, Cell, Image
from .....domain.merge import Conflict, State, edited_column, same
from ...sql import conflicts
from ...sql.schema import quote
from ...sql.undo.merging import Merger
from ..catalog import Identity, SqliteTable, default_of


@dataclass(frozen=True)
class Step:
    """Undo one row: remove it (no target), put it back (no identity), or change it."""

    key: str
    identity: Identity | None
    now: dict[str, Cell] | None
    target: dict[str, Cell] | None
    rowid: Cell = None
    """The rowid to put it back under, if that is free."""


class Planner:
    def __init__(self, db: apsw.Connection, table: SqliteTable, merger: Merger) -> None:
        self._db, self._table, self._merger = db, table, merger
        self._claimed: set[int] = set()
        self._by_contents: dict[int, list[int]] | None = None

    def steps(self, batch: Batch) -> Iterator[Step | Conflict]:
        name, columns = batch.collection, batch.columns
        stored = self._table.stored
        newer = (column for column in stored if column not in columns)
        added = {it: default_of(self._db, self._table.column(it)) for it in newer}
        rowids = batch.layout.get("rowids") or [(None, None)] * len(batch.changes)
        for at, (key, before, after) in enumerate(batch.changes):
            old_rowid, new_rowid = rowids[at]
            earlier = dict(zip(columns, before, strict=True)) if before else None
            if after is None:
                row = {column: cell for column, cell in (earlier or {}).items() if column in stored}
                lost = len(row) < len(columns) and conflicts.lost_column(
                    name, key, earlier or {}, stored
                )
                yield lost or Step(key, None, None, row, old_rowid)
                continue
            written = dict(zip(columns, after, strict=True))
            found = self._find(batch, key, written, new_rowid)
            if isinstance(found, Conflict):
                if found.column or not self._merger.is_spent(batch, at):
                    yield found
                continue
            identity, now = found
            if earlier is None:
                refusal = self._merger.removal(batch, key, written, now, _filled_in(added, now))
                yield refusal or Step(key, identity, now, None)
                continue
            merged = self._merger.update(batch, at, earlier, written, now)
            if isinstance(merged, Conflict):
                yield merged
            elif merged:
                yield Step(key, identity, now, now | merged, old_rowid)

    def rows_now(self, batch: Batch) -> dict[int, State]:
        """Those that the batch left and that are still there, by their places in it."""
        rowids = batch.layout.get("rowids") or [(None, None)] * len(batch.changes)
        found = {
            at: self._find(batch, key, dict(zip(batch.columns, after, strict=True)), rowids[at][1])
            for at, (key, _, after) in enumerate(batch.changes)
            if after is not None
        }
        return {at: it[1] for at, it in found.items() if not isinstance(it, Conflict)}

    def _find(
        self, batch: Batch, key: str, written: dict[str, Cell], rowid: Cell
    ) -> tuple[Identity, dict[str, Cell]] | Conflict:
        table, key_columns = self._table, batch.layout["key"]
        for column in key_columns:
            if column not in table.stored:
                return conflicts.column_gone(table.name, key, column)
        cells = [written[column] for column in key_columns]
        if not cells or None in cells:
            renumbered = batch.layout.get("schema_version") != self._db.pragma("schema_version")
            found = self._find_keyless(written, rowid, renumbered)
            return found or conflicts.keyless_row_gone(table.name, key)
        rows = self._select(" AND ".join(f"{quote(c)} = ?" for c in key_columns), cells)
        return rows[0] if len(rows) == 1 else conflicts.row_gone(table.name, key)

    def _find_keyless(
        self, written: dict[str, Cell], rowid: Cell, renumbered: bool
    ) -> tuple[Identity, dict[str, Cell]] | None:
        """By rowid and exact contents. VACUUM renumbers rows, and then contents must do alone."""
        if self._table.rowid is None:
            return None
        for candidate in self._candidates(written, rowid, renumbered):
            for identity, now in self._select(f"{self._table.rowid} = ?", [candidate]):
                free = isinstance(identity, int) and identity not in self._claimed
                if free and edited_column(written, now) is None:
                    self._claimed.add(identity)  # type: ignore[arg-type]
                    return identity, now
        return None

    def _candidates(
        self, written: dict[str, Cell], rowid: Cell, renumbered: bool
    ) -> Iterator[Cell]:
        yield rowid
        if not renumbered:
            return
        shared = [at for at, column in enumerate(self._table.stored) if column in written]
        if self._by_contents is None:
            self._by_contents = {}
            for row in self._db.execute(self._table.select):
                contents = hash(repr([row[at + 1] for at in shared]))
                self._by_contents.setdefault(contents, []).append(row[0])
        wanted = hash(repr([written[self._table.stored[at]] for at in shared]))
        twins = self._by_contents.get(wanted, [])
        while twins:
            yield twins.pop()

    def _select(self, where: str, cells: Image) -> list[tuple[Identity, dict[str, Cell]]]:
        table = self._table
        return [
            (
                tuple(row[at + 1] for at in table.key_at) if table.without_rowid else row[0],
                dict(zip(table.stored, row[1:], strict=True)),
            )
            for row in self._db.execute(f"{table.select} WHERE {where}", cells)
        ]


def _filled_in(defaults: dict[str, Any], now: dict[str, Cell]) -> str | None:
    """A column that was added since, and that someone has given a value in this row."""
    for column, default in defaults.items():
        cell = now[column]
        converted = None not in (cell, default) and (cell == default or str(cell) == str(default))
        if not (same(cell, default) or converted):
            return column
    return None
