"""The default engine: one SQLite file in the ledger's home."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import apsw

from ...application.common.retries import poll_with_backoff
from ...domain.errors import StoreUnavailable
from .base import Database, StoreFull
from .writes import Parameters, Statement

LOCK_WAIT_SECONDS = 60
_PAUSE_SECONDS = 0.002


class SqliteDatabase(Database):
    ENGINE = "sqlite"
    REFUSALS = (apsw.SQLError, apsw.ConstraintError, apsw.BindingsError, apsw.MisuseError)

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._idle: list[apsw.Connection] = []
        # A write empties other connections' page caches, so one connection does all the writing.
        self._writer: list[apsw.Connection] = []
        self._writing = threading.Lock()
        try:
            if not path.exists():  # Closing a file that is open would drop this process's locks.
                path.touch(mode=0o600)
        except OSError as error:
            raise StoreUnavailable(
                f"The ledger {path} cannot be made: {error.strerror}."
            ) from error

    def execute_many(self, sql: str, rows: Iterable[Parameters]) -> None:
        with self.transaction():
            try:
                self._connection().executemany(sql, rows)
            except apsw.Error as error:
                raise self._fault(error) from None

    def define(self, ddl: str) -> None:
        with self.transaction():
            self.execute(ddl)

    def has_table(self, name: str) -> bool:
        return bool(self.execute("SELECT 1 FROM sqlite_schema WHERE name = ?", (name,)))

    def tables(self) -> list[str]:
        own = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
        return sorted(self.scalars(own))

    def columns(self, table: str) -> list[str]:
        return self.scalars("SELECT name FROM pragma_table_info(?)", table)

    def definition(self, table: str) -> str:
        return definition_of(self.execute, table)

    def stream(self, sql: str) -> Iterator[Any]:
        """Rows one at a time, inside this thread's transaction."""
        yield from self._connection().execute(sql)

    def after_bulk_load(self) -> None:
        """SQLite picks its indexes well here without statistics."""

    def truncate_engine_log(self) -> None:
        self.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        for idle in (self._idle, self._writer):
            while idle:
                idle.pop().close()

    @contextmanager
    def _locked(self) -> Iterator[apsw.Connection]:
        with self._writing, self._borrowed(self._writer) as db:
            try:
                db.execute("BEGIN IMMEDIATE")
                yield db
            finally:
                if db.in_transaction:
                    db.execute("ROLLBACK")

    def _run(self, connection: apsw.Connection, statements: Sequence[Statement]) -> list[Any]:
        # SQLite ends a transaction by itself on some faults, and would then commit each statement.
        if not connection.in_transaction:
            raise StoreUnavailable("The ledger's transaction broke off.", retry_after=2)
        cursor = connection.cursor()
        try:
            for sql, parameters in statements:
                cursor.execute(sql, parameters)
            return list(cursor)
        except apsw.Error as error:
            raise self._fault(error) from None

    def _read(self, sql: str, parameters: Parameters) -> list[Any]:
        with self._borrowed(self._idle) as db:
            return list(db.execute(sql, parameters))

    def _fault(self, error: apsw.Error) -> Exception:
        """An error in one of our statements is a bug, and is not reported as an outage."""
        if isinstance(error, self.REFUSALS):
            return error
        kind = (
            StoreFull if isinstance(error, apsw.FullError | apsw.TooBigError) else StoreUnavailable
        )
        return kind(f"The ledger {self._path} cannot be used: {error}.", retry_after=5)

    @contextmanager
    def _borrowed(self, idle: list[apsw.Connection]) -> Iterator[apsw.Connection]:
        try:
            try:
                db = idle.pop()
            except IndexError:
                db = self._connect(writer=idle is self._writer)
            try:
                yield db
            finally:
                idle.append(db)
        except apsw.Error as error:
            raise self._fault(error) from None

    def _connect(self, *, writer: bool) -> apsw.Connection:
        db = apsw.Connection(
            str(self._path), flags=apsw.SQLITE_OPEN_READWRITE, statementcachesize=400
        )
        wait_for_locks(db, LOCK_WAIT_SECONDS)
        # Processes that start together race to switch to WAL, and SQLite does not wait for that.
        for _ in poll_with_backoff(LOCK_WAIT_SECONDS):
            try:
                db.pragma("journal_mode", "wal")
                break
            except apsw.BusyError:
                continue
        db.execute("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON")
        if writer:  # Each commit rewrites the same few pages, which a checkpoint copies once.
            db.execute("PRAGMA cache_size = -16000; PRAGMA wal_autocheckpoint = 4000").fetchall()
        return db


def wait_for_locks(db: apsw.Connection, seconds: float) -> None:
    """SQLite's own pauses grow to 100 ms, so a busy process could keep another out for seconds."""
    began = 0.0

    def try_again(tries: int) -> bool:
        nonlocal began
        began = began if tries else time.monotonic()
        time.sleep(_PAUSE_SECONDS)
        # The pauses are counted too, for a clock that stands still.
        return max(tries * _PAUSE_SECONDS, time.monotonic() - began) < seconds

    db.set_busy_handler(try_again)


def definition_of(execute: Callable[[str, Parameters], Iterable[Any]], table: str) -> str:
    """The statements that make a table and its indexes."""
    made = "SELECT sql FROM sqlite_schema WHERE tbl_name = ? AND type IN ('table', 'index')"
    return "".join(f"{sql};" for (sql,) in execute(made, (table,)) if sql)
