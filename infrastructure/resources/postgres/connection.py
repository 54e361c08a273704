"""A connection, with quicker ways to send the ledger's own statements."""

import json
import select
from collections.abc import Collection, Iterator
from typing import Any

import psycopg
from psycopg.errors import error_from_result
from psycopg.pq import DiagnosticField, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult

# What a rollback leaves behind. DISCARD ALL would also throw away the triggers' plans.
_RESET = (
    "RESET ROLE; RESET ALL; CLOSE ALL; DEALLOCATE ALL; UNLISTEN *; DISCARD SEQUENCES; "
    "SELECT pg_catalog.pg_advisory_unlock_all()"
)


class Connection(psycopg.Connection[tuple[Any, ...]]):
    """`run` and `ask` are for the ledger's own short statements.

    They make one call into libpq. A cursor makes half a dozen, and each lets another thread take
    the interpreter, which under load costs more than the statement does.
    """

    is_reset = True
    written: Collection[int] | None = None
    """The only tables, besides the markers, whose writes the session can still be counting."""

    def run(self, sql: str, *parameters: str | None) -> PGresult:
        """Without parameters it can be several statements, and the result is the last one's."""
        encoding = self.info.encoding
        if parameters:
            values = [None if it is None else it.encode(encoding) for it in parameters]
            result = self.pgconn.exec_params(sql.encode(encoding), values)
        else:
            result = self.pgconn.exec_(sql.encode(encoding))
        return self._checked(result)

    def rows(self, sql: str, *parameters: str) -> list[list[Any]]:
        """Each cell as text, or None."""
        result = self.run(sql, *parameters)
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

    def reset(self) -> None:
        """Roll back, and clear whatever else a statement can leave in the session."""
        is_idle = self.pgconn.transaction_status == TransactionStatus.IDLE
        self.run(_RESET if is_idle else f"ROLLBACK; {_RESET}")
        self.is_reset = True

    def copied(self, query: str) -> Iterator[bytes]:
        """The query's rows as lines of COPY's text. They must be read to the end."""
        pgconn = self.pgconn
        self.run(f"COPY ({query}) TO STDOUT")
        while (line := pgconn.get_copy_data(1))[0] >= 0:
            if line[0]:
                yield bytes(line[1])
            else:
                self.has_news(wait=True)
                pgconn.consume_input()
        for result in list(iter(pgconn.get_result, None)):
            self._checked(result)

    def has_news(self, *, wait: bool = False) -> bool:
        """Whether the server has sent anything, as it does when it ends a session."""
        poll = select.poll()
        poll.register(self.fileno(), select.POLLIN)
        return bool(poll.poll(None if wait else 0))

    def _checked(self, result: PGresult) -> PGresult:
        if result.status != ExecStatus.FATAL_ERROR:
            return result
        if result.error_field(DiagnosticField.SQLSTATE):
            raise error_from_result(result)
        raise psycopg.OperationalError(result.error_message.decode(errors="replace"))
