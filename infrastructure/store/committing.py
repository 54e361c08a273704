"""Group commit: the saves that arrive while one commit is under way go together in the next.

One of their threads writes for all. Each save is checked in its turn and sees those before it, so
the result is that of saving them one by one. None is answered until the commit is durable.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...application.store_port import Outrun
from ...domain.aggregate import Aggregate
from ...domain.errors import StoreUnavailable
from ..journal.entries import PendingContents, SqlJournal
from .database import Database, OutOfRoom, WrongGuess
from .memory import Head, Known, Memory
from .recorder import HEAD, ends_at, head_to_follow
from .streams import Streams
from .turns import Turns
from .views.every import project

GUESS_AFTER = 8
"""Commits in a row with no other process's between them."""
RECENT_SECONDS = 0.05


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


class _Spoilt(Exception):
    """Adding one save failed part way, so its group's transaction was not committed."""


class Committer:
    def __init__(self, db: Database, streams: Streams, journal: SqlJournal, memory: Memory) -> None:
        self._db, self._streams, self._journal, self._memory = db, streams, journal, memory
        self.turns = Turns[Save]()
        self._surely_unwritten: tuple[type[Exception], ...] = (_Spoilt, OutOfRoom, *db.REFUSALS)
        self._undisturbed, self._wrote_at = 0, 0.0

    def commit(self, save: Save) -> None:
        if self._db.in_transaction():
            raise RuntimeError("A save is a transaction of its own, and cannot be part of one.")
        self._memory.saw(None)
        self.turns.see_through(save, self._lead)
        if save.head is None:
            raise save.error or StoreUnavailable("The commit was interrupted.", retry_after=1)
        self._memory.saw(save.head)
        if save.error:
            raise save.error

    def _lead(self) -> None:
        try:
            if not self._write_by_guess():
                self._write(self.turns.take, trusting=True)
        except self._surely_unwritten:
            for save in [*self.turns.take()]:
                self._write_alone(save)
        except StoreUnavailable as error:  # It may have committed, so it is not tried again.
            for save in self.turns.take():
                save.error = StoreUnavailable(error.detail, retry_after=error.retry_after)

    def _write_alone(self, save: Save) -> None:
        """One of a group broke its transaction, and this finds out which."""
        try:
            self._write(lambda: [save], trusting=False)
        except _Spoilt:
            pass  # It has its error.
        except self._db.REFUSALS as error:
            save.error = error
        except StoreUnavailable as error:
            save.error = error

    def _write_by_guess(self) -> bool:
        """While nobody else is writing, check and write first, and make sure of that with it.

        Only just after a commit, since a connection that died idle would leave this one in doubt.
        """
        head, recent = self._memory.head, time.monotonic() - self._wrote_at < RECENT_SECONDS
        likely = recent and self._undisturbed >= GUESS_AFTER
        if not (transaction := likely and self._db.guessing(ends_at(head))):
            return False
        try:
            with transaction:
                known = self._add_all(head, group := self.turns.take(), trusting=True)
        except WrongGuess:
            self._undisturbed = 0
            return False
        self._committed(known, group)
        return True

    def _write(self, take: Callable[[], list[Save]], *, trusting: bool) -> None:
        with self._db.transaction(HEAD) as rows:
            head = head_to_follow(rows)
            self._undisturbed = self._undisturbed + 1 if head == self._memory.head else 0
            # Taken only now, to take in those that came while the lock was being won.
            known = self._add_all(head, group := take(), trusting=trusting)
        self._committed(known, group)

    def _add_all(self, head: Head, group: list[Save], *, trusting: bool) -> Known:
        with self._memory.writing(head) as known:
            for save in group:
                save.error = self._objection_to(save, known, trusting)
                try:
                    if save.error is None:
                        self._add(save, known)
                except WrongGuess:
                    raise
                except Exception as error:
                    save.error = error
                    raise _Spoilt from error
        return known

    def _committed(self, known: Known, group: list[Save]) -> None:
        self._memory.committed(known)
        self._wrote_at = time.monotonic()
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
