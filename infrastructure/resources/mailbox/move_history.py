"""Where the ledger has moved each message. A move gives a message a new UID, and so does its undo.

Only UIDs and hashes of folder names are stored.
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
            self._attempts.note(str(_with_hashed_folder(old)), _with_hashed_folder(new))

    def places_from(self, place: Place) -> Iterator[Place]:
        """The place itself, and each that the message went to from there, in folders that exist."""
        yield place
        at, seen = _with_hashed_folder(place), set()
        # Gmail's All Mail gives a message the same UID again, so the history can have a cycle.
        while at not in seen and (went := self._attempts.recall(str(at))):
            seen.add(at)
            at = Place(*went)
            if at.folder in self._folders:
                yield at._replace(folder=self._folders[at.folder])

    def end_of(self, place: Place) -> Place:
        return [*self.places_from(place)][-1]


def _with_hashed_folder(place: Place) -> Place:
    return place._replace(folder=_hashed(place.folder))


def _hashed(folder: str) -> str:
    return hashlib.sha256(folder.encode()).hexdigest()[:32]
