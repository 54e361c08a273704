"""A connection that sends any number of prepared statements in one round trip.

A commit is a handful of small statements. Through cursors, each costs more in Python than the
server spends on it, so these go through libpq's pipeline.
"""

import selectors
from collections.abc import Sequence
from itertools import count
from typing import Any

import psycopg
from psycopg import errors, pq
from psycopg.adapt import Transformer

from ....domain.errors import InvalidRequest
from ..writes import Statement
from .dialect import numbered

MOST_PREPARED = 500

_FAILED, _ROWS = pq.ExecStatus.FATAL_ERROR.value, pq.ExecStatus.TUPLES_OK.value
_SYNCED = pq.ExecStatus.PIPELINE_SYNC.value
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class Wire:
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.connection, self._pq = connection, connection.pgconn
        connection.prepare_threshold = None  # Or psycopg would deallocate these with its own.
        self._loader = Transformer(connection)
        self._prepared: dict[str, bytes] = {}
        self._numbers = count()
        self._selector = _Selector()
        self._selector.register(self._pq.socket, selectors.EVENT_READ)

    def send(self, statements: Sequence[Statement]) -> list[Any]:
        """The last one's rows. After one that fails, the rest are not run."""
        encoded = [(sql, _encoded(values), _formats(values)) for sql, values in statements]
        wire, new = self._pq, dict[str, bytes]()
        try:
            wire.enter_pipeline_mode()
            if len(self._prepared) > MOST_PREPARED:
                self._prepared.clear()
                wire.send_query_params(b"DEALLOCATE ALL", None)
            for sql, values, formats in encoded:
                if (name := self._prepared.get(sql) or new.get(sql)) is None:
                    name = new[sql] = b"s%d" % next(self._numbers)
                    wire.send_prepare(name, numbered(sql).encode())
                wire.send_query_prepared(name, values, formats)
            wire.pipeline_sync()
            results = self._results()
            wire.exit_pipeline_mode()
        except BaseException:
            self.close()
            raise
        for result in results:
            if result.status == _FAILED:
                raise errors.error_from_result(result)
        self._prepared |= new
        if (last := results[-1]).status != _ROWS:
            return []
        self._loader.set_pgresult(last)
        return self._loader.load_rows(0, last.ntuples, tuple)

    @property
    def status(self) -> int:
        return self._pq.transaction_status

    def close(self) -> None:
        self.connection.close()

    def _results(self) -> list[pq.abc.PGresult]:
        wire, results = self._pq, list[pq.abc.PGresult]()
        while wire.flush():  # The server may stop reading until its own output is read.
            self._selector.modify(wire.socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
            self._selector.select()
            self._selector.modify(wire.socket, selectors.EVENT_READ)
            wire.consume_input()
        while True:
            while wire.is_busy():
                self._selector.select()
                wire.consume_input()
            if (result := wire.get_result()) is None:
                if wire.status != pq.ConnStatus.OK:
                    raise psycopg.OperationalError(wire.get_error_message())
            elif result.status == _SYNCED:
                return results
            else:
                results.append(result)


def _encoded(values: Sequence[Any]) -> list[bytes | None]:
    """The server knows each parameter's type from its place. Only bytes go as they are."""
    return [
        value.encode()
        if (kind := type(value)) is str and "\0" not in value
        else b"%d" % value
        if kind is int
        else value
        if value is None or kind is bytes
        else _unusual(value)
        for value in values
    ]


def _unusual(value: object) -> bytes:
    if isinstance(value, str) and "\0" in value:
        raise InvalidRequest("A name or an ID contains a NUL character. Remove it.")
    if isinstance(value, int):
        return b"%d" % value
    if isinstance(value, float | str):
        return str(value).encode()
    raise TypeError(f"The store cannot hold a {type(value).__name__}.")


def _formats(values: Sequence[Any]) -> list[int] | None:
    kinds = [*map(type, values)]
    return [kind is bytes for kind in kinds] if bytes in kinds else None
