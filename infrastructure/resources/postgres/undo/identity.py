"""Finds the table and the columns that an action changed, whatever they are called now.

OIDs and column numbers survive a rename, but not a dump and restore. The name of the table's
capture trigger survives both, and a replacement has another.
"""

from typing import Any

from .....application.ports.resource import UndoConflict
from .....domain.effect import Batch
from ...sql import conflicts
from ...sql.undo.identity import Names, by_position
from ..catalog.model import Catalog, PgTable


def layout_of(catalog: Catalog, table: PgTable) -> dict[str, Any]:
    return {
        "key": table.key,
        "table": table.relation.oid,
        "numbers": [column.number for column in table.typed.values()],
        "watcher": min(table.relation.watchers, default=None),
        "lineage": catalog.lineage,
    }


def find_table(catalog: Catalog, batch: Batch) -> Names:
    table = _table(catalog, batch)
    # If its name was taken, the application may well have moved on to a copy of its rows.
    if catalog.tables.get(batch.collection, table) is not table:
        raise UndoConflict([conflicts.table_replaced(batch.collection)])
    if table is None:
        raise UndoConflict([conflicts.table_gone(batch.collection)])
    if table.relation.oid != batch.layout["table"] or _was_restored(catalog, batch):
        return Names(table.name, by_position(batch.columns, table.stored))
    names = {column.number: name for name, column in table.typed.items()}
    columns = []
    for name, number in zip(batch.columns, batch.layout["numbers"], strict=True):
        is_taken = name in table.typed and table.typed[name].number != number
        columns.append(name + conflicts.REPLACED if is_taken else names.get(number, name))
    return Names(table.name, columns)


def _was_restored(catalog: Catalog, batch: Batch) -> bool:
    return bool(batch.layout.get("lineage", catalog.lineage) != catalog.lineage)


def _table(catalog: Catalog, batch: Batch) -> PgTable | None:
    oid, named = batch.layout["table"], catalog.tables.get(batch.collection)
    watcher = batch.layout.get("watcher") or f"safety_ledger_{oid}"
    if named and named.relation.oid == oid and not _was_restored(catalog, batch):
        return named
    watched = [it for it in catalog.tables.values() if watcher in it.relation.watchers]
    if batch.layout.get("lineage") == catalog.lineage:
        # The same trigger under another OID is this one table, loaded from a backup.
        return next((it for it in watched if it.relation.oid == oid), None)
    return named if named in watched else watched[0] if len(watched) == 1 else None
