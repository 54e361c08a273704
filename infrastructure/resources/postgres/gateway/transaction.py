"""A client's transaction at its commit: what it changed, and the ways to make that final."""

import hashlib
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import Any, Literal

import psycopg

from .....application.ports.resource import (
    Approval,
    InDoubt,
    Keep,
    Preview,
    Uncommitted,
    UndoConflict,
)
from .....application.ports.rewrite import Marker, Rewrite, Written
from .....application.ports.store import VersionConflict
from .....domain.effect import ChangeCount, Effect
from .....domain.errors import InvalidOperation, StalePreview
from .....domain.facts import Facts
from .....domain.merge import same
from .....domain.operation import Operation
from ...common.effects import TRIGGER_COLUMNS, own_changes
from ...sql.approval.clocks import RunTime
from ...sql.operations import Statement
from ...sql.transactions.script import Script, Step
from .. import markers
from ..capture.digest import fingerprint_of, is_ticking, wrote_the_same
from ..capture.runner import Outcome, StatementRunner
from ..capture.write_counts import Writes
from ..database import Database
from ..preview import Previewer
from ..session.connection import Connection
from ..session.errors import RACES, message_of, own_errors, retried
from ..statements.scripts import VettedScript, VettedStep
from ..statements.vetting import Vetted
from ..undo import writer
from .work import Work

_EVERY_COLUMN = re.compile(r"(?:select|returning|[,.]) \*")
_HAS_ADVISORY_LOCKS = (
    "EXISTS (SELECT FROM pg_catalog.pg_lock_status() "
    "WHERE pid = pg_catalog.pg_backend_pid() AND locktype = 'advisory')"
)
_OF_A_HELD_CURSOR = "25006", "57014"
"""Its query runs at the commit, which fails if that writes or takes too long."""
_IF_HELD = (
    "If this has to wait, and draws other keys or times when it is run again, its rows are "
    "written as they are shown here. No notification is then sent."
)


class Capturing:
    """Reads what a transaction that is still open has changed."""

    def __init__(self, database: Database, db: Connection, work: Work, temporary: set[str]) -> None:
        self.database, self.db = database, db
        step = VettedStep(Step(Statement("")), Vetted("", [], work.mentions, False, None))
        script = Script([step.step], is_transaction=True, temporary=temporary)
        known, earlier = database.catalogs.recent(1), work.earlier or Writes({})
        vetted = VettedScript(script, [step], has_run=True)
        self.runner = StatementRunner(db, known, database.config, vetted, earlier)
        self.outcome: Outcome = self.runner.run(keep_up_to=math.inf)

    @property
    def has_written(self) -> bool:
        return self.outcome.touches > 0

    def preview(self) -> Preview:
        database = self.database
        previewer = Previewer(self.runner, database.owners, database.checker, lambda *_: "")
        with database.checker.impatient():
            preview = previewer.of_open_run(self.outcome)
        database.resource.previewed_in[preview.effect] = self.runner.catalog
        notes = [*preview.notes, _IF_HELD] if preview.acts_outside else preview.notes
        return replace(preview, reads=(), notes=notes)


