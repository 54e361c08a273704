"""The `Store` port: saves events, their journal contents and their views in one commit."""

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, cast

from eventsourcing.persistence import IntegrityError

from ...application.ports.store import A, Contents, Leases, VersionConflict
from ...domain.action import Action
from ...domain.aggregate import Aggregate, Event, Ref
from ...domain.refusal import Refusal
from ...domain.run import Run
from ..database.base import Database
from ..database.schema import migrate
from ..eventstore.application import LedgerApplication
from ..eventstore.group_commit import GroupCommit
from ..eventstore.log import Log
from ..eventstore.read_cache import CacheContents, ReadCache
from ..eventstore.recorder import LedgerRecorder
from ..journal.entries import PendingContents, SqlJournal
from ..journal.read_ahead import ReadAhead
from ..projections.followers.search import Search
from ..projections.views.project import project
from ..projections.views.queries import SqlViews
from .idempotency_keys import SqlIdempotencyKeys

log = logging.getLogger(__name__)


class ClosableLeases(Leases, Protocol):
    def close(self) -> None: ...


class SqlStore:
    def __init__(self, db: Database, leases: ClosableLeases, journal: SqlJournal) -> None:
        self.db, self.leases, self.journal = db, leases, journal
        self.cache, self.idempotency_keys = ReadCache(db), SqlIdempotencyKeys(db)
        self.commits = GroupCommit(db, self.cache, migrate(db))
        self.app = LedgerApplication(LedgerRecorder(db, self.cache, self.commits))
        self.log = Log(db, self.app)
        self.views = SqlViews(db, self.log, Search(db, self.log, journal), self.cache)

    def cached_reads(self, *, since_last_save: bool = False) -> AbstractContextManager[None]:
        return self.cache.enabled(since_last_save=since_last_save)

    def load(self, kind: type[A], id: str) -> A | None:
        return cast(A | None, self.app.load(kind.stream(id)))

    def load_many(self, kind: type[A], ids: Sequence[str]) -> list[A]:
        return cast(list[A], self.app.load_many([kind.stream(id) for id in ids]))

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

        def write_also(positions: range, cached: CacheContents) -> None:
            if along_with:
                along_with()
            position = iter(positions)
            for aggregate in changed:
                logged = [(next(position), event) for event in aggregate.pending]
                project(self.db.writes(), cached, aggregate, logged)
            if contents:
                self.journal.write(cast(PendingContents, contents))

        # The events are passed, and not their aggregates, which the library would drain even if
        # the save then failed.
        events: list[Any] = [event for aggregate in changed for event in aggregate.pending]
        subjects = [subject_of(it, event) for it in changed for event in it.pending]
        try:
            saved = self.app.save(*events, subjects=subjects, guard=guard, write_also=write_also)
        except IntegrityError as conflict:
            raise VersionConflict(str(conflict)) from None
        for aggregate in changed:
            aggregate.pending = []
        if not log.isEnabledFor(logging.INFO):
            return
        for event, recording, (run_id, action_id) in zip(events, saved, subjects, strict=True):
            ids = {"run_id": run_id, "action_id": action_id, "principal": event.actor}
            log.info(event.TOPIC, extra={"position": recording.notification.id, **ids})

    def check(self) -> None:
        self.log.size()

    def close(self) -> None:
        self.leases.close()
        self.db.close()


def subject_of(aggregate: Aggregate, event: Event) -> tuple[str | None, str | None]:
    """The run and the action that an event belongs to."""
    match aggregate:
        case Action():
            return aggregate.run_id, aggregate.id
        case Run():
            return aggregate.id, None
        case Refusal():
            return aggregate.refused.run_id, aggregate.refused.action_id
    return getattr(event, "run_id", None), getattr(event, "action_id", None)
