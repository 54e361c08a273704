"""Tells whether an attempt's worker is alive, by an advisory lock that dies with its connection.

A database restart also drops live workers' locks. They take them again at once, and a worker that
predates the restart counts as alive for `GRACE_SECONDS`.
"""

import secrets
import threading
from contextlib import AbstractContextManager, suppress

from ....domain.errors import StoreUnavailable
from ...database.base import Database
from ...database.postgres.address import Address, Connection
from .attempts import OwnAttempts, worker_of

GRACE_SECONDS = 15
CHECK_SECONDS = 0.5

_MICROS = "(extract(epoch FROM {}) * 1000000)::bigint"
_NOW = _MICROS.format("clock_timestamp()")

# A clean restart changes the start time. A crash or a failover empties this unlogged table.
_NOTICE = (
    "INSERT INTO awakenings VALUES (pg_postmaster_start_time(), clock_timestamp()) "
    "ON CONFLICT DO NOTHING"
)
_NOTICED = (
    f"SELECT {_MICROS.format('noticed')}, {_NOW} FROM awakenings "
    "WHERE started = pg_postmaster_start_time()"
)
_HELD = (
    "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1 AND granted "
    "AND (classid::bigint << 32 | objid::bigint) = ?"
)


class AdvisoryLeases:
    """A worker's name is its lock's key and the database's time when it first took the lock."""

    def __init__(self, address: Address, db: Database) -> None:
        self._address, self._db = address, db
        self._key = secrets.randbits(63)
        self._worker: str | None = None
        self._own = OwnAttempts()
        self._holder: Connection | None = None
        self._holding = threading.Lock()
        self._closed = threading.Event()

    def attempt(self) -> AbstractContextManager[str]:
        with self._holding:
            if self._holder is None:
                self._take_lock()
        return self._own.new(str(self._worker))

    def is_live(self, attempt: str) -> bool:
        worker = worker_of(attempt)
        if worker == self._worker:
            return attempt in self._own.live
        try:
            key, born = int(worker[:16], 16), int(worker[16:], 16)
        except ValueError:
            return False
        if key < 2**63 and self._db.execute(_HELD, (key,)):
            return True
        while not (found := self._db.execute(_NOTICED)):
            self._db.execute(_NOTICE)
        [(noticed, now)] = found
        return bool(born < noticed and now < noticed + GRACE_SECONDS * 1_000_000)

    def close(self) -> None:
        self._closed.set()
        with self._holding:
            if self._holder is not None:
                # Closing alone would free the lock a moment after this returns.
                with suppress(StoreUnavailable), self._address.faults():
                    self._holder.execute("SELECT pg_advisory_unlock_all()")
            self._disconnect()

    def _take_lock(self) -> None:
        db = self._address.connect()
        try:
            with self._address.faults():
                db.execute(_NOTICE)
                # Shared, so that it never waits for this worker's own half-dead connection.
                taken = db.execute(f"SELECT {_NOW}, pg_advisory_lock_shared($1)", (self._key,))
                [(now, _)] = taken.fetchall()
        except BaseException:
            db.close()
            raise
        self._holder = db
        if self._worker is None:
            self._worker = f"{self._key:016x}{now:016x}"
            threading.Thread(target=self._keep_lock, name="lease-keeper", daemon=True).start()

    def _keep_lock(self) -> None:
        while not self._closed.wait(CHECK_SECONDS):
            with self._holding, suppress(StoreUnavailable):
                if not (self._closed.is_set() or self._still_held()):
                    self._disconnect()
                    self._take_lock()

    def _still_held(self) -> bool:
        with suppress(StoreUnavailable), self._address.faults():
            return self._holder is not None and bool(self._holder.execute("SELECT 1"))
        return False

    def _disconnect(self) -> None:
        if self._holder is not None:
            self._holder.close()
            self._holder = None
