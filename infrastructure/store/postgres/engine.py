"""The store's tables in a schema of their own, behind one write lock."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

from ....domain.errors import InvalidSettings, StoreUnavailable
from ..database import Database, WrongGuess, in_batches
from ..writes import Parameters, Statement, Writes
from .address import REFUSALS, SCHEMA, Address, Connection
from .dialect import as_copy, definition
from .pool import Pool
from .wire import Wire

READERS = 8
WORTH_A_COPY = 30

# Any login can take an advisory lock, an agent's dry run included. A table's lock needs a grant.
_BEGIN = [("BEGIN", ()), ("LOCK TABLE write_lock IN EXCLUSIVE MODE", ())]
# It does not wait, since its guards have already read the clock.
_GUESS = [("BEGIN", ()), ("LOCK TABLE write_lock IN EXCLUSIVE MODE NOWAIT", ())]
_GUESSED_WRONG = (psycopg.errors.DivisionByZero, psycopg.errors.LockNotAvailable)
_OWN_TABLES = ("write_lock", "awakenings")
_GROUNDWORK = """
CREATE TABLE write_lock ();
CREATE UNLOGGED TABLE awakenings (started TIMESTAMPTZ PRIMARY KEY, noticed TIMESTAMPTZ NOT NULL);
CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    RAISE integrity_constraint_violation USING MESSAGE = TG_TABLE_NAME || ' is append-only';
END $$;
"""
_TABLES = f"SELECT tablename FROM pg_tables WHERE schemaname = '{SCHEMA}'"


class PostgresDatabase(Database):
    REFUSALS = REFUSALS

    def __init__(self, address: Address) -> None:
        super().__init__()
        self._address = address
        self._readers, self._writer = Pool(address, READERS), Pool(address, 1)
        try:
            if not self.has_table("write_lock"):
                self._lay_groundwork()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def guessing(self, check: Statement) -> Iterator[None]:
        with self._writer.lend(()) as (wire, _), self._ending(wire, Writes([*_GUESS, check])):
            yield

    def execute_many(self, sql: str, rows: Iterable[Parameters]) -> None:
        with self.transaction():
            # Making the next row may itself read the store, so rows are gathered before sending.
            for batch in in_batches(rows):
                wire: Wire = self._connection()
                if len(batch) >= WORTH_A_COPY and (statement := as_copy(sql)):
                    with self._address.faults(), wire.connection.cursor().copy(statement) as copy:
                        for row in batch:
                            copy.write_row(row)
                else:
                    self._run(wire, [(sql, row) for row in batch])

    def define(self, ddl: str) -> None:
        with self.transaction(), self._address.faults():
            self._connection().connection.execute(definition(ddl))

    def make_append_only(self, table: str, *keys: str) -> None:
        self.define(
            f"CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table} "
            "FOR EACH STATEMENT EXECUTE FUNCTION refuse_change()"
        )

    def has_table(self, name: str) -> bool:
        return bool(self.execute(f"{_TABLES} AND tablename = ?", (name,)))

    def tables(self) -> list[str]:
        return sorted(name for (name,) in self.execute(_TABLES) if name not in _OWN_TABLES)

    def after_bulk_load(self) -> None:
        self.define(f"ANALYZE {', '.join(self.tables())}")

    def close(self) -> None:
        self._readers.close()
        self._writer.close()

    @contextmanager
    def _locked(self, opening: str | None) -> Iterator[tuple[Wire, list[Any]]]:
        begin = [*_BEGIN, (opening, ())] if opening else _BEGIN
        with self._writer.lend(begin) as lent:
            yield lent

    def _run(self, connection: Wire, statements: Sequence[Statement]) -> list[Any]:
        guessing = statements[0] is _GUESS[0]
        # After a failed statement, COMMIT would roll back and report no error.
        if connection.status != TransactionStatus.INTRANS and not guessing:
            raise StoreUnavailable("The ledger's transaction broke off.", retry_after=2)
        try:
            return connection.send(statements)
        except psycopg.Error as error:
            if guessing and isinstance(error, _GUESSED_WRONG):
                raise WrongGuess from None
            with self._address.faults():
                raise

    def _commit(self, connection: Wire, statements: Sequence[Statement]) -> None:
        self._run(connection, [*statements, ("COMMIT", ())])

    def _read(self, sql: str, parameters: Parameters) -> list[Any]:
        with self._readers.lend([(sql, parameters)]) as (_, rows):
            return rows

    def _lay_groundwork(self) -> None:
        """Servers that start together take turns, since there is no table to lock yet."""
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
                db.execute(_GROUNDWORK)

    def _create_schema(self, db: Connection) -> None:
        try:
            db.execute(f"CREATE SCHEMA {SCHEMA}; REVOKE ALL ON SCHEMA {SCHEMA} FROM PUBLIC")
        except psycopg.errors.InsufficientPrivilege:
            raise InvalidSettings(
                "The store's login may not create a schema. Have the database's owner run: "
                f'CREATE SCHEMA {SCHEMA} AUTHORIZATION "{db.info.user}"'
            ) from None
