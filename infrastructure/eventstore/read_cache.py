"""A per-process cache of streams and view queries, so that a run of actions makes few queries.

Every value was read or written under the write lock, and is true as of one event: the head. The
cache is used only after the store has been seen to end at that head, and is emptied as soon as
another process has written. So it saves time, and cannot change an answer.
"""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar

from ..database.base import Database
from .head import Head, read_head

T = TypeVar("T")
Key = tuple[str, Hashable]

MAX_SUBJECTS = 400
MAX_VALUES_EACH = 16
MAX_AGE_SECONDS = 0.05
"""How long a read of the head is trusted before it is read again."""


@dataclass
class CacheContents:
    """Values by subject, such as a stream, and then by key. A writer changes its own copy."""

    head: Head
    subjects: dict[str, dict[Hashable, Any]] = field(default_factory=dict)

    def put(self, subject: str, key: Hashable, value: object) -> None:
        values = {**self.subjects.pop(subject, {}), key: value}
        self.subjects[subject] = _newest(values, MAX_VALUES_EACH)

    def update(self, subject: str, updated: Callable[[Any, Any], object]) -> None:
        """Replace each of the subject's values with `updated(key, value)`."""
        if values := self.subjects.pop(subject, None):
            self.subjects[subject] = {key: updated(key, value) for key, value in values.items()}

    def forget(self, subject: str) -> None:
        self.subjects.pop(subject, None)


class _ThisThread(threading.local):
    writing: CacheContents | None = None
    """The copy that this thread is changing, while it holds the write lock."""
    open_blocks = 0
    head: Head | None = None
    """The head when this thread last saved or read it."""
    head_seen_at = 0.0


class ReadCache:
    def __init__(self, db: Database) -> None:
        self._db, self._this_thread = db, _ThisThread()
        self._contents = CacheContents(Head(-1, b"", ""))
        self._missed_once: set[Key] = set()
        self._to_fetch: dict[Key, Callable[[], object]] = {}

    @contextmanager
    def enabled(self, *, since_last_save: bool = False) -> Iterator[None]:
        """See `Store.cached_reads`."""
        if not since_last_save:
            self._this_thread.head = None
        self._this_thread.open_blocks += 1
        try:
            yield
        finally:
            self._this_thread.open_blocks -= 1

    def get(self, subject: str, key: Hashable, fetch: Callable[[], T]) -> T:
        """The value must be treated as read-only. `fetch` may also be called later, by a writer."""
        writing = self._this_thread.writing
        contents = writing or self._if_current()
        if contents is None:
            return fetch()
        value: T
        if (values := contents.subjects.get(subject)) and key in values:
            value = values[key]
        elif writing:
            writing.put(subject, key, value := fetch())
        else:
            value = fetch()
            self._note_miss((subject, key), fetch)
        return value

    @contextmanager
    def writing(self, head: Head) -> Iterator[CacheContents]:
        """Under the write lock. Other threads see the changes only after `committed`."""
        last, to_fetch, self._to_fetch = self._contents, self._to_fetch, {}
        still_true = last.head == head
        contents = CacheContents(
            head, dict(_newest(last.subjects, MAX_SUBJECTS)) if still_true else {}
        )
        self._this_thread.writing = contents
        try:
            # While other servers keep writing, whatever was fetched would be dropped unused.
            for (subject, key), fetch in list(to_fetch.items()) if still_true else ():
                self.get(subject, key, fetch)
            yield contents
        finally:
            self._this_thread.writing = None

    def committed(self, contents: CacheContents) -> None:
        self._contents = contents

    def note_head(self, head: Head | None) -> None:
        """None means that this thread does not know where its last save left the log."""
        self._this_thread.head, self._this_thread.head_seen_at = head, time.monotonic()

    def _if_current(self) -> CacheContents | None:
        """The contents, unless they are older than the head that this thread has seen."""
        mine, contents = self._this_thread, self._contents
        if not mine.open_blocks or self._db.in_transaction():
            return None
        if (seen := mine.head) is None or time.monotonic() - mine.head_seen_at > MAX_AGE_SECONDS:
            self.note_head(seen := read_head(self._db))
            if seen.position < contents.head.position:  # The store was restored from a backup.
                self._contents = CacheContents(seen)
            contents = self._contents
        return contents if contents.head.position > seen.position or contents.head == seen else None

    def _note_miss(self, key: Key, fetch: Callable[[], object]) -> None:
        """Only a writer may fill the cache, so the next one fetches what was missed twice."""
        if len(self._missed_once) > MAX_SUBJECTS:
            self._missed_once, self._to_fetch = set(), {}
        if key in self._missed_once:
            self._to_fetch[key] = fetch
        self._missed_once ^= {key}


def _newest(items: dict[Any, T], most: int) -> dict[Any, T]:
    """Past the limit it keeps half, so that trimming is rare."""
    return (
        items if len(items) <= most else dict(islice(items.items(), len(items) - most // 2, None))
    )
