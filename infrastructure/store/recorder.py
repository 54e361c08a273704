"""The table of events, as an `eventsourcing` recorder.

The library's own recorders cannot check a condition under their write lock, and number the log
with gaps. This one writes inside the store's transaction, and its positions are 1, 2, 3 and on.
"""

from collections.abc import Sequence
from itertools import count
from typing import Any
from uuid import UUID

from eventsourcing.persistence import (
    ApplicationRecorder,
    IntegrityError,
    Notification,
    StoredEvent,
    Subscription,
)

from ...domain.audit.record import Unsealed, hash_of_new
from ...domain.errors import StoreUnavailable
from .database import Database, marks
from .memory import Head
from .writes import Insert, Statement, Writes

DDL = """
CREATE TABLE events (
    position INTEGER PRIMARY KEY,
    stream TEXT NOT NULL,
    version BIGINT NOT NULL,
    topic TEXT NOT NULL,
    run_id TEXT,
    action_id TEXT,
    state BLOB NOT NULL,
    hash BLOB NOT NULL,
    UNIQUE (stream, version)
);
CREATE INDEX events_by_run ON events (run_id, position);
CREATE INDEX events_by_action ON events (action_id, position);
"""

MOVED_TO = "moved_to"
"""In `meta`, once the ledger has been copied elsewhere to go on there."""

REBUILT = "rebuilt"
"""In `meta`, a random value that each rebuild of the views replaces."""

_META = "coalesce((SELECT value FROM meta WHERE name = '{}'), '')".format
HEAD = f"""
SELECT position, hash, {_META(REBUILT)}, {_META(MOVED_TO)} FROM (SELECT 1) AS one
LEFT JOIN events ON position = (SELECT max(position) FROM events)
"""
_ENDS_AT = f"""
SELECT 1 / count(*) FROM (SELECT hash FROM events ORDER BY position DESC LIMIT 1) AS head
WHERE hash = ? AND {_META(REBUILT)} = ? AND {_META(MOVED_TO)} = ''
"""

_INSERT = Insert("events", 8)


def ends_at(head: Head) -> Statement:
    """A check for `Database.guessing`. An event's hash covers its position."""
    return _ENDS_AT, (head.hash, head.rebuilt)


def head_in(rows: Sequence[Any]) -> Head:
    [(position, hash, rebuilt, _)] = rows
    return Head(position or 0, hash or b"", rebuilt)


def head_to_follow(rows: Sequence[Any]) -> Head:
    if moved_to := rows[0][3]:
        raise StoreUnavailable(
            f"This ledger has moved to {moved_to}. Set SAFETY_LEDGER_STORE to use it there, or "
            "run `safety-ledger store reopen` to go on with this copy."
        )
    return head_in(rows)


def add_event(writes: Writes, row: Unsealed) -> bytes:
    """Returns its hash."""
    writes.insert(_INSERT, row[0], (*row, sealed := hash_of_new(row)))
    return sealed


class EventRecorder(ApplicationRecorder):
    def __init__(self, db: Database) -> None:
        self._db = db

    def insert_events(self, stored_events: Sequence[StoredEvent], **kwargs: Any) -> Sequence[int]:
        """With no views. `subjects` gives the run and the action that each event belongs to."""
        subjects = kwargs.get("subjects") or [(None, None)] * len(stored_events)
        with self._db.transaction(HEAD) as rows:
            first = head_to_follow(rows).position + 1
            for stream, event in {it.originator_id: it for it in stored_events[::-1]}.items():
                if self.has(str(stream), event.originator_version):
                    raise IntegrityError(f"{stream} has version {event.originator_version}.")
            for position, it, (run_id, action_id) in zip(count(first), stored_events, subjects):
                place = position, str(it.originator_id), it.originator_version
                add_event(self._db.writes(), (*place, it.topic, run_id, action_id, it.state))
        return range(first, first + len(stored_events))

    def head(self) -> Head:
        return head_in(self._db.execute(HEAD))

    def has(self, stream: str, version: int) -> bool:
        taken = "SELECT 1 FROM events WHERE stream = ? AND version = ?"
        return bool(self._db.execute(taken, (stream, version)))

    def select_events(
        self,
        originator_id: UUID | str,
        *,
        gt: int | None = None,
        lte: int | None = None,
        desc: bool = False,
        limit: int | None = None,
    ) -> Sequence[StoredEvent]:
        rows = self._db.execute(
            "SELECT stream, version, topic, state FROM events "
            "WHERE stream = ? AND version > ? AND version <= ? "
            f"ORDER BY version {'DESC' if desc else 'ASC'} LIMIT ?",
            (originator_id, gt or 0, _or_all(lte), _or_all(limit)),
        )
        return [StoredEvent(*row) for row in rows]

    def select_notifications(
        self,
        start: int | None,
        limit: int,
        stop: int | None = None,
        topics: Sequence[str] = (),
        *,
        inclusive_of_start: bool = True,
    ) -> Sequence[Notification]:
        of_topics = f"AND topic IN ({marks(topics)})" if topics else ""
        rows = self._db.execute(
            "SELECT stream, version, topic, state, position FROM events "
            f"WHERE position >= ? AND position <= ? {of_topics} ORDER BY position LIMIT ?",
            ((start or 0) + (0 if inclusive_of_start else 1), _or_all(stop), *topics, limit),
        )
        return [Notification(*row) for row in rows]

    def max_notification_id(self) -> int | None:
        position: int | None = self._db.execute("SELECT max(position) FROM events")[0][0]
        return position

    def subscribe(
        self, gt: int | None = None, topics: Sequence[str] = ()
    ) -> Subscription[ApplicationRecorder]:
        raise NotImplementedError("Follow the log by polling select_notifications.")


def _or_all(bound: int | None) -> int:
    return 2**62 if bound is None else bound
