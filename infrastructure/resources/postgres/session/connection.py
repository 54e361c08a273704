"""A connection, with quicker ways to send the ledger's own statements."""

import json
import math
import select
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import psycopg
from psycopg.errors import error_from_result
from psycopg.pq import DiagnosticField, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult

from ....database.postgres.pool import is_readable

_UNLOCK = "SELECT pg_catalog.pg_advisory_unlock_all()"
# What a rollback leaves behind. DISCARD ALL would also throw away the triggers' plans.
_RESET = f"RESET ROLE; RESET ALL; CLOSE ALL; UNLISTEN *; DISCARD SEQUENCES; {_UNLOCK}"
_MOST_PREPARED = 100


class Connection(psycopg.Connection[tuple[Any, ...]]):
    """`run` and `ask` are for the ledger's own short statements.

    They make one call into libpq. A cursor makes half a dozen, and each lets another thread take
    the interpreter, which under load costs more than the statement does.
    """

    is_reset = True
    is_agents = False
    """Nothing is prepared on their login, where a statement could put its own in its place."""
    is_pooled = False
    """Behind a pooler, each transaction may get another session, which others use in between."""
    patience = 0.0
    """How many seconds a pooler has to find a session for a new transaction."""
    waits_for_rows_until = math.inf
    """By `time.monotonic`. After that, undo asks for its row locks with NOWAIT."""
    written: Collection[int] | None = None
    """The only tables, besides the markers, whose writes the session can still be counting."""

    def run(self, sql: str, *parameters: str, prepare: bool = False) -> PGresult:
        """Without parameters it can be several statements, and the result is the last one's."""
        encoding = self.info.encoding
        command, values = sql.encode(encoding), [it.encode(encoding) for it in parameters]
        if self.is_pooled and self._is_idle and not values:
            return self._checked(self._queued(command))
        may_prepare = prepare and not (self.is_agents or self.is_pooled)
        if may_prepare and (name := self._name_of(command)):
            return self._checked(self.pgconn.exec_prepared(name, values))
        if values:
            with self._holding_a_session():
                return self._checked(self.pgconn.exec_params(command, values))
        return self._checked(self.pgconn.exec_(command))

    def execute(self, *arguments: Any, **options: Any) -> psycopg.Cursor[tuple[Any, ...]]:
        with self._holding_a_session():
            return super().execute(*arguments, **options)

    def rows(self, sql: str, *parameters: str, prepare: bool = False) -> list[list[Any]]:
        """Each cell as text, or None."""
        result = self.run(sql, *parameters, prepare=prepare)
        cell, columns = result.get_value, range(result.nfields)
        return [
            [None if (it := cell(row, column)) is None else it.decode() for column in columns]
            for row in range(result.ntuples)
        ]

    def ask(self, *expressions: str, after: str = "") -> list[Any]:
        """Their values as JSON has them, in the same round trip as the statements `after`."""
        sql = f"{after}; SELECT pg_catalog.json_build_array({', '.join(expressions)})"
        values: list[Any] = json.loads((self.run(sql).get_value(0, 0) or b"").decode())
        return values

    def detect_pooler(self, patience: float) -> None:
        """A pooler greets its client with a process ID that it has made up."""
        self.is_pooled, self.patience = True, patience
        self.is_pooled = self.ask("pg_catalog.pg_backend_pid()") != [self.info.backend_pid]

    def reset(self, *, commit: bool = False) -> None:
        """End any transaction, and clear whatever else a statement can leave in the session."""
        ending = "" if self._is_idle else "COMMIT; " if commit else "ROLLBACK; "
        if len(self._prepared_names) == _MOST_PREPARED:
            self._prepared_names.clear()
        if not self.is_pooled:
            self.run(f"{ending}{_RESET}{'' if self._prepared_names else '; DEALLOCATE ALL'}")
        elif ending and self.is_agents:
            # The session is lost with this round trip, even if the commit fails. A pooler takes
            # the encoding that is left for its client's choice.
            first = f"{_UNLOCK}; " if commit else ""
            self.run(f"{first}{ending}{_RESET}; DEALLOCATE ALL; SET client_encoding = UTF8")
        elif ending:  # The owner's sessions may be the application's too, so they are left alone.
            self.run(ending)
        self.is_reset = True

    def copied(self, query: str) -> Iterator[bytes]:
        """The query's rows as lines of COPY's text. They must be read to the end."""
        pgconn = self.pgconn
        self.run(f"COPY ({query}) TO STDOUT")
        while (line := pgconn.get_copy_data(1))[0] >= 0:
            if line[0]:
                yield bytes(line[1])
            else:
                is_readable(self, wait=True)
                pgconn.consume_input()
        for result in list(iter(pgconn.get_result, None)):
            self._checked(result)

    @property
    def _is_idle(self) -> bool:
        return self.pgconn.transaction_status == TransactionStatus.IDLE

    @contextmanager
    def _holding_a_session(self) -> Iterator[None]:
        """A lone statement would wait in a pooler's queue for longer than `patience`."""
        if not (self.is_pooled and self._is_idle):
            yield
            return
        self.run("BEGIN")
        try:
            yield
        finally:
            if not self.closed:
                self.run("COMMIT")  # After an error, that rolls back.

    def _queued(self, command: bytes) -> PGresult:
        """No limit of the server's covers the pooler's queue, and we may hold locks meanwhile."""
        pgconn = self.pgconn
        pgconn.send_query(command)
        poll = select.poll()
        poll.register(self.fileno(), select.POLLOUT)
        while pgconn.flush() and poll.poll(self.patience * 1000):
            pass
        poll.modify(self.fileno(), select.POLLIN)
        if not poll.poll(self.patience * 1000):
            self.close()
            raise psycopg.OperationalError(
                f"its pooler had no connection free for {self.patience:g} seconds"
            )
        results = list(iter(pgconn.get_result, None))
        return next((it for it in results if it.status == ExecStatus.FATAL_ERROR), results[-1])

    @cached_property
    def _prepared_names(self) -> dict[bytes, bytes]:
        return {}

    def _name_of(self, command: bytes) -> bytes | None:
        names = self._prepared_names
        if command not in names and len(names) < _MOST_PREPARED:
            name = b"safety_ledger_%d" % len(names)
            self._checked(self.pgconn.prepare(name, command))
            names[command] = name
        return names.get(command)

    def _checked(self, result: PGresult) -> PGresult:
        if result.status != ExecStatus.FATAL_ERROR:
            return result
        if result.error_field(DiagnosticField.SQLSTATE):
            raise error_from_result(result)
        raise psycopg.OperationalError(result.error_message.decode(errors="replace"))
