"""Group commit: the saves that arrive while one commit is under way go together in the next.

One of their threads writes for all. Each save is checked in order and sees those before it, so the
result is the same as saving them one by one. None returns until the commit is durable.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

from eventsourcing.persistence import IntegrityError, StoredEvent

from ...domain.audit.record import Record
from ...domain.errors import StoreUnavailable
from ..database.base import Database, StoreFull
from ..database.writes import Insert
from .commit_queue import CommitQueue
from .head import Head, writable_head
from .read_cache import CacheContents, ReadCache

STREAM_EVENTS = "events"
"""The cache's key for all the events of a stream."""
_INSERT = Insert("events", 8)


@dataclass(eq=False)
class Save:
    events: Sequence[StoredEvent]
    subjects: Sequence[tuple[str | None, str | None]]
    """The run and the action that each event belongs to."""
    guard: Callable[[], None] | None = None
    """Runs first, under the write lock, and refuses the save by raising."""
    write_also: Callable[[range, CacheContents], None] | None = None
    """Writes what must commit with the events. It is given their positions."""

    positions: range = field(default=range(0), init=False)
    error: Exception | None = field(default=None, init=False)
    head: Head | None = field(default=None, init=False)
    """The end of the log after its group's commit. None if that was not confirmed."""


class _SaveFailedMidway(Exception):
    """One save raised after it had begun to write, so its group's transaction is rolled back."""


class GroupCommit:
    def __init__(self, db: Database, cache: ReadCache, store_format: int) -> None:
        self._db, self._cache, self._format = db, cache, store_format
        self.queue = CommitQueue[Save]()
        self._rolled_back: tuple[type[Exception], ...] = (
            _SaveFailedMidway,
            StoreFull,
            *db.REFUSALS,
        )

    def commit(self, save: Save) -> range:
        """Returns the positions of its events."""
        if self._db.in_transaction():
            raise RuntimeError("A save is a transaction of its own, and cannot be part of one.")
        self._cache.note_head(None)
        self.queue.submit(save, self._write_waiting_saves)
        if save.head is None:
            raise save.error or StoreUnavailable("The commit was interrupted.", retry_after=1)
        self._cache.note_head(save.head)
        if save.error:
            raise save.error
        return save.positions

    def _write_waiting_saves(self) -> None:
        try:
            self._write(self.queue.take, check_versions=False)
        except self._rolled_back:
            for save in [*self.queue.take()]:  # One at a time, to find which of them is at fault.
                self._write_alone(save)
        except StoreUnavailable as error:  # It may have committed, so it is not tried again.
            for save in self.queue.take():
                save.error = StoreUnavailable(error.detail, retry_after=error.retry_after)

    def _write_alone(self, save: Save) -> None:
        try:
            self._write(lambda: [save], check_versions=True)
        except _SaveFailedMidway:
            pass  # Its error is already set.
        except self._db.REFUSALS as error:
            save.error = error
        except StoreUnavailable as error:
            save.error = error

    def _write(self, take: Callable[[], list[Save]], *, check_versions: bool) -> None:
        with self._db.transaction():
            head = writable_head(self._db, self._format)
            # Taken only now, to include the saves that arrived while waiting for the lock.
            cached = self._append_all(head, group := take(), check_versions)
        self._cache.committed(cached)
        for save in group:
            save.head = cached.head

    def _append_all(self, head: Head, group: list[Save], check_versions: bool) -> CacheContents:
        with self._cache.writing(head) as cached:
            for save in group:
                save.error = self._refusal_of(save, cached, check_versions)
                try:
                    if save.error is None:
                        self._append(save, cached)
                except Exception as error:
                    save.error = error
                    raise _SaveFailedMidway from error
        return cached

    def _refusal_of(
        self, save: Save, cached: CacheContents, check_versions: bool
    ) -> Exception | None:
        try:
            if save.guard:
                save.guard()
            for stream, (first, *_) in _by_stream(save.events):
                if self._is_taken(stream, first.originator_version, cached, check_versions):
                    return IntegrityError(f"{stream} has changed.")
        except Exception as error:
            return error
        return None

    def _is_taken(self, stream: str, version: int, cached: CacheContents, ask_store: bool) -> bool:
        """Without `ask_store`, a conflict on an uncached stream is left to the table's unique key,
        which fails the whole group. That is rare, and saves a query on every other save."""
        if values := cached.subjects.get(stream):
            return len(values[STREAM_EVENTS]) + 1 != version
        taken = "SELECT 1 FROM events WHERE stream = ? AND version = ?"
        return ask_store and bool(self._db.execute(taken, (stream, version)))

    def _append(self, save: Save, cached: CacheContents) -> None:
        writes, first = self._db.writes(), cached.head.position + 1
        save.positions = range(first, first + len(save.events))
        for position, it, subject in zip(save.positions, save.events, save.subjects, strict=True):
            stream = str(it.originator_id)
            record = Record(position, stream, it.originator_version, it.topic, *subject, it.state)
            cached.head = Head(position, record.true_hash(), cached.head.rebuilt)
            writes.insert(_INSERT, position, (*record[:-1], cached.head.hash))
        for stream, new in _by_stream(save.events):
            if new[0].originator_version == 1:
                cached.put(stream, STREAM_EVENTS, new)
            else:
                cached.update(stream, partial(_extended, new))
        if save.write_also:
            save.write_also(save.positions, cached)


def _by_stream(events: Sequence[StoredEvent]) -> Iterator[tuple[str, tuple[StoredEvent, ...]]]:
    return ((str(id), tuple(its)) for id, its in groupby(events, lambda it: it.originator_id))


def _extended(new: tuple[StoredEvent, ...], _: Hashable, old: tuple[StoredEvent, ...]) -> object:
    return old + new
