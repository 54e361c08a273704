"""What every client's transaction has once it asks to commit. See the port `ClientTransaction`."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import psycopg

from .....application.ports.resource import Approval, InDoubt, Preview, UndoConflict, Unknowable
from .....application.ports.rewrite import Rewrite, Written
from .....domain.effect import ChangeCount, Effect
from .....domain.errors import InvalidOperation, StalePreview
from .....domain.merge import same
from .....domain.operation import Operation
from ...common.effects import TRIGGER_COLUMNS, own_changes
from ...sql.approval.digest import is_ticking
from ..capture.digest import wrote_the_same
from ..catalog.model import Catalog
from ..database import Database
from ..session.connection import Connection
from ..session.errors import RACES, message_of, own_errors
from ..undo.probe import fingerprint_of_triggers
from ..undo.writer import PostgresWriter
from .work import Work

_EVERY_COLUMN = re.compile(r"(?:select|returning|[,.]) \*")
_HAS_ADVISORY_LOCKS = (
    "EXISTS (SELECT FROM pg_catalog.pg_lock_status() "
    "WHERE pid = pg_catalog.pg_backend_pid() AND locktype = 'advisory')"
)


class Asked(NamedTuple):
    """The session's own settings."""

    reason: str | None
    wait_seconds: float


class Committing(ABC):
    def __init__(
        self, database: Database, db: Connection, work: Work, preview: Preview, asked: Asked
    ) -> None:
        self._database, self._db, self._work, self._preview = database, db, work, preview
        self._shapes = [it.command.shape for it in work.writes]
        self.statements: Sequence[Mapping[str, Any]] = [it.for_the_record() for it in work.writes]
        self.counts: Sequence[ChangeCount] = preview.effect.counts
        self.reason, self.wait_seconds = asked
        self.outcome: Literal["not committed", "committed", "in doubt"] = "not committed"
        self.is_open = True
        self.was_rolled_back = False
        self.server_error: psycopg.Error | None = None
        """The server's own refusal of the commit, such as a serialization failure."""

    @property
    @abstractmethod
    def _fingerprint(self) -> bytes:
        """The same when the transaction is sent again."""

    def digest(self, salt: bytes) -> str:
        return hashlib.blake2b(self._fingerprint, key=salt, digest_size=32).hexdigest()

    def let_go(self) -> None:
        if self.is_open:
            self.is_open, self.was_rolled_back = False, True
            with suppress(psycopg.Error):  # A connection that is lost holds nothing either.
                self._db.reset()

    def keeps_locks(self) -> bool:
        """To give them up for the wait would let in what the client took them to keep out."""
        with own_errors(self._database.config):
            return bool(self._db.ask(_HAS_ADVISORY_LOCKS)[0])

    def pause(self, seconds: float) -> bool:
        """It sleeps in the server, which is where a cancel request goes."""
        with own_errors(self._database.config):
            try:
                self._db.run(
                    f"SET LOCAL statement_timeout = 0; SELECT pg_catalog.pg_sleep({seconds:f})"
                )
            except psycopg.errors.QueryCanceled:
                return False
        return True

    def preview(self, operation: Operation, salt: bytes) -> Preview:
        self.let_go()
        return replace(self._preview, digest=self.digest(salt))

    def _require_approved(self, approval: Approval) -> None:
        if self.digest(approval.salt) != approval.digest:
            raise StalePreview("This is not the transaction that was approved.")

    def _write_as_captured(self, rows: PostgresWriter, effect: Effect, named: Set[str]) -> Effect:
        """As a redo does: merged with what is there now, and with the triggers asked."""
        try:
            written = rows.write(Rewrite([Written(effect, inverted=True)], is_redo=True))
        except UndoConflict as conflict:
            raise _overtaken(conflict.conflicts[0].collection) from None
        if written.unverified or (written.effect and not wrote_the_same(written.effect, effect)):
            raise _overtaken(None)
        if self._used_values_changed_since(rows, effect, named):
            raise _overtaken(None)
        return written.effect or effect

    def _used_values_changed_since(
        self, rows: PostgresWriter, effect: Effect, named: Set[str]
    ) -> bool:
        """A column that its statements name may have chosen a row, or given it its new values."""
        names_all = any(map(_EVERY_COLUMN.search, self._shapes))
        ticking = self._database.config.hints.ticking_columns
        for batch in own_changes(effect).batches():
            places = [
                at
                for at, name in enumerate(batch.columns)
                if at not in batch.layout.get(TRIGGER_COLUMNS, ())
                and (
                    name in named or (names_all and not is_ticking(batch.collection, name, ticking))
                )
            ]
            updates = [
                (at, old, new) for at, (_, old, new) in enumerate(batch.changes) if old and new
            ]
            now = rows.read(batch) if updates and batch.layout["key"] else {}
            for place, old, new in updates:
                found = now.get(place)
                row = [found[name] for name in batch.columns] if found else new
                if any(same(old[at], new[at]) and not same(row[at], new[at]) for at in places):
                    return True
        return False

    @contextmanager
    def _noting_the_outcome(self, *refusals: str) -> Iterator[None]:
        try:
            yield
        except Unknowable:
            self.outcome = "in doubt"
            raise
        except (InDoubt, psycopg.Error) as error:
            cause = error if isinstance(error, psycopg.Error) else error.__context__
            if isinstance(cause, psycopg.Error) and cause.sqlstate in (*RACES, *refusals):
                self.server_error = cause
                raise InvalidOperation(
                    f"PostgreSQL refused the commit: {message_of(cause)}."
                ) from None
            self.outcome = "in doubt" if isinstance(error, InDoubt) else self.outcome
            raise
        self.outcome = "committed"


def require_the_same_triggers(effect: Effect, catalog: Catalog, fingerprint: str) -> None:
    """Rows that are written as captured have only what the triggers of that time made of them."""
    has_its_tables = all(it.collection in catalog.tables for it in effect.counts)
    if not has_its_tables or fingerprint_of_triggers(effect, catalog) != fingerprint:
        raise StalePreview("While it waited, someone changed its tables or their triggers.")


def _overtaken(table: str | None) -> StalePreview:
    rows = f"rows of {table}" if table else "rows"
    return StalePreview(f"While it waited, someone else changed {rows} that it depends on.")
