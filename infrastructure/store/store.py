"""Loads aggregates from their events, and saves events, contents and views together."""

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from itertools import count
from typing import Protocol, cast

from ...application.store_port import A, Contents, Leases
from ...domain.aggregate import Aggregate, Ref
from ..journal.entries import PendingContents, SqlJournal
from . import layout
from .committing import Committer, Save
from .database import Database
from .followers.search import Search
from .log import Log, replayed
from .memory import Memory
from .read_ahead import ReadAhead
from .recorder import EventRecorder
from .requests import SqlRequests
from .streams import Streams, subject_of
from .views.reading import SqlViews

log = logging.getLogger(__name__)


class ClosableLeases(Leases, Protocol):
    def close(self) -> None: ...


class SqlStore:
    def __init__(self, db: Database, leases: ClosableLeases, journal: SqlJournal) -> None:
        layout.prepare(db)
        self.db, self.leases = db, leases
        self.journal, self.requests = journal, SqlRequests(db)
        self.recorder, self.log = EventRecorder(db), Log(db)
        self.memory = Memory(self.recorder.head, db.in_transaction)
        self.views = SqlViews(db, Search(db, self.journal), self.memory)
        self._streams = Streams(self.recorder, self.memory)
        self._committer = Committer(db, self._streams, self.journal, self.memory)

    def moment(self, *, of_last_save: bool = False) -> AbstractContextManager[None]:
        return self.memory.moment(of_last_save=of_last_save)

    def load(self, kind: type[A], id: str) -> A | None:
        events = self._streams.events(kind.stream(id))
        return replayed(kind(id), events) if events else None

    def load_many(self, kind: type[A], ids: Sequence[str]) -> list[A]:
        streams = [kind.stream(id) for id in ids]
        found = self.log.streams(set(streams))
        pairs = zip(ids, streams, strict=True)
        return [replayed(kind(id), found[stream]) for id, stream in pairs if stream in found]

    def read_ahead(self, notes: Sequence[Ref], effects: Sequence[Ref] = ()) -> SqlJournal:
        return ReadAhead(self.db, self.journal, notes, effects)

    def save(
        self,
        *aggregates: Aggregate,
        contents: Contents | None = None,
        guard: Callable[[], None] | None = None,
        along_with: Callable[[], None] | None = None,
    ) -> None:
        if not (changed := [aggregate for aggregate in aggregates if aggregate.pending]):
            return
        save = Save(changed, cast(PendingContents | None, contents), guard, along_with)
        self._committer.commit(save)
        if log.isEnabledFor(logging.INFO):
            _log(save)
        for aggregate in changed:
            aggregate.pending = []

    def check(self) -> None:
        self.recorder.max_notification_id()

    def close(self) -> None:
        self.leases.close()
        self.db.close()


def _log(save: Save) -> None:
    positions = count(save.first_position)
    for aggregate in save.aggregates:
        for event in aggregate.pending:
            run_id, action_id = subject_of(aggregate, event)
            ids = {"run_id": run_id, "action_id": action_id, "principal": event.actor}
            log.info(event.TOPIC, extra={"position": next(positions), **ids})
