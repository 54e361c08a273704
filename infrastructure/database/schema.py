"""Brings the store's tables up to this release's format, in one transaction."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import apsw

from ...domain.errors import StoreUnavailable
from ..migrations import sql_migrations
from .base import Database
from .sqlite import definition_of

FOLDER = Path(__file__).with_name("migrations")
FORMAT = "format_version"
"""The row of `meta` that holds the number of the last migration."""
APPEND_ONLY = ("events", "checkpoints")
SET_META = "INSERT INTO meta VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value"


def migrate(db: Database) -> int:
    """Returns the format that the store now has."""
    migrations = sql_migrations(FOLDER, db.ENGINE)
    if _version(db) != migrations.latest:
        with db.transaction():
            # Read again under the lock, since another process may have migrated it meanwhile.
            for version, sql in migrations.after(_version(db), "This ledger", StoreUnavailable):
                db.define(sql)
                db.execute(SET_META, (FORMAT, str(version)))
    return migrations.latest


def table_definitions(tables: Iterable[str]) -> dict[str, str]:
    """The statements that make each table and its indexes, as all the migrations leave them."""
    with closing(apsw.Connection(":memory:")) as scratch:
        scratch.execute("\n".join(sql_migrations(FOLDER, "sqlite").steps)).fetchall()
        return {it: definition_of(scratch.execute, it) for it in tables}


def _version(db: Database) -> int:
    if not db.has_table("meta"):
        return 0
    [(version,)] = db.execute("SELECT value FROM meta WHERE name = ?", (FORMAT,))
    if not version.isdecimal():
        raise StoreUnavailable(f"This ledger has format {version}, which this release cannot read.")
    return int(version)
