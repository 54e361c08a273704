"""Undoes a great many deletes or updates with COPY, so that the server works while we unpack.

This is only a short cut. It explains no conflict, so after any failure undo takes the usual way.
"""

from graphlib import CycleError, TopologicalSorter
from itertools import chain
from operator import itemgetter

from .....application.ports.resource import UndoConflict
from .....domain.effect import Batch, Cell, ChangeCount, Effect
from ...sql import conflicts
from ...sql.schema import quote
from ..capture.write_counts import Writes
from ..catalog.model import Catalog, PgTable
from ..session.connection import Connection
from ..session.records import copy_lines
from ..session.transactions import one
from .stage import spelt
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
        if count.total >= MANY_ROWS
        and _suits(db, catalog, next(effect.batches(count.collection)), count)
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
    is_update = any(it.updated for it in effect.counts if it.collection == table.name)
    (_change_back if is_update else _put_back)(db, catalog, effect, table)


def _change_back(db: Connection, catalog: Catalog, effect: Effect, table: PgTable) -> None:
    """For rows that nobody has touched since, and in which the same columns changed."""
    stored, batches = table.stored, effect.batches(table.name)
    first, unverified = next(batches), UndoConflict([conflicts.unverified(table.name)])
    olds, news = _columns(first)
    changed = [at for at in range(len(stored)) if olds[at] != news[at]]
    now = [f"s.now{at}" for at in range(len(stored))]
    earlier = {at: f"s.earlier{at}" for at in changed}
    steps = f"pg_temp.safety_ledger_changes_{table.relation.oid}"
    names = ", ".join(f"{name[2:]} text" for name in (*now, *earlier.values()))
    db.run(f"CREATE TEMP TABLE {steps} ({names})")
    rows = 0
    with db.cursor().copy(f"COPY {steps} FROM STDIN") as copy:
        for batch in chain([first], batches):
            olds, news = _columns(batch)
            if any(olds[at] != news[at] for at in range(len(stored)) if at not in earlier):
                raise unverified
            copy.write(copy_lines(list(zip(*news, *(olds[at] for at in changed), strict=True))))
            rows += len(batch.changes)

    def cast(cell: str, column: str) -> str:
        return f"{cell}::{table.typed[column].bare_type}"

    values = ", ".join(
        f"{quote(stored[at])} = {cast(it, stored[at])}" for at, it in earlier.items()
    )
    same_key = " AND ".join(f"t.{quote(c)} = {cast(now[stored.index(c)], c)}" for c in table.key)
    written = spelt(table, "t", (stored[at] for at in changed))
    untouched = f"{spelt(table, 't', stored)} = ROW({', '.join(now)})::text"
    before = Writes.so_far(db)
    # IS NOT FALSE keeps the planner from joining by the text of whole rows.
    [[restored]] = db.rows(
        f"WITH w AS (UPDATE {table.relation.own_rows} t SET {values} FROM {steps} s "
        f"WHERE {same_key} AND ({untouched}) IS NOT FALSE "
        f"RETURNING {written} = ROW({', '.join(earlier.values())})::text AS ok) "
        "SELECT count(*) FROM w WHERE ok"
    )
    meant = {table.name: (rows, rows)}
    if int(restored) != rows or miscounted(Writes.so_far(db).since(before), catalog, meant):
        raise unverified
    db.run(f"DROP TABLE {steps}")


def _columns(batch: Batch) -> tuple[list[list[Cell]], list[list[Cell]]]:
    """Each column's cells before, and each column's cells after.

    `zip(*rows)` would make an iterator for each row, and keep the garbage collector busy.
    """
    olds, news = ([*map(itemgetter(side), batch.changes)] for side in (1, 2))
    cells = [itemgetter(at) for at in range(len(batch.columns))]
    return [[*map(it, olds)] for it in cells], [[*map(it, news)] for it in cells]


def _put_back(db: Connection, catalog: Catalog, effect: Effect, table: PgTable) -> None:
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


def _suits(db: Connection, catalog: Catalog, first: Batch, count: ChangeCount) -> bool:
    table = catalog.tables[first.collection]
    if list(table.stored) != list(first.columns):
        return False
    if count.total == count.updated:
        return bool(table.key) and list(table.key) == list(first.layout["key"])
    if count.total != count.deleted:
        return False
    family = ",".join(str(relation.oid) for relation in catalog.family(table.relation))
    held = one(db, f"SELECT sum(reltuples) FROM pg_class WHERE relkind = 'r' AND oid IN ({family})")
    return bool(table.stored) and (held or 0) <= count.total * _SCANNED_PER_ROW
