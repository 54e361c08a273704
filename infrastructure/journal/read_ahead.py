"""Fetches many small journal entries in one go, for a page of a list or a check of the log."""

from collections.abc import Sequence

from ...domain.aggregate import Ref
from ..database.base import Database, among
from .entries import SqlJournal, is_intact

_SMALL_BYTES, _FEW_PARTS = 2**14, 8
_SMALL = (
    f"SELECT ref, salt, CASE WHEN length(body) <= {_SMALL_BYTES} THEN body END "
    "FROM journal WHERE ref"
)
_ARCHIVED = "SELECT name, ref FROM journal_archive WHERE ref"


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
        self._fetch([ref for some in parts if len(some) <= _FEW_PARTS for _, _, ref in some])

    def _fetch(self, refs: Sequence[Ref]) -> None:
        found = small_entries(self._db, refs)
        for name, ref in sorted(among(self._db, _ARCHIVED, [it for it in refs if it not in found])):
            if entry := self.archive.entry(name, ref, _SMALL_BYTES):
                found[ref] = entry
        for ref, (salt, body) in found.items():
            if body and is_intact(ref, salt, body):
                self._fetched[ref] = body

    def body(self, ref: Ref) -> bytes:
        return self._fetched.get(ref) or super().body(ref)
