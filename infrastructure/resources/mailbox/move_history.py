"""Where the ledger has moved each message. A move gives a message a new UID, and so does its undo.

The trail is numbers and hashes, so it says nothing about the messages themselves.
"""

import hashlib
from collections.abc import Iterator

from ..common.attempts import Attempts
from .messages import Place


class MoveHistory:
    def __init__(self, attempts: Attempts, folders: list[str]) -> None:
        self._attempts = attempts
        self._folders = {_hashed(name): name for name in folders}

    def record(self, old: Place, new: Place) -> None:
        if old != new:
            self._attempts.note(str(_veiled(old)), _veiled(new))

    def from_(self, place: Place) -> Iterator[Place]:
        """The place itself, and each that the message went to from there, in folders that exist."""
        yield place
        at, seen = _veiled(place), set()
        # Gmail's All Mail gives a message the same UID again, so a trail can go in a circle.
        while at not in seen and (went := self._attempts.recall(str(at))):
            seen.add(at)
            at = Place(*went)
            if at.folder in self._folders:
                yield at._replace(folder=self._folders[at.folder])

    def end_of(self, place: Place) -> Place:
        return [*self.from_(place)][-1]


def _veiled(place: Place) -> Place:
    return place._replace(folder=_hashed(place.folder))


def _hashed(folder: str) -> str:
    return hashlib.sha256(folder.encode()).hexdigest()[:32]
