"""Tells the table that an action changed from another that has since been given its name.

SQLite keeps no lasting identifier. A table keeps its row in the schema table through a rename,
and the rows keep their order through VACUUM. The marker table's own row shows whether the file
was rebuilt.
"""

from collections.abc import Sequence
from typing import Any

from .....application.ports.resource import UndoConflict
from .....domain.effect import Batch
from ...sql import conflicts
from ...sql.undo.identity import Names, by_position
from .. import markers
from ..catalog import Catalog


def identity_of(catalog: Catalog, table: str) -> dict[str, Any]:
    """For a batch's layout. `twins` are the other tables that have the same columns."""
    return {
        "place": catalog.places[table][0],
        "markers": catalog.places.get(markers.TABLE),
        "twins": _with_columns(catalog, catalog.tables[table].stored, table),
    }


def find_table(catalog: Catalog, batch: Batch) -> Names:
    name = batch.collection
    if name not in catalog.tables:
        raise UndoConflict([conflicts.table_gone(name)])
    if (recorded := batch.layout.get("identity")) and _is_replaced(catalog, batch, recorded):
        raise UndoConflict([conflicts.table_replaced(name)])
    return Names(name, by_position(batch.columns, catalog.tables[name].stored))


def _is_replaced(catalog: Catalog, batch: Batch, recorded: dict[str, Any]) -> bool:
    name, places = batch.collection, {it: place[0] for it, place in catalog.places.items()}
    # A dump can list the tables by name, after which their order says nothing of their age.
    is_sorted = list(places) == sorted(places)
    was_rebuilt = [*catalog.places.get(markers.TABLE, ())] != [*(recorded["markers"] or ())]
    set_aside = set(_with_columns(catalog, batch.columns, name)) - set(recorded["twins"])
    if any(places[it] < places[name] or (is_sorted and was_rebuilt) for it in set_aside):
        return True
    if recorded["markers"] is None or (is_sorted and was_rebuilt):
        return False
    if not was_rebuilt and not is_sorted and places[name] > recorded["place"]:
        return True
    was_before_markers = recorded["place"] < recorded["markers"][0]
    return bool(was_before_markers and places[name] > places.get(markers.TABLE, places[name]))


def _with_columns(catalog: Catalog, columns: Sequence[str], besides: str) -> list[str]:
    return [
        name
        for name, table in catalog.tables.items()
        if name != besides and table.stored[: len(columns)] == tuple(columns)
    ]
