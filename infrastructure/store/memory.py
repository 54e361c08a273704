"""What this process knows of the ledger, so that a run of actions need not keep asking the store.

Everything here was read or written under the write lock, and is true of the log up to one event:
the head. It is used only after the store has been seen to end at that head. If another process
has written, all of it is dropped. So it saves time, and can change no answer.
"""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
Answers = dict[Hashable, Any]
Question = tuple[str, Hashable]

SUBJECTS = 400
ANSWERS_EACH = 16
MOMENT_SECONDS = 0.05
"""After this long a moment looks at the store again, as it must after a slow dry run."""


class Head(NamedTuple):
    position: int
    hash: bytes
    """A store that was restored from a backup can come to the same position by other events."""
    rebuilt: str
    """It changes when the views are rebuilt, which can mend an answer and adds no event."""


@dataclass
class Known:
    """Answers, by the subject whose events can change them. Only a writer's own copy changes."""

    head: Head
    subjects: dict[str, Answers] = field(default_factory=dict)

    def learn(self, subject: str, question: Hashable, answer: object) -> None:
        answers = {**self.subjects.pop(subject, {}), question: answer}
        self.subjects[subject] = _newest(answers, ANSWERS_EACH)

    def revise(self, subject: str, revised: Callable[[Any, Any], object]) -> None:
        """`revised` is given each question about the subject, and its answer so far."""
        if answers := self.subjects.pop(subject, None):
            self.subjects[subject] = {it: revised(it, answer) for it, answer in answers.items()}

    def forget(self, subject: str) -> None:
        self.subjects.pop(subject, None)


class _ThisThread(threading.local):
    writing: Known | None = None
    moments = 0
    seen: Head | None = None
    """The store's head, when this thread last saved or looked."""
    seen_at = 0.0

    def __enter__(self) -> None:
        self.moments += 1

    def __exit__(self, *_: object) -> None:
        self.moments -= 1


class Memory:
    def __init__(self, read_head: Callable[[], Head], in_transaction: Callable[[], bool]) -> None:
        self._read_head, self._in_transaction = read_head, in_transaction
        self._known = Known(Head(-1, b"", ""))
        self._this_thread = _ThisThread()
        self._missed: set[Question] = set()
        self._wanted: dict[Question, Callable[[], object]] = {}

    @property
    def head(self) -> Head:
        return self._known.head

    def moment(self, *, of_last_save: bool = False) -> AbstractContextManager[None]:
        if not of_last_save:
            self._this_thread.seen = None
        return self._this_thread

    def recall(self, subject: str, question: Hashable, fetch: Callable[[], T]) -> T:
        """The answer must never be changed, and `fetch` must not depend on when it is called."""
        writing = self._this_thread.writing
        known = writing or self._current()
        if known is None:
            return fetch()
        answer: T
        if (answers := known.subjects.get(subject)) and question in answers:
            answer = answers[question]
        elif writing:
            writing.learn(subject, question, answer := fetch())
        else:
            answer = fetch()
            self._miss((subject, question), fetch)
        return answer

    @contextmanager
    def writing(self, head: Head) -> Iterator[Known]:
        """Under the write lock. What is learnt counts for nothing until it is `committed`."""
        last, wanted, self._wanted = self._known, self._wanted, {}
        undisturbed = last.head == head
        known = Known(head, dict(_newest(last.subjects, SUBJECTS)) if undisturbed else {})
        self._this_thread.writing = known
        try:
            # Among busy servers, whatever was fetched would be dropped before it was used.
            for (subject, question), fetch in list(wanted.items()) if undisturbed else ():
                self.recall(subject, question, fetch)
            yield known
        finally:
            self._this_thread.writing = None

    def committed(self, known: Known) -> None:
        self._known = known

    def saw(self, head: Head | None) -> None:
        """None, after a save of which it is not known where it left the store."""
        self._this_thread.seen, self._this_thread.seen_at = head, time.monotonic()

    def _current(self) -> Known | None:
        """What is known, if it is no older than this thread's moment."""
        mine, known = self._this_thread, self._known
        if not mine.moments or self._in_transaction():
            return None
        if (seen := mine.seen) is None or time.monotonic() - mine.seen_at > MOMENT_SECONDS:
            self.saw(seen := self._read_head())
            if seen.position < known.head.position:  # The store has lost events.
                self._known = Known(seen)
            known = self._known
        return known if known.head.position > seen.position or known.head == seen else None

    def _miss(self, question: Question, fetch: Callable[[], object]) -> None:
        """The next writer fetches what has been missed twice."""
        if len(self._missed) > SUBJECTS:
            self._missed, self._wanted = set(), {}
        if question in self._missed:
            self._wanted[question] = fetch
        self._missed ^= {question}


def _newest(items: dict[Any, T], most: int) -> dict[Any, T]:
    return (
        items if len(items) <= most else dict(islice(items.items(), len(items) - most // 2, None))
    )
