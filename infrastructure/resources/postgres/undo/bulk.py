"""Puts a great many deleted rows back with COPY, so that the server writes while we unpack.

This is only a short cut. It explains no conflict, so after any failure undo takes the usual way.
"""

from graphlib import CycleError, TopologicalSorter

from .....application.ports.resource import UndoConflict
from .....domain.effect import Batch, Effect
from ...sql import conflicts
from ...sql.schema import quote
from ..capture.write_counts import Writes
from ..catalog.model import Catalog, PgTable
from ..session.connection import Connection
from ..session.records import copy_lines
from ..session.transactions import one
from .writes import miscounted

MANY_ROWS = 20_000
_SCANNED_PER_ROW = 10
"""Reading the rows back scans the table, which only pays if they are a good part of it."""

_WRITTEN_HERE = (
    "xmin = ANY (ARRAY(SELECT transactionid FROM pg_lock_status() "
    "WHERE pid = pg_backend_pid() AND locktype = 'transactionid' AND mode = 'ExclusiveLock'))"
)


def bulk_order(db: Connection, catalog: Catalog, effect: Effect) -> list[PgTable | None]:
    """The tables to copy, parents first. None stands for all the others, which go together."""
    bulk = {
        count.collection
        for count in effect.counts
        if count.total == count.deleted >= MANY_ROWS
        and _suits(db, catalog, next(effect.batches(count.collection)), count.deleted)
    }
    node = {c.collection: c.collection if c.collection in bulk else None for c in effect.counts}
    order = TopologicalSorter[str | None]()
    for name, own in node.items():
        parents = {node[k.parent] for k in catalog.tables[name].foreign_keys if k.parent in node}
        order.add(own, *parents - {own})
    try:
        return [catalog.tables[name] if name else None for name in order.static_order()]
    except CycleError:
        return [None]


def copy_back(db: Connection, catalog: Catalog, effect: Effect, table: PgTable) -> None:
    """Raises `UndoConflict` unless exactly these rows were written, and read back the same."""
    columns = ", ".join(map(quote, table.stored))
    earlier, rows, balance = Writes.so_far(db), 0, 0
    with db.cursor().copy(f"COPY {table.sql_name} ({columns}) FROM STDIN") as copy:
        for batch in effect.batches(table.name):
            block = copy_lines([before for _, before, _ in batch.changes])
            copy.write(block)
            rows += len(batch.changes)
            balance += sum(map(hash, block.splitlines(keepends=True)))
    written = f"SELECT {columns} FROM {table.relation.own_rows} WHERE {_WRITTEN_HERE}"
    balance -= sum(map(hash, db.copied(written)))
    if balance or miscounted(Writes.so_far(db).since(earlier), catalog, {table.name: (rows, 0)}):
        raise UndoConflict([conflicts.unverified(table.name)])


def _suits(db: Connection, catalog: Catalog, first: Batch, rows: int) -> bool:
    table = catalog.tables[first.collection]
    if list(table.stored) != list(first.columns):
        return False
    family = ",".join(str(relation.oid) for relation in catalog.family(table.relation))
    held = one(db, f"SELECT sum(reltuples) FROM pg_class WHERE relkind = 'r' AND oid IN ({family})")
    return bool(table.stored) and (held or 0) <= rows * _SCANNED_PER_ROW
