"""The default engine: one SQLite file in the ledger's home."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import apsw

from ...application.services import patiently
from ...domain.errors import StoreUnavailable
from .database import Database, OutOfRoom
from .writes import Parameters, Statement

LOCK_WAIT_SECONDS = 60


class SqliteDatabase(Database):
    REFUSALS = (apsw.SQLError, apsw.ConstraintError, apsw.BindingsError, apsw.MisuseError)

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._idle: list[apsw.Connection] = []
        # A connection loses its cache of pages whenever another one writes, so one does it all.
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
        return sorted(name for (name,) in self.execute(own))

    def columns(self, table: str) -> list[str]:
        return [name for (name,) in self.execute("SELECT name FROM pragma_table_info(?)", (table,))]

    def definition(self, table: str) -> str:
        """The statements that made it and its indexes, as they were written."""
        made = "SELECT sql FROM sqlite_schema WHERE tbl_name = ? AND type IN ('table', 'index')"
        return "".join(f"{sql};" for (sql,) in self.execute(made, (table,)) if sql)

    def stream(self, sql: str) -> Iterator[Any]:
        """Rows one at a time, inside this thread's transaction."""
        yield from self._connection().execute(sql)

    def make_append_only(self, table: str, *keys: str) -> None:
        # REPLACE deletes a row without firing the trigger on deletes.
        taken = " OR ".join(
            f"EXISTS (SELECT 1 FROM {table} WHERE ({key}) = (new.{key.replace(', ', ', new.')}))"
            for key in keys
        )
        for change, when in (("UPDATE", "1"), ("DELETE", "1"), ("INSERT", taken)):
            self.define(
                f"CREATE TRIGGER {table}_guard_{change.lower()} BEFORE {change} ON {table} "
                f"WHEN {when} BEGIN SELECT RAISE(ABORT, '{table} is append-only'); END"
            )

    def after_bulk_load(self) -> None:
        """SQLite picks its indexes well here without statistics."""

    def drop_traces(self) -> None:
        self.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        for idle in (self._idle, self._writer):
            while idle:
                idle.pop().close()

    @contextmanager
    def _locked(self, opening: str | None) -> Iterator[tuple[apsw.Connection, list[Any]]]:
        with self._writing, self._borrowed(self._writer) as db:
            try:
                yield db, list(db.execute(f"BEGIN IMMEDIATE; {opening or ''}"))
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

    def _commit(self, connection: apsw.Connection, statements: Sequence[Statement]) -> None:
        self._run(connection, [*statements, ("COMMIT", ())])

    def _read(self, sql: str, parameters: Parameters) -> list[Any]:
        with self._borrowed(self._idle) as db:
            return list(db.execute(sql, parameters))

    def _fault(self, error: apsw.Error) -> Exception:
        """A wrong statement stays a bug."""
        if isinstance(error, self.REFUSALS):
            return error
        kind = (
            OutOfRoom if isinstance(error, apsw.FullError | apsw.TooBigError) else StoreUnavailable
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
        db.set_busy_timeout(LOCK_WAIT_SECONDS * 1000)
        # Processes that start together race to switch to WAL, and SQLite does not wait for that.
        for _ in patiently(LOCK_WAIT_SECONDS):
            try:
                db.pragma("journal_mode", "wal")
                break
            except apsw.BusyError:
                continue
        db.execute("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON")
        if writer:  # Each commit rewrites the same few pages, which a checkpoint copies once.
            db.execute("PRAGMA cache_size = -16000; PRAGMA wal_autocheckpoint = 4000").fetchall()
        return db
