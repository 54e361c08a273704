"""How far each destination has come in the log, and which server is sending to it."""

import hashlib
from dataclasses import dataclass
from datetime import datetime

from ..database.base import Database, micros, moment_at


@dataclass(frozen=True)
class Place:
    position: int
    """Every event up to this one has been sent, or needs no notice."""
    failures: int
    """Consecutive failures to send the next notice."""
    not_before: datetime
    """The end of the pause after a failure or, with an attempt, of that attempt's claim."""
    attempt: str | None = None


class Positions:
    def __init__(self, db: Database, destination: str) -> None:
        self._db, self._destination = db, destination

    def place(self) -> Place:
        """A destination that is new starts at the end of the log."""
        select = (
            "SELECT position, failures, not_before, attempt FROM notification_positions "
            "WHERE destination = ?"
        )
        while not (rows := self._db.execute(select, (self._destination,))):
            with self._db.transaction():
                self._db.execute(
                    "INSERT INTO notification_positions "
                    "VALUES (?, (SELECT coalesce(max(position), 0) FROM events), 0, 0, NULL) "
                    "ON CONFLICT DO NOTHING",
                    (self._destination,),
                )
        [(position, failures, not_before, attempt)] = rows
        return Place(position, failures, moment_at(not_before), attempt)

    def move(self, old: Place, new: Place) -> bool:
        """False if another server has moved it meanwhile."""
        with self._db.transaction():
            if self.place() != old:
                return False
            row = new.position, new.failures, micros(new.not_before), new.attempt, self._destination
            self._db.execute(
                "UPDATE notification_positions "
                "SET position = ?, failures = ?, not_before = ?, attempt = ? WHERE destination = ?",
                row,
            )
        return True

    def close(self, url: str) -> None:
        """Stop every server sending to this URL, by a row whose name no destination can have."""
        with self._db.transaction():
            self._db.execute(
                "INSERT INTO notification_positions VALUES (?, 0, 0, 0, NULL) "
                "ON CONFLICT DO NOTHING",
                (self._closed_name(url),),
            )

    def is_closed(self, url: str) -> bool:
        select = "SELECT 1 FROM notification_positions WHERE destination = ?"
        return bool(self._db.execute(select, (self._closed_name(url),)))

    def _closed_name(self, url: str) -> str:
        return f"{self._destination}/closed/{hashlib.sha256(url.encode()).hexdigest()}"
