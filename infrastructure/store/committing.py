"""Group commit: the saves that arrive while one commit is under way go together in the next.

One of their threads writes for all. Each save is checked in its turn and sees those before it, so
the result is that of saving them one by one. None is answered until the commit is durable.
"""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ...application.store_port import Outrun
from ...domain.aggregate import Aggregate
from ...domain.errors import StoreUnavailable
from ..journal.entries import PendingContents, SqlJournal
from .database import Database
from .memory import Head, Known, Memory
from .recorder import HEAD, head_to_follow
from .streams import Streams
from .views.every import project


@dataclass(eq=False)
class Save:
    aggregates: Sequence[Aggregate]
    contents: PendingContents | None
    guard: Callable[[], None] | None
    along_with: Callable[[], None] | None

    first_position: int = 0
    error: Exception | None = None
    head: Head | None = None
    """The log's, once the commit was over."""
    done: bool = field(default=False, init=False)


class Committer:
    def __init__(self, db: Database, streams: Streams, journal: SqlJournal, memory: Memory) -> None:
        self._db, self._streams, self._journal, self._memory = db, streams, journal, memory
        self._turn = threading.Condition(threading.Lock())
        self._waiting: list[Save] = []
        self._busy = False

    def commit(self, save: Save) -> None:
        if self._db.in_transaction():
            raise RuntimeError("A save is a transaction of its own, and cannot be part of one.")
        if self._wait_to_lead(save):
            self._lead(save)
        self._memory.saw(save.head)
        if save.error:
            raise save.error

    def _wait_to_lead(self, save: Save) -> bool:
        """False if another thread has written it meanwhile."""
        with self._turn:
            self._waiting.append(save)
            while self._busy and not save.done:
                self._turn.wait()
            self._busy = self._busy or not save.done
            return not save.done

    def _lead(self, own: Save) -> None:
        group: list[Save] = []

        def gather() -> list[Save]:
            with self._turn:
                group.extend(self._waiting)
                self._waiting.clear()
            return group

        try:
            self._write(gather, trusting=True)
        except StoreUnavailable as error:  # It may have committed, so it is not tried again.
            for save in group or gather():
                save.error = StoreUnavailable(error.detail, retry_after=error.retry_after)
        except Exception:
            for save in group or gather():
                self._write_alone(save)
        finally:
            with self._turn:
                if own in self._waiting:
                    self._waiting.remove(own)
                for save in group:
                    if not (save.head or save.error):
                        save.error = StoreUnavailable("The commit was interrupted.", retry_after=1)
                    save.done = True
                self._busy = False
                self._turn.notify_all()

    def _write_alone(self, save: Save) -> None:
        """One of a group broke its transaction, and this finds out which."""
        try:
            self._write(lambda: [save], trusting=False)
        except Exception as error:
            save.error = error

    def _write(self, gather: Callable[[], list[Save]], *, trusting: bool) -> None:
        with (
            self._db.transaction(HEAD) as rows,
            self._memory.writing(head_to_follow(rows)) as known,
        ):
            # Gathered only now, to take in those that came while the lock was being won.
            for save in (group := gather()):
                save.error = self._objection_to(save, known, trusting)
                if save.error is None:
                    self._add(save, known)
        self._memory.committed(known)
        for save in group:
            save.head = known.head

    def _objection_to(self, save: Save, known: Known, trusting: bool) -> Exception | None:
        try:
            if save.guard:
                save.guard()
            for aggregate in save.aggregates:
                if self._streams.is_behind(aggregate, known, trusting=trusting):
                    return Outrun(f"{aggregate.stream(aggregate.id)} has changed.")
        except Exception as error:
            return error
        return None

    def _add(self, save: Save, known: Known) -> None:
        if save.along_with:
            save.along_with()
        writes, save.first_position = self._db.writes(), known.head.position + 1
        for aggregate in save.aggregates:
            project(writes, known, aggregate, self._streams.append(writes, known, aggregate))
        if save.contents:
            self._journal.write(save.contents)
