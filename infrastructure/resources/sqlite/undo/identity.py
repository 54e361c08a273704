"""Tells the table that an action changed from another that has since been given its name.

SQLite keeps no lasting identifier. A table keeps its row in the schema table through a rename,
and the rows keep their order through VACUUM. The marker table's own row shows whether the file
was rebuilt. A table that is new but still begins with the same row was probably copied, as
migration tools do to alter one.
"""

import hashlib
from collections.abc import Sequence
from typing import Any

import apsw

from .....application.ports.resource import UndoConflict
from .....domain.effect import Batch
from ...sql import conflicts
from ...sql.schema import quote
from ...sql.undo.identity import Names, by_position, may_be_another
from .. import markers
from ..catalog import Catalog, SqliteTable
from . import successors


def identity_of(db: apsw.Connection, catalog: Catalog, name: str) -> dict[str, Any]:
    """For a batch's layout. `twins` are the other tables that have the same columns."""
    table = catalog.tables[name]
    return {
        "place": catalog.places[name][0],
        "markers": catalog.places.get(markers.TABLE),
        "twins": _with_columns(catalog, table.stored, name),
        "first_row": _first_row(db, table, table.stored),
        "version": db.pragma("schema_version") if name == list(catalog.places)[-1] else None,
    }


def find_table(db: apsw.Connection, catalog: Catalog, batch: Batch) -> Names:
    name, recorded = batch.collection, batch.layout.get("identity")
    if name not in catalog.tables:
        raise UndoConflict([conflicts.table_gone(name)])
    table, doubt = catalog.tables[name], None
    recorded = recorded and successors.latest(db, catalog, recorded)
    if _was_set_aside(catalog, batch, recorded):
        raise UndoConflict([conflicts.table_replaced(name)])
    columns = _with_renames(db, table, batch, by_position(batch.columns, table.stored))
    if recorded:
        is_new = _is_new(catalog, name, recorded)
        # The newest table, dropped and made again, gets the same place.
        could_be_new = recorded["version"] not in (None, db.pragma("schema_version"))
        newest = next(it for it in reversed([*catalog.places]) if it != markers.SUCCESSORS)
        if is_new or (could_be_new and name == newest):
            first_row = _first_row(db, table, columns)
            is_copy = first_row is not None and first_row == recorded["first_row"]
            if is_new and not is_copy:
                raise UndoConflict([conflicts.table_replaced(name)])
            doubt = may_be_another(name) if is_new or not is_copy else None
    return Names(name, columns, doubt)


def _with_renames(
    db: apsw.Connection, table: SqliteTable, batch: Batch, columns: list[str]
) -> list[str]:
    """Dropping a column moves the later ones up, so a new name before one that stayed is a rename.

    The last ones could also have been dropped, and others added. Their values have to tell.
    """
    present, names = table.stored, list(columns)
    in_place = [at for at, name in enumerate(names[: len(present)]) if name == present[at]]
    for at, name in enumerate(names[: len(present)]):
        is_candidate = name not in present and present[at] not in batch.columns
        if (
            is_candidate
            and name == batch.columns[at]
            and len(in_place) == len({*names} & {*present})
        ):
            renamed = [*names[:at], present[at], *names[at + 1 :]]
            if at < max(in_place, default=0) or _has_same_values(db, table, batch, renamed, at):
                names = renamed
    return names


def _has_same_values(
    db: apsw.Connection, table: SqliteTable, batch: Batch, names: Sequence[str], at: int
) -> bool:
    """Whether a row still has a value there that it had then, and that is not the default."""
    column = quote(names[at])
    telling = f"{column} NOT NULL AND {column} IS NOT {table.column(names[at]).default or 'NULL'}"
    first = f"SELECT {telling} FROM {table.sql_name} NOT INDEXED LIMIT 1"
    then = batch.layout.get("identity", {}).get("first_row")
    if then and then == _first_row(db, table, table.stored[: len(names)]) and db.execute(first).get:
        return True
    places = [*(batch.columns.index(name) for name in batch.layout["key"]), at]
    if len(places) == 1 or not {names[n] for n in places} <= {*table.stored}:
        return False
    same = " AND ".join(f"{quote(names[n])} = ?" for n in places)
    found = f"SELECT 1 FROM {table.sql_name} WHERE {same} AND {telling}"
    images = (after for _, _, after in batch.changes if after)
    return any(db.execute(found, [image[n] for n in places]).get for image in images)


def _was_set_aside(catalog: Catalog, batch: Batch, recorded: successors.Identity | None) -> bool:
    """Whether there is one more table with these columns, which may be the older of the two."""
    name, order = batch.collection, list(catalog.places)
    twins = _with_columns(catalog, batch.columns, name)
    if recorded is None:  # Release 0.1.0 recorded nothing, but its marker table came after it.
        older = order[: order.index(markers.TABLE)]
        return name not in older and not _is_sorted(catalog, name) and bool({*twins} & {*older})
    if len(twins) <= len(recorded["twins"]):
        return False
    has_no_ages = _was_rebuilt(catalog, recorded) and order == sorted(order)
    return any(
        has_no_ages or order.index(it) < order.index(name) for it in {*twins} - {*recorded["twins"]}
    )


def _is_new(catalog: Catalog, name: str, recorded: successors.Identity) -> bool:
    place = catalog.places[name][0]
    if recorded["markers"] is None:
        return False
    if not _was_rebuilt(catalog, recorded):
        return bool(place > recorded["place"])
    was_before_markers = recorded["place"] < recorded["markers"][0]
    is_after_markers = place > catalog.places[markers.TABLE][0]
    return bool(was_before_markers and is_after_markers and not _is_sorted(catalog, name))


def _was_rebuilt(catalog: Catalog, recorded: successors.Identity) -> bool:
    return [*catalog.places[markers.TABLE]] != [*(recorded["markers"] or ())]


def _is_sorted(catalog: Catalog, up_to: str) -> bool:
    """A dump can list the tables by name, after which their order says nothing of their age."""
    order = list(catalog.places)
    first = order[: order.index(up_to) + 1]
    return first == sorted(first)


def _with_columns(catalog: Catalog, columns: Sequence[str], besides: str) -> list[str]:
    return [
        name
        for name, table in catalog.tables.items()
        if name != besides and table.stored[: len(columns)] == tuple(columns)
    ]


def _first_row(db: apsw.Connection, table: SqliteTable, columns: Sequence[str]) -> str | None:
    """A short hash of the start of each of its cells."""
    if not set(columns) <= set(table.stored):
        return None
    cells = ", ".join(f"substr(CAST({quote(name)} AS BLOB), 1, 64)" for name in columns)
    rows = db.execute(f"SELECT {cells} FROM {table.sql_name} NOT INDEXED LIMIT 1").fetchall()
    return hashlib.sha256(repr(rows).encode()).hexdigest()[:8] if rows else None
