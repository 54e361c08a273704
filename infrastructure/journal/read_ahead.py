"""Fetches many small journal entries in one go, for a page of a list or a check of the log."""

from collections.abc import Sequence

from ...domain.aggregate import Ref
from ..database.base import Database, among
from .entries import SqlJournal, is_intact

_SMALL = "SELECT ref, salt, CASE WHEN length(body) <= 16384 THEN body END FROM journal WHERE ref"


def small_entries(db: Database, refs: Sequence[Ref]) -> dict[Ref, tuple[bytes, bytes | None]]:
    """The salt and the body, unverified, of those in the table. A large body is None."""
    return {ref: (salt, body) for ref, salt, body in among(db, _SMALL, refs)}


class ReadAhead(SqlJournal):
    def __init__(
        self, db: Database, journal: SqlJournal, notes: Sequence[Ref], effects: Sequence[Ref] = ()
    ) -> None:
        super().__init__(db, journal.archive, journal.vault)
        self.replacements = journal.replacements
        self._fetched: dict[Ref, bytes] = {}
        self._fetch([*notes, *effects])
        parts = (self.read(ref)["parts"] for ref in effects if ref in self._fetched)
        self._fetch([some[0][2] for some in parts if len(some) == 1])

    def _fetch(self, refs: Sequence[Ref]) -> None:
        for ref, (salt, body) in small_entries(self._db, refs).items():
            if body and is_intact(ref, salt, body):
                self._fetched[ref] = body

    def body(self, ref: Ref) -> bytes:
        return self._fetched.get(ref) or super().body(ref)
