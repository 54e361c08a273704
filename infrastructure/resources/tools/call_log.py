"""Markers for outside calls, kept in the ledger's store so that every server sees them."""

from ....application.ports.resource import Unknowable
from ....application.ports.rewrite import Marker
from ....domain.errors import InvalidState, StalePreview
from ...database.base import Database


class SqlCallLog:
    """A row with a subject and no receipt is a call under way. One with neither is void."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def begin(self, attempt: str, subject: str) -> None:
        with self._db.transaction():
            if self._db.execute("SELECT 1 FROM tool_calls WHERE attempt = ?", (attempt,)):
                raise InvalidState("This attempt has already been settled, so it cannot run.")
            if self._db.execute("SELECT 1 FROM tool_calls WHERE subject = ?", (subject,)):
                raise StalePreview("This very call has already been sent.")
            self._db.execute("INSERT INTO tool_calls VALUES (?, ?, NULL, NULL)", (attempt, subject))

    def finish(self, attempt: str, receipt: str | None) -> Marker | None:
        with self._db.transaction():
            if receipt is None:
                self._db.execute(
                    "UPDATE tool_calls SET subject = NULL WHERE attempt = ?", (attempt,)
                )
                return None
            [(last,)] = self._db.execute("SELECT coalesce(max(sequence), 0) FROM tool_calls")
            self._db.execute(
                "UPDATE tool_calls SET receipt = ?, sequence = ? WHERE attempt = ?",
                (receipt, last + 1, attempt),
            )
        return Marker(last + 1, receipt)

    def outcome(self, attempt: str) -> Marker | None:
        with self._db.transaction():
            self._db.execute(
                "INSERT INTO tool_calls VALUES (?, NULL, NULL, NULL) ON CONFLICT DO NOTHING",
                (attempt,),
            )
            [(subject, receipt, sequence)] = self._db.execute(
                "SELECT subject, receipt, sequence FROM tool_calls WHERE attempt = ?", (attempt,)
            )
        if receipt is not None:
            return Marker(sequence, receipt)
        if subject is not None:
            raise Unknowable("The request may have been sent, and no answer was recorded.")
        return None
