"""Base of the views that read the notification log in steps, and store their position in it."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, TypeVar

from ...database.base import Database
from ...eventstore.log import Log

T = TypeVar("T")


PAUSE_SECONDS = 0.01
"""A pause between steps lets actions take the write lock, which is not a fair one."""

Place = tuple[int, int]
"""The position of the last event processed, and how many parts of the next one are done."""


class Follower(ABC):
    NAME: ClassVar[str]

    def __init__(self, db: Database, log: Log) -> None:
        self._db, self._log = db, log

    def place(self) -> Place:
        rows = self._db.execute("SELECT position, part FROM followers WHERE name = ?", (self.NAME,))
        return rows[0] if rows else (0, 0)

    def catch_up(
        self, on_progress: Callable[[int], None] | None = None, steps: int | None = None
    ) -> int:
        """Take in all that was committed before this call. Returns the last such position."""
        goal = self._log.size()
        behind = self.place()[0] < goal
        while behind and steps != 0:
            with self._db.transaction():
                place = self.place()  # Another process may have come further meanwhile.
                if place[0] < goal:
                    place = self._step(place, goal)
                    self._db.execute(
                        "INSERT INTO followers VALUES (?, ?, ?) ON CONFLICT (name) "
                        "DO UPDATE SET position = excluded.position, part = excluded.part",
                        (self.NAME, *place),
                    )
            if on_progress:
                on_progress(place[0])
            behind, steps = place[0] < goal, steps and steps - 1
            if behind:
                time.sleep(PAUSE_SECONDS)
        return goal

    def read(self, question: Callable[[int], T]) -> T:
        """Catch up, then call `question` with the position that the view has reached."""
        while True:
            reached = self.catch_up()
            answer = question(reached)
            if self.place()[0] >= reached:  # Or else a rebuild has emptied it meanwhile.
                return answer

    @abstractmethod
    def _step(self, place: Place, goal: int) -> Place:
        """Take in a bounded number of events, up to position `goal`, under the write lock."""
