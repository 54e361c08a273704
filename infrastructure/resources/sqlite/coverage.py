"""Finds the tables and views that need a function, a collation or a module which is not there."""

import re
from collections.abc import Iterator
from pathlib import Path

import apsw

from ....application.ports.resource import ResourceConfig
from ..sql.schema import quote
from .catalog import Catalog, read_catalog
from .connection import connect

_MISSING = re.compile(
    r"(?:no such|unknown) (function|collation|module|tokenizer)(?: sequence)?: (.+?)(?:\(\))?$"
)


def diagnose(path: Path, config: ResourceConfig) -> list[str]:
    """SQLite stops at the first that a statement lacks, so mending one can bring up another."""
    # Nothing is written, but a read-only connection would pass over CHECK constraints.
    with connect(path, config, lock=False) as db:
        catalog = read_catalog(db, None)
        return [
            f"The {'view' if kind == 'view' else 'table'} '{name}' needs {' and '.join(missing)}, "
            "which the ledger's SQLite lacks, so statements on it can fail. Set `sqlite_setup` or "
            f"`sqlite_extensions` under [resources.{config.name}] in the settings."
            for name, kind in catalog.kinds.items()
            if (missing := sorted(set(_missing(db, catalog, name))))
        ]


def _missing(db: apsw.Connection, catalog: Catalog, name: str) -> Iterator[str]:
    found = map(_MISSING.search, compile_errors(db, catalog, name))
    return (f"the {it[1]} '{it[2]}'" for it in found if it)


def compile_errors(db: apsw.Connection, catalog: Catalog, name: str) -> Iterator[str]:
    """Compiles each kind of statement, with its triggers, indexes, checks and defaults."""
    table = quote(name)
    probes = [f"SELECT DISTINCT * FROM {table}"]
    if name in catalog.tables or catalog.kinds[name] == "view":
        probes += [f"INSERT INTO {table} DEFAULT VALUES", f"DELETE FROM {table} WHERE random()"]
        probes += [f"UPDATE {table} SET {it} = {it}" for it in map(quote, _columns(db, name))]
    for probe in probes:
        try:
            db.execute(probe, explain=1, can_cache=False).close(force=True)
        except apsw.SQLError as error:
            if not str(error).endswith("because it is a view"):
                yield str(error)


def _columns(db: apsw.Connection, name: str) -> list[str]:
    try:
        return [it for (it,) in db.execute("SELECT name FROM pragma_table_info(?)", (name,))]
    except apsw.SQLError:  # A view that does not compile, as its first probe reports.
        return []
