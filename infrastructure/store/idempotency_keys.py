"""Calls that came with an idempotency key. The table holds hashes and pointers, and no contents."""

from datetime import datetime

from ...application.ports.store import RememberedRequest
from ..database.base import Database, micros


class SqlIdempotencyKeys:
    def __init__(self, db: Database) -> None:
        self._db = db

    def begin(self, key: str, fingerprint: str, attempt: str, now: datetime) -> RememberedRequest:
        with self._db.transaction():
            self._db.execute(
                "INSERT INTO requests (key_hash, fingerprint, attempt, began_at) "
                "VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
                (key, fingerprint, attempt, micros(now)),
            )
            [row] = self._db.execute(
                "SELECT fingerprint, attempt, outcome FROM requests WHERE key_hash = ?", (key,)
            )
        return RememberedRequest(*row)

    def finish(self, key: str, outcome: str) -> None:
        with self._db.transaction():
            self._db.execute("UPDATE requests SET outcome = ? WHERE key_hash = ?", (outcome, key))

    def forget(self, key: str, attempt: str) -> None:
        with self._db.transaction():
            self._db.execute(
                "DELETE FROM requests WHERE key_hash = ? AND attempt = ? AND outcome IS NULL",
                (key, attempt),
            )

    def forget_before(self, moment: datetime) -> None:
        old = "FROM requests WHERE began_at < ?"
        if self._db.execute(f"SELECT 1 {old} LIMIT 1", (micros(moment),)):
            with self._db.transaction():
                self._db.execute(f"DELETE {old}", (micros(moment),))