class RelayedTransaction:
    """See the port `ClientTransaction`. `replay` runs the statements again, if they can be."""

    def __init__(
        self,
        captured: Capturing,
        work: Work,
        reason: str | None,
        wait_seconds: float,
        replay: Callable[[], Capturing | None],
    ) -> None:
        self._captured, self._db, self._database = captured, captured.db, captured.database
        self._preview, self._replay, self._work = captured.preview(), replay, work
        self._shapes = [it.command.shape for it in work.writes]
        self.statements: Sequence[Mapping[str, Any]] = [it.for_the_record() for it in work.writes]
        self.counts: Sequence[ChangeCount] = self._preview.effect.counts
        self.reason, self.wait_seconds = reason, wait_seconds
        self.outcome: Literal["not committed", "committed", "in doubt"] = "not committed"
        self.is_open = True
        self.was_rolled_back = False
        self.server_error: psycopg.Error | None = None
        """The server's own refusal of the commit, such as a serialization failure."""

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

    @contextmanager
    def begin(
        self, operation: Operation, salt: bytes, action_id: str, most: float
    ) -> Iterator[Uncommitted | None]:
        def commit(attempt: str, receipt: str) -> Marker:
            return self._commit_open(attempt, receipt, action_id)

        preview = replace(self._preview, digest=self.digest(salt))
        try:
            with self._database.checker.impatient():
                yield Uncommitted(preview, None, commit, True) if self.is_open else None
        except VersionConflict:  # It is claimed again, as it is.
            raise
        except BaseException:
            self.let_go()
            raise
        self.let_go()

    def apply(self, operation: Operation, approval: Approval, attempt: str, keep: Keep) -> Marker:
        if self.digest(approval.salt) != approval.digest:
            raise StalePreview("This is not the transaction that was approved.")
        effect = self._preview.effect
        try:
            if not self.is_open and self._preview.acts_outside:
                effect = self._replayed() or effect
            if self.is_open:
                return self._commit_open(attempt, keep(effect), approval.action_id)
        finally:
            self.let_go()
        return self._write_rows(attempt, keep, approval.action_id)

    def inspect(self, operation: Operation, effect: Effect | None, now: datetime) -> Facts:
        return self._database.resource.inspect(operation, effect, now)

    def statement_of(self, operation: Operation) -> str | None:
        return self._database.resource.statement_of(operation)

    @cached_property
    def _fingerprint(self) -> bytes:
        outcome, catalog = self._captured.outcome, self._captured.runner.catalog
        ran, ticking = (
            RunTime(outcome.began, outcome.ended),
            self._database.config.hints.ticking_columns,
        )
        return fingerprint_of(self._shapes, self._preview.effect, catalog, ran, ticking)

    def _replayed(self) -> Effect | None:
        """Only the statements themselves can send a trigger's notification."""
        self.is_open = True
        again = self._replay()
        if again and wrote_the_same(again.outcome.effect, self._preview.effect):
            return again.preview().effect
        self.let_go()
        return None

    def _went_by_old_values(self, rows: writer.PostgresWriter) -> bool:
        """A column that its statements name may have chosen a row, or given it its new values."""
        named = self._captured.runner.reach.own.names
        names_all = any(map(_EVERY_COLUMN.search, self._shapes))
        ticking = self._database.config.hints.ticking_columns
        for batch in own_changes(self._preview.effect).batches():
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

    def _commit_open(self, attempt: str, receipt: str, action_id: str | None) -> Marker:
        config = self._database.config
        limit = self._work.limiting_the_commit(self._db)
        with own_errors(config), self._noting_the_outcome(*_OF_A_HELD_CURSOR), limit:
            marker = markers.commit(self._db, config, attempt, receipt, action_id)
        self.is_open = False
        return marker

    def _write_rows(self, attempt: str, keep: Keep, action_id: str | None) -> Marker:
        """As a redo does: merged with what is there now, and with the triggers asked."""
        database, effect = self._database, self._preview.effect

        def write(rows: writer.PostgresWriter) -> Marker:
            try:
                written = rows.write(Rewrite([Written(effect, inverted=True)], is_redo=True))
            except UndoConflict as conflict:
                raise _overtaken(conflict.conflicts[0].collection) from None
            if written.unverified or (
                written.effect and not wrote_the_same(written.effect, effect)
            ):
                raise _overtaken(None)
            if self._went_by_old_values(rows):
                raise _overtaken(None)
            receipt = keep(written.effect or effect)
            with self._noting_the_outcome():
                return rows.commit(receipt, action_id)

        def in_a_transaction(_: int) -> Marker:
            with database.owners.connection() as db:
                return writer.rewrite(
                    db,
                    database.catalogs,
                    database.config,
                    effect.counts,
                    write,
                    attempt,
                    writer.PostgresWriter,
                )

        return retried(database.config, in_a_transaction)

    @contextmanager
    def _noting_the_outcome(self, *refusals: str) -> Iterator[None]:
        try:
            yield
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


def _overtaken(table: str | None) -> StalePreview:
    rows = f"rows of {table}" if table else "rows"
    return StalePreview(f"While it waited, someone else changed {rows} that it depends on.")
