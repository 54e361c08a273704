"""Console sessions and sign-in links. Only hashes of their secrets are stored."""

from datetime import datetime

from ...application.review.sessions import Purpose
from ..database.base import Database, micros


class SqlSessions:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, secret_hash: str, purpose: Purpose, token_hash: str, until: datetime) -> None:
        with self._db.transaction():
            self._db.execute(
                "INSERT INTO console_sessions VALUES (?, ?, ?, ?)",
                (secret_hash, purpose, token_hash, micros(until)),
            )

    def find(self, secret_hash: str, purpose: Purpose, now: datetime) -> str | None:
        rows = self._db.execute(
            "SELECT token_hash FROM console_sessions "
            "WHERE secret_hash = ? AND purpose = ? AND ends_at > ?",
            (secret_hash, purpose, micros(now)),
        )
        return rows[0][0] if rows else None

    def take(self, secret_hash: str, purpose: Purpose, now: datetime) -> str | None:
        if self.find(secret_hash, purpose, now) is None:
            return None  # So that a wrong secret never takes the write lock.
        with self._db.transaction():
            token_hash = self.find(secret_hash, purpose, now)
            self._db.execute("DELETE FROM console_sessions WHERE secret_hash = ?", (secret_hash,))
        return token_hash

    def forget_lapsed(self, now: datetime) -> None:
        with self._db.transaction():
            self._db.execute("DELETE FROM console_sessions WHERE ends_at <= ?", (micros(now),))
