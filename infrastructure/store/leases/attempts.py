"""Names a worker's attempts, and knows which of them are under way."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count


def worker_of(attempt: str) -> str:
    return attempt.partition(".")[0]


class OwnAttempts:
    def __init__(self) -> None:
        self._numbers = count(1)
        self.live: set[str] = set()

    @contextmanager
    def new(self, worker: str) -> Iterator[str]:
        self.live.add(name := f"{worker}.{next(self._numbers)}")
        try:
            yield name
        finally:
            self.live.discard(name)
