"""A bounded set of connections that outlives a restart of the database.

psycopg's own pool connects in the background. While the database is down its callers wait out a
timeout and never learn the cause, and afterwards it backs off. Here a call fails at once, with
the cause, and the first call after the restart works.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

from ..writes import Statement
from .address import Address
from .wire import Wire


class Pool:
    def __init__(self, address: Address, size: int) -> None:
        self._address = address
        self._idle: list[Wire] = []
        self._places = SimpleQueue[None]()
        for _ in range(size):
            self._places.put(None)

    @contextmanager
    def lend(self, first: Sequence[Statement]) -> Iterator[tuple[Wire, list[Any]]]:
        """A connection on which `first` have run, and the last one's rows. They may be repeated.

        What is not committed by the end is rolled back.
        """
        self._places.get()
        try:
            db, rows = self._start(first)
            try:
                yield db, rows
            finally:
                self._take_back(db)
        finally:
            self._places.put(None)

    def close(self) -> None:
        while db := self._next_idle():
            db.close()

    def _start(self, first: Sequence[Statement]) -> tuple[Wire, list[Any]]:
        while True:
            used = self._next_idle()
            db = used or Wire(self._address.connect())
            try:
                return db, db.send(first) if first else []
            except BaseException as error:
                died_idle = used and db.status == TransactionStatus.UNKNOWN
                self._take_back(db)
                if not (died_idle and isinstance(error, psycopg.Error)):
                    with self._address.faults():
                        raise
            self.close()  # So have the others.

    def _next_idle(self) -> Wire | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _take_back(self, db: Wire) -> None:
        if db.status != TransactionStatus.IDLE:
            with suppress(psycopg.Error):
                db.connection.rollback()
        if db.status == TransactionStatus.IDLE:
            self._idle.append(db)
        else:
            db.close()
