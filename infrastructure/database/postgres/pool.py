"""A bounded pool of PostgreSQL connections, for the store and for guarded databases.

psycopg's own pool connects in the background, so an outage or a wrong password shows only as a
timeout, and after a restart it backs off. Here the caller connects: it learns the cause at once,
and the first call after a restart works.
"""

import select
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, Generic, TypeVar

import psycopg
from psycopg.pq import TransactionStatus

C = TypeVar("C", bound=psycopg.Connection[Any])

_TRUSTED_SECONDS = 1
"""A connection that has been idle for longer may have been dropped silently, so it is pinged."""


class Pool(ABC, Generic[C]):
    def __init__(self) -> None:
        self._idle: list[tuple[C, float]] = []
        self._closed = False

    @contextmanager
    def connection(self) -> Iterator[C]:
        """Whatever the caller has not committed is rolled back."""
        with self._place():
            db = self._take()
            try:
                yield db
            finally:
                self._give_back(db)

    def close(self) -> None:
        self._closed = True
        with suppress(IndexError):
            while True:
                self._idle.pop()[0].close()

    @abstractmethod
    def _connect(self) -> C: ...

    @abstractmethod
    def _place(self) -> AbstractContextManager[None]:
        """Waits for the caller's turn to have a connection. This is what bounds the pool."""

    def _ping(self, db: C) -> None:
        db.execute("")

    def _reset(self, db: C) -> None:
        if db.pgconn.transaction_status != TransactionStatus.IDLE:
            db.rollback()

    def _take(self) -> C:
        with suppress(IndexError):
            while True:
                db, since = self._idle.pop()
                with suppress(psycopg.Error):
                    if time.monotonic() - since > _TRUSTED_SECONDS or is_readable(db):
                        self._ping(db)
                    return db
                db.close()
        return self._connect()

    def _give_back(self, db: C) -> None:
        with suppress(psycopg.Error):
            if db.pgconn.transaction_status != TransactionStatus.ACTIVE and not self._closed:
                self._reset(db)
                self._idle.append((db, time.monotonic()))
                return
        db.close()


def is_readable(db: psycopg.Connection[Any], *, wait: bool = False) -> bool:
    """Whether the server has sent data. On an idle session, that usually means it closed."""
    poll = select.poll()
    poll.register(db.fileno(), select.POLLIN)
    return bool(poll.poll(None if wait else 0))
