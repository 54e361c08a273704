"""Restores an effect's rows inside the owner's transaction, or says what is in the way."""

from collections.abc import Sequence
from itertools import chain

import psycopg

from .....application.ports.resource import UndoConflict
from .....domain.effect import Effect
from .....domain.merge import Conflict
from ...common.item_store import Conflicts
from ...sql import conflicts
from ...sql.undo.merging import Merger
from ..catalog.model import Catalog
from ..session.connection import Connection
from ..session.errors import is_fault, is_passing, message_of
from ..session.transactions import savepoint
from .bulk import bulk_order, copy_back
from .obstacles import obstacles
from .plan import Planner
from .stage import CHANGE, Stage
from .triggers import Switches, foreign_keys_set_aside
from .writes import write_steps

_CLASHES = ("23505", "23P01", "23503", "23001", "428C9")
"""Unique, exclusion, foreign key and identity errors, which rows can cause among themselves."""


def restore(
    db: Connection, catalog: Catalog, effect: Effect, merger: Merger, switches: Switches
) -> None:
    """Raises `UndoConflict`, after which the caller must roll back to a savepoint."""
    names = [count.collection for count in effect.counts]
    try:
        if not _restored_in_bulk(db, catalog, effect, merger, switches):
            _write(db, catalog, plan(db, catalog, effect, merger), switches)
    except psycopg.Error as error:
        if is_fault(error):
            raise
        raise UndoConflict([_refused(error, names)]) from None


def _restored_in_bulk(
    db: Connection, catalog: Catalog, effect: Effect, merger: Merger, switches: Switches
) -> bool:
    order = bulk_order(db, catalog, effect)
    copied = {table.name for table in order if table}
    if not copied:
        return False
    others = [count.collection for count in effect.counts if count.collection not in copied]
    try:
        with savepoint(db):
            for table in order:
                if table:
                    copy_back(db, catalog, effect, table)
                else:
                    _write(db, catalog, plan(db, catalog, effect, merger, others), switches)
    except (psycopg.Error, UndoConflict) as error:
        if isinstance(error, psycopg.Error) and is_passing(error):
            raise
        return False
    return True


def plan(
    db: Connection,
    catalog: Catalog,
    effect: Effect,
    merger: Merger,
    only: Sequence[str] | None = None,
) -> list[Stage]:
    """Lock and merge the rows, of all tables or `only` of these. Raises `UndoConflict`."""
    names = [count.collection for count in effect.counts] if only is None else only
    planners: dict[str, Planner] = {}
    found = Conflicts()
    for batch in chain.from_iterable(map(effect.batches, names)):
        if batch.collection not in planners:
            planners[batch.collection] = Planner(db, catalog, effect, batch, merger)
        found.extend(planners[batch.collection].plan(batch))
    if found:
        raise UndoConflict(found)
    return [planner.stage for planner in planners.values() if planner.stage.counts]


def _write(db: Connection, catalog: Catalog, stages: Sequence[Stage], switches: Switches) -> None:
    if not stages:
        return None
    try:
        with savepoint(db):
            return write_steps(db, catalog, stages, afresh=False)
    except (psycopg.Error, UndoConflict) as error:
        if isinstance(error, psycopg.Error) and error.sqlstate not in _CLASHES:
            raise
        if found := Conflicts(obstacles(db, catalog, stages)):
            raise UndoConflict(found) from None
        if not any(stage.counts[CHANGE] for stage in stages):
            raise
    # Nobody else's row is in the way, so the rows are in each other's, as when two have swapped
    # a unique value. Taking them all out and putting them back needs no order.
    with foreign_keys_set_aside(
        db, catalog, [s.table for s in stages if s.counts[CHANGE]], switches
    ):
        return write_steps(db, catalog, stages, afresh=True)


def _refused(error: psycopg.Error, names: Sequence[str]) -> Conflict:
    table = next((n for n in names if n.rpartition(".")[2] == error.diag.table_name), names[0])
    return conflicts.refused(table, None, message_of(error))
