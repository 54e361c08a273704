"""Finds the table and the columns that an action changed, whatever they are called now.

OIDs and column numbers survive a rename, but not a dump and restore. The name of the table's
capture trigger survives both, and a replacement has another.
"""

from dataclasses import replace
from typing import Any

from .....application.ports.resource import UndoConflict
from .....domain.effect import Batch
from ...sql import conflicts
from ...sql.undo.identity import Names, by_position, may_be_another
from .model import Catalog, PgTable


def layout_of(catalog: Catalog, table: PgTable) -> dict[str, Any]:
    return {
        "key": table.key,
        "table": table.relation.oid,
        "numbers": [column.number for column in table.typed.values()],
        "watcher": min(table.relation.watchers, default=None),
        "lineage": catalog.lineage,
    }


def find_table(catalog: Catalog, batch: Batch) -> Names:
    batch = _as_restored(catalog, batch)
    table = _table(catalog, batch)
    # If its name was taken, the application may well have moved on to a copy of its rows.
    if catalog.tables.get(batch.collection, table) is not table:
        raise UndoConflict([conflicts.table_replaced(batch.collection)])
    if table is None:
        raise UndoConflict([conflicts.table_gone(batch.collection)])
    if table.relation.oid != batch.layout["table"] or _was_restored(catalog, batch):
        is_known = _watcher(batch) in table.relation.watchers
        doubt = None if is_known else may_be_another(table.name)
        return Names(table.name, _after_a_dump(catalog, batch, table), doubt)
    names = {column.number: name for name, column in table.typed.items()}
    columns = []
    for name, number in zip(batch.columns, batch.layout["numbers"], strict=True):
        is_taken = name in table.typed and table.typed[name].number != number
        columns.append(name + conflicts.REPLACED if is_taken else names.get(number, name))
    return Names(table.name, columns)


def _after_a_dump(catalog: Catalog, batch: Batch, table: PgTable) -> list[str]:
    """Columns go by their positions, but for those that undo has made again, which come last."""
    now = {name: (table.relation.oid, it.number) for name, it in table.typed.items()}
    places = ((batch.layout["table"], number) for number in batch.layout["numbers"])
    placed = by_position(batch.columns, table.stored)
    return [
        name if place in catalog.successors and catalog.latest(*place) == now.get(name) else found
        for name, place, found in zip(batch.columns, places, placed, strict=True)
    ]


def _as_restored(catalog: Catalog, batch: Batch) -> Batch:
    """With the OID and the numbers of what undo has made again."""
    if not catalog.successors or _was_restored(catalog, batch):
        return batch
    old = batch.layout["table"]
    oid, _ = catalog.latest(old)
    places = (catalog.latest(old, number) for number in batch.layout["numbers"])
    numbers = [number if relation == oid else 0 for relation, number in places]
    layout = {**batch.layout, "table": oid, "numbers": numbers, "watcher": _watcher(batch)}
    return replace(batch, layout=layout)


def _watcher(batch: Batch) -> str:
    return str(batch.layout.get("watcher") or f"safety_ledger_{batch.layout['table']}")


def _was_restored(catalog: Catalog, batch: Batch) -> bool:
    return bool(batch.layout.get("lineage", catalog.lineage) != catalog.lineage)


def _table(catalog: Catalog, batch: Batch) -> PgTable | None:
    oid, named = batch.layout["table"], catalog.tables.get(batch.collection)
    if named and named.relation.oid == oid and not _was_restored(catalog, batch):
        return named
    watched = [it for it in catalog.tables.values() if _watcher(batch) in it.relation.watchers]
    if named and not watched and "watcher" not in batch.layout:
        watched = [named]  # Release 0.1.0 did not record it, and an earlier restore changed OIDs.
    # With another OID, it must have come in one restore with the markers, and not from a backup
    # of its own.
    may_have_moved = batch.layout.get("lineage") != catalog.lineage
    found = [
        it
        for it in watched
        if any(
            earlier == oid or (may_have_moved and earlier < catalog.guard_made)
            for earlier in catalog.oids_of(it.relation)
        )
    ]
    return named if named in found else found[0] if len(found) == 1 else None
