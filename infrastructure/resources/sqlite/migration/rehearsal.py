"""Tries a step's undo straight after it, to earn the label `exact`."""

from collections.abc import Iterable
from contextlib import closing, suppress

import apsw

from .....application.ports.resource import ResourceConfig, UndoConflict
from ..catalog import Catalog, read_catalog
from ..extensions import extend
from ..savepoints import thrown_away
from .objects import definitions_in
from .recording import Recording
from .reversal import Reversal
from .rows import Row, rows_in
from .steps import Alteration, Reshaping


def why_inexact(db: apsw.Connection, step: Reshaping, after: Catalog, it: Recording) -> str | None:
    with thrown_away(db):
        reversal = Reversal(db, after)
        try:
            reversal.run(step)
        except UndoConflict as conflict:
            return conflict.conflicts[0].reason
        final = definitions_in(db, reversal.catalog)
        for key in sorted(it.before.keys() | final.keys()):
            if key not in it.before or key not in final or it.before[key].sql != final[key].sql:
                return f"The {' '.join(key)} did not come back as it was."
        for name, rows in it.rows.items():
            if _checksum(rows) != _checksum(rows_in(db, reversal.catalog.table(name))):
                return f"The rows of {name} did not come back as they were."
        return reversal.doubt


def why_not_taken_back(
    step: Alteration, before: Catalog, after: Catalog, config: ResourceConfig
) -> str | None:
    """On a copy of the schema with no rows, since dropping a column rewrites its whole table."""
    with closing(apsw.Connection(":memory:")) as db:
        extend(db, config)
        for *_, sql in after.definitions:
            with suppress(apsw.SQLError):  # SQLite makes its own tables, and a virtual table's.
                db.execute(sql)
        reversal = Reversal(db, read_catalog(db, None))
        try:
            reversal.run(step)
        except UndoConflict as conflict:
            return conflict.conflicts[0].reason
    [(old, new)] = step.items
    [table, *_] = (it.table for it in (old, new) if it)
    if reversal.catalog.tables.get(table) != before.tables[table]:
        return f"The table {table} did not come back as it was."
    return None


def _checksum(rows: Iterable[Row]) -> int:
    return sum(hash(repr(row[1:])) for row in rows)
