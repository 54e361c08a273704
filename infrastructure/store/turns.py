"""Threads that each bring a job, of which one at a time does all that are waiting."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

J = TypeVar("J")


class Turns(Generic[J]):
    def __init__(self) -> None:
        self._changed = threading.Condition(threading.Lock())
        self.waiting: list[J] = []
        self._taken: list[J] = []
        self._leader: J | None = None

    def see_through(self, job: J, lead: Callable[[], None]) -> None:
        """Returns once the turn in which the job was taken is over. `lead` must call `take`.

        A thread that is interrupted takes its job away with it, unless that is under way.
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
        """The jobs of this turn: those taken before, and all that have come since."""
        with self._changed:
            self._taken += self.waiting
            self.waiting.clear()
            return self._taken
