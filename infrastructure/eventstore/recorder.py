"""The table of events, behind `eventsourcing`'s recorder interface.

The library's own recorders cannot check a condition under their write lock or share a commit, and
they number the log with gaps. Here positions are 1, 2, 3 and on, in the order of commits.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from eventsourcing.persistence import ApplicationRecorder, Notification, StoredEvent, Subscription

from ..database.base import Database, among, marks
from .group_commit import STREAM_EVENTS, GroupCommit, Save
from .read_cache import ReadCache

_SELECT = "SELECT stream, version, topic, state FROM events"
_NO_BOUND = 2**62


@dataclass(frozen=True)
class LedgerNotification(Notification):
    run_id: str | None
    action_id: str | None


class LedgerRecorder(ApplicationRecorder):
    def __init__(self, db: Database, cache: ReadCache, commits: GroupCommit) -> None:
        self._db, self._cache, self._commits = db, cache, commits

    def insert_events(self, stored_events: Sequence[StoredEvent], **kwargs: Any) -> Sequence[int]:
        """The keyword arguments are `Save`'s fields. Raises `IntegrityError` on a conflict."""
        kwargs.pop("tracking", None)  # For process applications, and so always None here.
        return self._commits.commit(Save(stored_events, **kwargs))

    def select_events(
        self,
        originator_id: UUID | str,
        *,
        gt: int | None = None,
        lte: int | None = None,
        desc: bool = False,
        limit: int | None = None,
    ) -> Sequence[StoredEvent]:
        def fetch() -> tuple[StoredEvent, ...]:
            rows = self._db.execute(
                f"{_SELECT} WHERE stream = ? ORDER BY version", (originator_id,)
            )
            return tuple(StoredEvent(*row) for row in rows)

        # Streams are short, and are cached whole. Version n is at index n - 1.
        events = self._cache.get(str(originator_id), STREAM_EVENTS, fetch)[gt:lte]
        return (events[::-1] if desc else events)[:limit]

    def select_streams(self, streams: Collection[str]) -> dict[str, list[StoredEvent]]:
        found: dict[str, list[StoredEvent]] = {}
        for row in sorted(among(self._db, f"{_SELECT} WHERE stream", list(streams))):
            found.setdefault(row[0], []).append(StoredEvent(*row))
        return found

    def select_notifications(
        self,
        start: int | None,
        limit: int,
        stop: int | None = None,
        topics: Sequence[str] = (),
        *,
        inclusive_of_start: bool = True,
    ) -> Sequence[LedgerNotification]:
        first = (start or 0) + (0 if inclusive_of_start else 1)
        of_topics = f"AND topic IN ({marks(topics)})" if topics else ""
        rows = self._db.execute(
            "SELECT stream, version, topic, state, position, run_id, action_id FROM events "
            f"WHERE position >= ? AND position <= ? {of_topics} ORDER BY position LIMIT {limit:d}",
            (first, _NO_BOUND if stop is None else stop, *topics),
        )
        return [
            LedgerNotification(stream, version, topic, as_bytes(state), *rest)
            for stream, version, topic, state, *rest in rows
        ]

    def max_notification_id(self) -> int | None:
        position: int | None = self._db.execute("SELECT max(position) FROM events")[0][0]
        return position

    def subscribe(
        self, gt: int | None = None, topics: Sequence[str] = ()
    ) -> Subscription[ApplicationRecorder]:
        raise NotImplementedError("Followers poll the notification log.")


def as_bytes(value: object) -> bytes:
    """A manual edit in SQLite can leave any type in any column, and the row must still be read."""
    return value if type(value) is bytes else str(value).encode()
