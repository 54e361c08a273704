"""Decides whether a statement may run, before any of it does."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import dropwhile
from typing import Any

import apsw

from ....application.ports.resource import NotPreviewable
from ....domain.errors import InvalidOperation
from ..sql.dialect import SQLITE, Token, ascii_lower
from ..sql.operations import SEVERAL_STATEMENTS, Statement, cell_from
from . import markers
from .catalog import Catalog
from .connection import compile_with
from .large_integers import as_stored

_WRITES = {apsw.SQLITE_INSERT: "INSERT", apsw.SQLITE_UPDATE: "UPDATE", apsw.SQLITE_DELETE: "DELETE"}
_ON_ROWS = {
    *_WRITES,
    apsw.SQLITE_READ,
    apsw.SQLITE_SELECT,
    apsw.SQLITE_FUNCTION,
    apsw.SQLITE_RECURSIVE,
}
SCHEMA_CHANGES = {"ALTER", "ANALYZE", "CREATE", "DROP", "REINDEX", "TRUNCATE", "VACUUM"}
_SESSION_CHANGES = {
    "ATTACH", "BEGIN", "COMMIT", "DETACH", "END", "EXPLAIN", "PRAGMA", "RELEASE", "ROLLBACK",
    "SAVEPOINT",
}  # fmt: skip
_SCHEMA_READS = {
    "pragma_foreign_key_list", "pragma_index_info", "pragma_index_list", "pragma_table_info",
    "pragma_table_list", "pragma_table_xinfo",
}  # fmt: skip


@dataclass
class Reach:
    """What SQLite's compiler says that a statement would touch."""

    writes: list[tuple[str, str, str | None]] = field(default_factory=list)
    """The verb, the table, and the trigger that does it, if one does."""
    assigned: set[tuple[str, str]] = field(default_factory=set)
    """The tables and columns that the statement itself sets."""
    reads: set[tuple[str, str | None]] = field(default_factory=set)
    temporary: set[str] = field(default_factory=set)
    """The temporary tables that it makes."""
    changes_schema: bool = False
    """Of the file itself."""

    @property
    def without_triggers(self) -> set[tuple[str, str]]:
        """Each verb and table that only the statement and its cascades can be behind."""
        triggered = {(verb, table) for verb, table, via in self.writes if via}
        return {(verb, table) for verb, table, _ in self.writes} - triggered


@dataclass(frozen=True)
class Vetted:
    text: str
    bindings: Any
    reach: Reach

    @property
    def deletes(self) -> bool:
        return bool(self.reach.writes) and self.reach.writes[0][0] == "DELETE"

    def tables_read(self, catalog: Catalog) -> list[str]:
        """By the statement itself and its views, and not by the triggers that it sets off."""
        # SQLite reports a CTE as it does a trigger, so a name that the text may use is no excuse.
        letters = re.sub(r"\W", "", self.text.lower())
        triggers = {
            name
            for kind, name, *_ in catalog.definitions
            if kind == "trigger" and re.sub(r"\W", "", name.lower()) not in letters
        }
        return sorted({name for name, via in self.reach.reads if via not in triggers})


def vet_write(db: apsw.Connection, statement: Statement, catalog: Catalog) -> Vetted:
    verb, text, has_more = first_statement(statement.text)
    if verb in SCHEMA_CHANGES:
        raise NotPreviewable(
            "irreversible", f"{verb} cannot be previewed row by row, and cannot be undone."
        )
    return vet(db, verb, text, has_more, statement, catalog)


def bindings_of(given: Any) -> Any:
    if isinstance(given, dict):
        return {name.lstrip(":@$"): cell_from(value) for name, value in given.items()}
    return [cell_from(value) for value in given or ()]


def reach_of(db: apsw.Connection, text: str, bindings: Any = None) -> Reach:
    """Compile the statement, and do not run it."""
    reach = Reach()

    def note(action: int, table: str | None, column: Any, database: Any, via: str | None) -> int:
        if action == apsw.SQLITE_CREATE_TEMP_TABLE and table:
            reach.temporary.add(table)
        if (table if action == apsw.SQLITE_ALTER_TABLE else database) == "temp":
            return apsw.SQLITE_OK
        reach.changes_schema |= action not in _ON_ROWS
        # Connecting a virtual table shows as a write to the schema, which no statement can make.
        if action in _WRITES and table and table != "sqlite_master":
            reach.writes.append((_WRITES[action], table, via))
            if action == apsw.SQLITE_UPDATE and via is None:
                reach.assigned.add((table, column))
        elif action == apsw.SQLITE_READ and table:
            reach.reads.add((table, via))
        return apsw.SQLITE_OK

    # The first pass connects virtual tables, whose own statements would otherwise be noted.
    db.execute(text, bindings, explain=1, can_cache=False).close(force=True)
    compile_with(db, note, text, bindings)
    return reach


@contextmanager
def database_errors() -> Iterator[None]:
    """Faults of the statement, as opposed to faults of the file."""
    try:
        yield
    except (apsw.SQLError, apsw.ConstraintError, apsw.MismatchError, apsw.RangeError) as error:
        raise InvalidOperation(f"SQLite refused the statement: {str(error)[:500]}") from None
    except (apsw.BindingsError, OverflowError, TypeError) as error:
        raise InvalidOperation(f"The parameters do not fit the statement: {error}") from None
    except KeyError as error:
        raise InvalidOperation(f"The statement needs the parameter {error}.") from None


def first_statement(sql: str) -> tuple[str, str, bool]:
    """Its first word, its text, and whether another statement follows it."""
    tokens = dropwhile(_is_semicolon, SQLITE.tokens(sql))
    if (first := next(tokens, None)) is None:
        raise InvalidOperation("The statement is empty.")
    # Looking first spares scanning megabytes of values for a semicolon that is not there.
    end = next(filter(_is_semicolon, tokens), None) if ";" in sql else None
    has_more = end is not None and not all(map(_is_semicolon, tokens))
    return first.keyword.upper(), sql[first.start : end.start if end else None], has_more


def _is_semicolon(token: Token) -> bool:
    return token.text == ";"


def vet(
    db: apsw.Connection,
    verb: str,
    text: str,
    has_more: bool,
    statement: Statement,
    catalog: Catalog,
) -> Vetted:
    if has_more:
        raise InvalidOperation(SEVERAL_STATEMENTS)
    # Some PRAGMAs take effect when they are compiled, so this check comes first.
    if verb in _SESSION_CHANGES:
        raise InvalidOperation(f"{verb} is not allowed here. Send a statement that works on rows.")
    bindings = bindings_of(statement.parameters)
    with database_errors():
        reach = reach_of(db, text, bindings)
        bindings = as_stored(db, catalog, text, bindings)
    # A table that is read for no column is reported as the statement spelt it.
    spelt = catalog.spelt
    reach.reads = {
        (spelt.get(ascii_lower(name), name), via)
        for name, via in reach.reads
        if ascii_lower(name) in spelt or name.lower().startswith(("pragma_", "sqlite_", "dbstat"))
    }
    for name in {name for name, _ in reach.reads} | {name for _, name, _ in reach.writes}:
        lower = ascii_lower(name)
        internal = lower not in spelt and lower.startswith(("pragma_", "sqlite_db", "dbstat"))
        if name in markers.OWN_TABLES or (internal and lower not in _SCHEMA_READS):
            raise InvalidOperation(f"'{name}' is internal, and no statement may use it.")
    return Vetted(text, bindings, reach)
