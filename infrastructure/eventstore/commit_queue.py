"""A queue with no worker of its own: one of the waiting threads does the work for all."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

J = TypeVar("J")


class CommitQueue(Generic[J]):
    def __init__(self) -> None:
        self._changed = threading.Condition(threading.Lock())
        self.waiting: list[J] = []
        self._taken: list[J] = []
        self._leader: J | None = None

    def submit(self, job: J, lead: Callable[[], None]) -> None:
        """Wait until the job is done. If no other thread is working, call `lead` to do the work.

        `lead` gets the jobs from `take`. An interrupted thread withdraws its job, unless that has
        been taken already.
        """
        try:
            with self._changed:
                self.waiting.append(job)
                while self._leader is not None and (job in self.waiting or job in self._taken):
                    self._changed.wait()
                if job not in self.waiting:
                    return
                self._leader = job
            lead()
        finally:
            with self._changed:
                if job in self.waiting:
                    self.waiting.remove(job)
                if self._leader is job:
                    self._leader, self._taken = None, []
                    self._changed.notify_all()

    def take(self) -> list[J]:
        """Every job of this round: those taken before, and all that have arrived since."""
        with self._changed:
            self._taken += self.waiting
            self.waiting.clear()
            return self._taken
