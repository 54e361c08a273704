"""Moves a ledger from SQLite to PostgreSQL: every table, in one transaction."""

from collections.abc import Iterator
from dataclasses import dataclass

from ...application.audit.ports import Progress
from ...domain.errors import InvalidRequest, InvalidState
from ..database.base import Database, Parameters, marks
from ..database.postgres.address import Address
from ..database.postgres.engine import PostgresDatabase
from ..database.schema import APPEND_ONLY, SET_META, migrate
from ..database.sqlite import SqliteDatabase
from ..eventstore.head import MOVED_TO, read_head
from .store import SqlStore


@dataclass(frozen=True)
class Copied:
    to: str
    """The target, without its login."""
    rows: dict[str, int]


def copy_store(store: SqlStore, url: str, on_progress: Progress, *, retire: bool) -> Copied:
    """With `retire` the source takes no more events, so that no action can run from both."""
    source, address = store.db, Address(url)
    if not isinstance(source, SqliteDatabase):
        raise InvalidRequest(
            "This ledger is already on PostgreSQL. To copy the one in the home, unset "
            "SAFETY_LEDGER_STORE. To move between PostgreSQL servers, use pg_dump."
        )
    target = PostgresDatabase(address)
    try:
        migrate(target)
        with source.transaction():
            _require_at_rest(source)
            with target.transaction():
                if not (held := read_head(target)).position:
                    rows = {it: _copy(source, target, it, on_progress) for it in source.tables()}
                    reopen(target)
                    target.after_bulk_load()
                elif held.hash == read_head(source).hash:  # A kill came before the retirement.
                    rows = {it: _count(target, it) for it in target.tables()}
                else:
                    raise InvalidState(f"{address} already holds a ledger. Use an empty database.")
            if retire:
                source.execute(SET_META, (MOVED_TO, str(address)))
    finally:
        target.close()
    return Copied(str(address), rows)


def reopen(db: Database) -> None:
    """Let a ledger that was retired take events again."""
    with db.transaction():
        db.execute("DELETE FROM meta WHERE name = ?", (MOVED_TO,))


def _require_at_rest(source: Database) -> None:
    busy = source.execute(
        "SELECT id FROM actions WHERE status IN ('executing', 'compensating') "
        "UNION ALL SELECT id FROM runs WHERE status = 'rolling_back' LIMIT 1"
    )
    if busy:
        raise InvalidState(
            f"'{busy[0][0]}' is being executed or rolled back. Let it finish, stop the servers, "
            "and copy again.",
            retry_after=5,
        )


def _copy(source: SqliteDatabase, target: Database, table: str, on_progress: Progress) -> int:
    if not target.has_table(table):
        target.define(source.definition(table))
    elif table not in APPEND_ONLY:
        target.execute(f"DELETE FROM {table}")
    columns = source.columns(table)
    total, names = _count(source, table), ", ".join(f'"{name.lower()}"' for name in columns)

    def rows() -> Iterator[Parameters]:
        for done, row in enumerate(source.stream(f"SELECT {names} FROM {table}")):
            if done % 5_000 == 0:
                on_progress(table, done, total)
            yield row

    target.execute_many(f"INSERT INTO {table} ({names}) VALUES ({marks(columns)})", rows())
    if _count(target, table) != total:
        raise InvalidState(f"The target's table {table} is not empty. Use an empty database.")
    return total


def _count(db: Database, table: str) -> int:
    return int(db.scalars(f"SELECT count(*) FROM {table}")[0])
