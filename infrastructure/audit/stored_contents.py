"""Journal entries as they are stored, whether in the journal or the archive, intact or not."""

from collections.abc import Iterable

from ...application.ports.store import LoggedEvent
from ...domain.aggregate import Ref
from ...domain.errors import ContentsUnavailable
from ..journal.entries import is_intact
from ..journal.read_ahead import small_entries
from ..store.store import SqlStore
from .verifier import Altered


class StoredContents:
    def __init__(self, store: SqlStore, of_events: Iterable[LoggedEvent]) -> None:
        self._db, self._journal = store.db, store.journal
        refs = [ref for logged in of_events for ref in logged.event.refs()]
        self._fetched, self._asked = small_entries(store.db, refs), set(refs)

    def raw(self, ref: Ref) -> tuple[bytes, bytes] | None:
        """The salt and the body, unverified."""
        salt, body = self._fetched.get(ref, (b"", None))
        if body is not None:
            return salt, body
        if (ref in self._fetched or ref not in self._asked) and (row := self._journal.row(ref)):
            return row
        for (name,) in self._db.execute("SELECT name FROM journal_archive WHERE ref = ?", (ref,)):
            return self._journal.archive.entry(name, ref)
        return None

    def body(self, ref: Ref) -> bytes | None:
        entry = self.raw(ref)
        if entry and not is_intact(ref, *entry):
            raise Altered
        return entry[1] if entry else None

    def replacements(self, ref: Ref) -> list[Ref]:
        return self._journal.replacements.of(ref)

    def has_file(self, sha256: str) -> bool:
        try:
            self._journal.vault.open(sha256).close()
        except ContentsUnavailable:
            return False
        return True
