"""Reads, on a read-only connection. Scope is judged by what SQLite's compiler reports."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import apsw

from ....application.ports.resource import InScope, ResourceConfig
from ....domain.effect import Cell
from ....domain.errors import Forbidden, InvalidOperation
from ..sql.dialect import SQLITE
from ..sql.operations import Statement
from .catalog import Catalog
from .connection import time_limit
from .pragmas import pragma_as_query
from .statements import SCHEMA_CHANGES, database_errors, first_statement, vet


@contextmanager
def reading(
    db: apsw.Connection,
    catalog: Catalog,
    config: ResourceConfig,
    statement: Statement,
    in_scope: InScope,
) -> Iterator[tuple[list[str], Iterator[Sequence[Cell]]]]:
    """The columns' names and the rows."""
    text, bindings = _allowed(db, statement, catalog, in_scope)
    names: list[str] = []

    def note_columns(cursor: apsw.Cursor, *_: Any) -> bool:
        names.extend(name for name, _ in cursor.get_description())
        return True

    cursor = db.cursor()
    cursor.exec_trace = note_columns
    try:
        with database_errors(), time_limit(db, config):
            yield names, cursor.execute(text, bindings)
    except UnicodeDecodeError:
        raise InvalidOperation(
            "The result holds text that is not valid UTF-8. Select it as CAST(… AS BLOB)."
        ) from None


def _allowed(
    db: apsw.Connection, statement: Statement, catalog: Catalog, in_scope: InScope
) -> tuple[str, Any]:
    """The text to run, and its bindings. A plan is shown only for a read that could be run."""
    verb, text, has_more = first_statement(statement.text)
    if verb == "PRAGMA" and not has_more:
        with database_errors():
            return pragma_as_query(db, catalog, text, in_scope)
    explain = ""
    if verb == "EXPLAIN":
        tokens = list(islice(SQLITE.tokens(text), 3))
        count = 3 if [it.keyword for it in tokens[1:]] == ["query", "plan"] else 1
        explain = "".join(f"{it.keyword} " for it in tokens[:count])
        verb, text, _ = first_statement(text[tokens[count - 1].end :])
    vetted = None if verb in SCHEMA_CHANGES else vet(db, verb, text, has_more, statement, catalog)
    if vetted is None or vetted.reach.writes:
        raise InvalidOperation("A query can only read. Propose a change as an action.")
    for name in vetted.tables_read(catalog):
        if not in_scope(name):
            raise Forbidden(f"'{name}' is outside the scope of your grants.")
    return explain + vetted.text, vetted.bindings
