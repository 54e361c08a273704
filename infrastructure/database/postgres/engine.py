"""The store's tables in a schema of their own, behind one write lock."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

from ....application.limits.shares import Shares, current_holder
from ....domain.errors import InvalidSettings, StoreUnavailable
from ..base import Database, in_batches
from ..writes import Parameters, Statement
from .address import REFUSALS, SCHEMA, Address, Connection
from .dialect import as_copy, definition, numbered
from .pool import Pool

CONNECTIONS = 9
"""And one more for rollbacks, and another for freezes and health checks."""
WAIT_SECONDS = 60
WORTH_A_COPY = 30

# Any login can take an advisory lock, an agent's dry run included. A table's lock needs a grant.
_BEGIN = "BEGIN; LOCK TABLE write_lock IN EXCLUSIVE MODE"
_OWN_TABLES = ("write_lock", "awakenings")
_BOOTSTRAP = """
CREATE TABLE write_lock ();
CREATE UNLOGGED TABLE awakenings (started TIMESTAMPTZ PRIMARY KEY, noticed TIMESTAMPTZ NOT NULL);
CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    RAISE integrity_constraint_violation USING MESSAGE = TG_TABLE_NAME || ' is append-only';
END $$;
"""
_TABLES = f"SELECT tablename FROM pg_tables WHERE schemaname = '{SCHEMA}'"


class _StorePool(Pool[Connection]):
    def __init__(self, address: Address) -> None:
        super().__init__()
        # No principal has a bound here: its refusal could come between a commit and its record.
        self._shares = Shares(CONNECTIONS, None, _busy, reserved=1)
        self._address = address

    def _connect(self) -> Connection:
        return self._address.connect()

    def _place(self) -> AbstractContextManager[None]:
        return self._shares.place(current_holder(), WAIT_SECONDS)


def _busy(_: int) -> StoreUnavailable:
    return StoreUnavailable("The ledger's database is busy. Try again.", retry_after=2)


class PostgresDatabase(Database):
    ENGINE = "postgres"
    REFUSALS = REFUSALS

    def __init__(self, address: Address) -> None:
        super().__init__()
        self._address = address
        self._pool, self._writing = _StorePool(address), threading.Lock()
        try:
            if not self.has_table("write_lock"):
                self._create_lock_table()
        except BaseException:
            self.close()
            raise

    def execute_many(self, sql: str, rows: Iterable[Parameters]) -> None:
        with self.transaction():
            # Making the next row may itself read the store, so rows are gathered before sending.
            for batch in in_batches(rows):
                db: Connection = self._connection()
                if len(batch) >= WORTH_A_COPY and (statement := as_copy(sql)):
                    with self._address.faults(), db.cursor().copy(statement) as copy:
                        for row in batch:
                            copy.write_row(row)
                else:
                    self._run(db, [(sql, row) for row in batch])

    def define(self, ddl: str) -> None:
        with self.transaction(), self._address.faults():
            self._connection().execute(definition(ddl))

    def has_table(self, name: str) -> bool:
        return bool(self.execute(f"{_TABLES} AND tablename = ?", (name,)))

    def tables(self) -> list[str]:
        return sorted(name for name in self.scalars(_TABLES) if name not in _OWN_TABLES)

    def after_bulk_load(self) -> None:
        self.define(f"ANALYZE {', '.join(self.tables())}")

    def close(self) -> None:
        self._pool.close()

    @contextmanager
    def _locked(self) -> Iterator[Connection]:
        # Threads queue here, so that waiting writers cannot use up the pool.
        with self._writing, self._pool.connection() as db:
            with self._address.faults():
                db.execute(_BEGIN, prepare=False)
            yield db

    def _run(self, connection: Connection, statements: Sequence[Statement]) -> list[Any]:
        # After a failed statement, COMMIT would roll back and report no error.
        if connection.pgconn.transaction_status != TransactionStatus.INTRANS:
            raise StoreUnavailable("The ledger's transaction broke off.", retry_after=2)
        return self._send(connection, statements)

    def _read(self, sql: str, parameters: Parameters) -> list[Any]:
        with self._pool.connection() as db:
            return self._send(db, [(sql, parameters)])

    def _send(self, db: Connection, statements: Sequence[Statement]) -> list[Any]:
        """All the statements go in one round trip."""
        with self._address.faults():
            cursor = db.cursor()
            with db.pipeline() if len(statements) > 1 else nullcontext():
                for sql, parameters in statements:
                    cursor.execute(numbered(sql), parameters, prepare=True)
            return [] if cursor.rownumber is None else cursor.fetchall()

    def _create_lock_table(self) -> None:
        """Migrations need the lock table, so it is created first, under an advisory lock."""
        with self._address.connect() as db, self._address.faults():
            if (encoding := db.info.parameter_status("server_encoding")) != "UTF8":
                raise InvalidSettings(
                    f"The store's database has the encoding {encoding}, which cannot hold all "
                    "text. Make one with CREATE DATABASE … ENCODING 'UTF8' TEMPLATE template0."
                )
            # Held by the session, so that the transaction starts after the winner's has ended.
            db.execute("SELECT pg_advisory_lock(hashtext($1), 0)", (SCHEMA,))
            with db.transaction():
                if db.execute(f"{_TABLES} AND tablename = 'write_lock'").fetchone():
                    return
                # A schema that a DBA has made needs no right to create one.
                if not db.execute(f"SELECT FROM pg_namespace WHERE nspname = '{SCHEMA}'").rowcount:
                    self._create_schema(db)
                db.execute(_BOOTSTRAP)

    def _create_schema(self, db: Connection) -> None:
        try:
            db.execute(f"CREATE SCHEMA {SCHEMA}; REVOKE ALL ON SCHEMA {SCHEMA} FROM PUBLIC")
        except psycopg.errors.InsufficientPrivilege:
            raise InvalidSettings(
                "The store's login may not create a schema. Have the database's owner run: "
                f'CREATE SCHEMA {SCHEMA} AUTHORIZATION "{db.info.user}"'
            ) from None
