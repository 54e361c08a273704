"""Reads the log in order or in bulk: as events for followers, or as stored rows for audit."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, cast

from ...application.ports.store import LoggedEvent
from ...domain.aggregate import Event
from ...domain.audit.record import Record
from ..database.base import Database, among
from .application import LedgerApplication
from .mapper import event_from
from .recorder import LedgerNotification, as_bytes

SELECT = "SELECT position, stream, version, topic, run_id, action_id, state, hash FROM events"


def decoded(record: Record) -> LoggedEvent:
    event = event_from(record.stream, record.version, record.topic, record.state)
    return LoggedEvent(record.position, event, record.run_id, record.action_id)


def record_of(row: Sequence[Any]) -> Record:
    return Record._make((*row[:6], as_bytes(row[6]), as_bytes(row[7])))


class Log:
    def __init__(self, db: Database, app: LedgerApplication) -> None:
        self._db, self._app = db, app

    def size(self) -> int:
        return self._app.recorder.max_notification_id() or 0

    def events_between(
        self, after: int, last: int, topics: Sequence[str] = ()
    ) -> list[LoggedEvent]:
        """From the notification log: those after one position, up to and including another."""
        found = self._app.notification_log.select(after + 1, last - after, last, topics)
        return [
            LoggedEvent(
                it.id, cast(Event, self._app.mapper.to_domain_event(it)), it.run_id, it.action_id
            )
            for it in cast(Sequence[LedgerNotification], found)
        ]

    def batches(self) -> Iterator[list[Record]]:
        """Every row, including any forged at a position below 1."""
        select, position = f"{SELECT} WHERE position > ? ORDER BY position LIMIT 1000", -(2**63)
        while batch := [record_of(row) for row in self._db.execute(select, (position,))]:
            yield batch
            position = batch[-1].position

    def at(self, positions: Sequence[int]) -> list[Record]:
        """In the order given."""
        rows = {row[0]: row for row in among(self._db, f"{SELECT} WHERE position", positions)}
        return [record_of(rows[position]) for position in positions if position in rows]

    def histories(self, streams: Collection[str]) -> dict[str, list[LoggedEvent]]:
        found: dict[str, list[LoggedEvent]] = {}
        for row in sorted(among(self._db, f"{SELECT} WHERE stream", list(streams))):
            found.setdefault(row[1], []).append(decoded(record_of(row)))
        return found
