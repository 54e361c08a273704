"""Reads the log in bulk: as it was stored, or as events."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from ...application.store_port import A, LoggedEvent
from ...domain.aggregate import AGGREGATE_TYPES, Aggregate, Event
from ...domain.audit.record import Record
from .database import Database, among
from .mapper import event_from

SELECT = "SELECT position, stream, version, topic, run_id, action_id, state, hash FROM events"


def decoded(record: Record) -> LoggedEvent:
    event = event_from(record.stream, record.version, record.topic, record.state)
    return LoggedEvent(record.position, event, record.run_id, record.action_id)


def replayed(aggregate: A, events: Iterable[Event]) -> A:
    for event in events:
        aggregate.replay(event)
    return aggregate


def folded(history: Sequence[LoggedEvent]) -> Aggregate:
    topic, _, id = history[0].event.originator_id.partition(":")
    return replayed(AGGREGATE_TYPES[topic](id), (logged.event for logged in history))


def record_of(row: Sequence[Any]) -> Record:
    if type(row[6]) is bytes and type(row[7]) is bytes:
        return Record._make(row)
    # SQLite lets an edit leave any type in any column, and such a row must still be checked.
    return Record._make([*row[:6], *(v if type(v) is bytes else str(v).encode() for v in row[6:])])


class Log:
    def __init__(self, db: Database) -> None:
        self._db = db

    def size(self) -> int:
        return int(self._db.execute("SELECT max(position) FROM events")[0][0] or 0)

    def after(self, position: int, limit: int) -> list[Record]:
        rows = self._db.execute(
            f"{SELECT} WHERE position > ? ORDER BY position LIMIT {limit:d}", (position,)
        )
        return [record_of(row) for row in rows]

    def batches(self, size: int = 1_000) -> Iterator[list[Record]]:
        """Every row, even one that someone has put before the first."""
        position = -(2**63)
        while batch := self.after(position, size):
            yield batch
            position = batch[-1].position

    def at(self, positions: Sequence[int]) -> list[Record]:
        """In the order given."""
        rows = {row[0]: row for row in among(self._db, f"{SELECT} WHERE position", positions)}
        return [record_of(rows[position]) for position in positions if position in rows]

    def streams(self, names: Collection[str]) -> dict[str, list[Event]]:
        select = "SELECT stream, version, topic, state FROM events WHERE stream"
        found: dict[str, list[Event]] = {}
        for row in sorted(among(self._db, select, list(names))):
            found.setdefault(row[0], []).append(event_from(*row))
        return found

    def histories(self, streams: Collection[str]) -> dict[str, list[LoggedEvent]]:
        found: dict[str, list[LoggedEvent]] = {}
        for row in sorted(among(self._db, f"{SELECT} WHERE stream", list(streams))):
            found.setdefault(row[1], []).append(decoded(record_of(row)))
        return found
