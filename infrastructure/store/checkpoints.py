"""The store's own copy of each signed checkpoint."""

from datetime import datetime

from ..database.base import Database, micros, moment_at


class SqlCheckpoints:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, size: int, origin: str, note: str, now: datetime) -> None:
        with self._db.transaction():
            known = "SELECT 1 FROM checkpoints WHERE size = ? AND origin = ?"
            if not self._db.execute(known, (size, origin)):
                row = (size, origin, note, micros(now))
                self._db.execute("INSERT INTO checkpoints VALUES (?, ?, ?, ?)", row)

    def latest(self) -> tuple[int, str, datetime] | None:
        """Its size, its note, and when it was made."""
        rows = self._db.execute(
            "SELECT size, note, made_at FROM checkpoints ORDER BY size DESC LIMIT 1"
        )
        return (rows[0][0], rows[0][1], moment_at(rows[0][2])) if rows else None

    def all(self) -> list[tuple[int, str]]:
        return self._db.execute("SELECT size, note FROM checkpoints ORDER BY size")
