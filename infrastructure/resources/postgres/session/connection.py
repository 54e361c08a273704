"""A connection, with quicker ways to send the ledger's own statements."""

import json
import math
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any

import psycopg
from psycopg.errors import error_from_result
from psycopg.pq import DiagnosticField, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult

from ....database.postgres.pool import is_readable

# What a rollback leaves behind. DISCARD ALL would also throw away the triggers' plans.
_RESET = (
    "RESET ROLE; RESET ALL; CLOSE ALL; UNLISTEN *; DISCARD SEQUENCES; "
    "SELECT pg_catalog.pg_advisory_unlock_all()"
)
_MOST_PREPARED = 100


class Connection(psycopg.Connection[tuple[Any, ...]]):
    """`run` and `ask` are for the ledger's own short statements.

    They make one call into libpq. A cursor makes half a dozen, and each lets another thread take
    the interpreter, which under load costs more than the statement does.
    """

    is_reset = True
    may_prepare = True
    """Not on the agents' login, where a statement could put its own in a prepared one's place."""
    waits_for_rows_until = math.inf
    """By `time.monotonic`. After that, undo asks for its row locks with NOWAIT."""
    written: Collection[int] | None = None
    """The only tables, besides the markers, whose writes the session can still be counting."""

    def run(self, sql: str, *parameters: str, prepare: bool = False) -> PGresult:
        """Without parameters it can be several statements, and the result is the last one's."""
        encoding = self.info.encoding
        command, values = sql.encode(encoding), [it.encode(encoding) for it in parameters]
        if prepare and self.may_prepare and (name := self._name_of(command)):
            return self._checked(self.pgconn.exec_prepared(name, values))
        if values:
            return self._checked(self.pgconn.exec_params(command, values))
        return self._checked(self.pgconn.exec_(command))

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

    def reset(self, *, commit: bool = False) -> None:
        """End any transaction, and clear whatever else a statement can leave in the session."""
        is_idle = self.pgconn.transaction_status == TransactionStatus.IDLE
        sql = _RESET if is_idle else f"{'COMMIT' if commit else 'ROLLBACK'}; {_RESET}"
        if len(self._prepared_names) == _MOST_PREPARED:
            self._prepared_names.clear()
        self.run(sql if self._prepared_names else f"{sql}; DEALLOCATE ALL")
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
