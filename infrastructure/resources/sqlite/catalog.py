"""Reads a SQLite file's schema."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import apsw

from ....domain.effect import Cell
from ..sql.dialect import ascii_lower
from ..sql.keys import key_text
from ..sql.schema import Column, ForeignKey, Schema, Table, quote
from ..sql.undo.triggers import Triggers
from . import markers

Identity = int | tuple[Cell, ...]
"""How SQLite itself finds a row: by rowid or, WITHOUT ROWID, by primary key."""


@dataclass(frozen=True)
class SqliteTable(Table):
    without_rowid: bool
    rowid: str | None
    """A name for the rowid that no column hides."""
    key_is_rowid: bool
    has_virtual_columns: bool

    @property
    def makes_up_keys(self) -> bool:
        return self.key_is_rowid or super().makes_up_keys

    @property
    def hidden_rowid(self) -> bool:
        return not (self.without_rowid or self.key_is_rowid)

    @cached_property
    def key_at(self) -> tuple[int, ...]:
        return tuple(self.stored.index(name) for name in self.key)

    @cached_property
    def by_identity(self) -> str:
        """A condition that takes an identity's cells as parameters."""
        names = map(quote, self.key) if self.without_rowid else [self.rowid]
        return " AND ".join(f"{name} = ?" for name in names)

    @cached_property
    def select(self) -> str:
        """Selects the rowid (or NULL) and then the stored columns."""
        columns = ", ".join(map(quote, self.stored))
        return f"SELECT {self.rowid or 'NULL'}, {columns} FROM {self.sql_name}"

    def key_of(self, image: Sequence[Cell], rowid: Cell) -> str:
        cells = [image[at] for at in self.key_at]
        if not cells:
            return str(rowid)
        return f"rowid:{rowid!s}" if None in cells else key_text(cells)


@dataclass(frozen=True)
class Catalog(Schema[SqliteTable]):
    definitions: tuple[tuple[str, str, str, str], ...]
    """The type, name, table and SQL of everything in the schema."""
    kinds: Mapping[str, str]
    """For each name: table, view, virtual or shadow."""
    places: Mapping[str, tuple[int, int]]
    """Each table's row in the schema table and its root page, in the order of those rows."""
    triggers: dict[str, Triggers] = field(default_factory=dict, compare=False)
    """By table, filled in as they are needed."""

    @cached_property
    def views(self) -> set[str]:
        return {ascii_lower(name) for name, kind in self.kinds.items() if kind == "view"}

    @cached_property
    def spelt(self) -> dict[str, str]:
        """Each table's and view's name, by its lower case."""
        return {ascii_lower(name): name for name in self.kinds}

    @cached_property
    def mentions_random(self) -> bool:
        return any("random" in sql.lower() for *_, sql in self.definitions)


def cells_of(identity: Identity) -> tuple[Cell, ...]:
    return (identity,) if isinstance(identity, int) else identity


def affinity(declared: str) -> str:
    """Section 3.1 of SQLite's page on datatypes, with INTEGER and REAL taken as NUMERIC."""
    declared = declared.upper()
    if "INT" not in declared and any(word in declared for word in ("CHAR", "CLOB", "TEXT")):
        return "TEXT"
    return "BLOB" if declared in ("", "ANY") or "BLOB" in declared else "NUMERIC"


def holds_reals(declared: str) -> bool:
    declared = declared.upper()
    named = any(word in declared for word in ("REAL", "FLOA", "DOUB"))
    return named and "INT" not in declared and affinity(declared) == "NUMERIC"


def default_of(db: apsw.Connection, column: Column) -> Cell:
    try:
        cell: Cell = db.execute(f"SELECT {column.default or 'NULL'}").get
    except apsw.SQLError:
        return column.default  # A bare word, which a DEFAULT clause takes as text.
    return cell


def temporary_tables(db: apsw.Connection) -> list[str]:
    own = "SELECT name FROM temp.sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
    return [str(name) for (name,) in db.execute(own)]


def read_catalog(db: apsw.Connection, known: Catalog | None) -> Catalog:
    """The schema as it is now, which is `known` if nothing has changed."""
    rows = db.execute(
        "SELECT type, name, tbl_name, sql, rowid, rootpage FROM sqlite_schema "
        "WHERE sql NOT NULL ORDER BY rowid"
    ).fetchall()
    definitions: Any = tuple(row[:4] for row in rows)
    places: Any = {
        row[1]: row[4:]
        for row in rows
        if row[0] == "table" and not str(row[1]).startswith("sqlite_")
    }
    if known is not None and (known.definitions, known.places) == (definitions, places):
        return known
    listed = db.execute(
        "SELECT name, type, wr FROM pragma_table_list WHERE schema = 'main' ORDER BY name"
    ).fetchall()
    tables = {
        str(name): _table(db, str(name), bool(without_rowid))
        for name, kind, without_rowid in listed
        if kind == "table"
        and name not in markers.OWN_TABLES
        and not str(name).startswith("sqlite_")
    }
    linked = {
        name: replace(table, foreign_keys=_foreign_keys(db, table, tables))
        for name, table in tables.items()
    }
    return Catalog(linked, definitions, {str(name): str(kind) for name, kind, _ in listed}, places)


def _table(db: apsw.Connection, name: str, without_rowid: bool) -> SqliteTable:
    info = list(
        db.execute(
            'SELECT name, type, "notnull", dflt_value, pk, hidden FROM pragma_table_xinfo(?)',
            (name,),
        )
    )
    key = tuple(row[0] for row in sorted(info, key=lambda row: row[4]) if row[4])
    key_index = list(db.execute("SELECT 1 FROM pragma_index_list(?) WHERE origin = 'pk'", (name,)))
    key_is_rowid = len(key) == 1 and not key_index and not without_rowid
    taken = {row[0].lower() for row in info}
    names = [quote(key[0])] if key_is_rowid else sorted({"rowid", "_rowid_", "oid"} - taken)
    return SqliteTable(
        name=name,
        sql_name=quote(name),
        columns=tuple(Column(c[0], c[1], not c[2], c[3], generated=c[5] > 0) for c in info),
        key=key,
        foreign_keys=(),
        reuses_keys=key_is_rowid and not db.column_metadata("main", name, key[0])[4],
        without_rowid=without_rowid,
        rowid=names[0] if names and not without_rowid else None,
        key_is_rowid=key_is_rowid,
        has_virtual_columns=any(row[5] == 2 for row in info),
    )


def _foreign_keys(
    db: apsw.Connection, table: Table, tables: Mapping[str, Table]
) -> tuple[ForeignKey, ...]:
    """With names spelt as their tables spell them. One that SQLite cannot resolve is left out."""
    rows = db.execute(
        'SELECT id, "table", "from", "to", on_delete FROM pragma_foreign_key_list(?) '
        "ORDER BY id, seq",
        (table.name,),
    )
    parents = {ascii_lower(name): parent for name, parent in tables.items()}
    keys = []
    for _, group in groupby(rows, key=lambda row: row[0]):
        parts = list(group)
        if (parent := parents.get(ascii_lower(parts[0][1]))) is None:
            continue
        spelt = {ascii_lower(column.name): column.name for column in parent.columns}
        written = [ascii_lower(part[3]) for part in parts if part[3]]
        named = tuple(spelt[name] for name in written if name in spelt)
        parent_columns = named if parts[0][3] else parent.key
        if len(parent_columns) == len(parts):
            columns = tuple(table.column(part[2]).name for part in parts)
            keys.append(ForeignKey(table.name, columns, parent.name, parent_columns, parts[0][4]))
    return tuple(keys)
