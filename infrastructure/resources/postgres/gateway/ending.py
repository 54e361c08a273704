"""Ends a client's transaction. One that has written commits only through the gate."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

import psycopg

from .....application.ports.gateway import ClientError, SessionEnded
from .....application.ports.resource import NotPreviewable
from .....domain.errors import InvalidRequest, LedgerError, ResourceUnavailable
from ...sql.resource import CannotHold
from ..capture.write_counts import FOREIGN_TABLE, WRITES, Writes, uses_a_foreign_table
from ..database import Database
from ..migration.migration import Migration
from ..session.connection import Connection
from ..session.errors import Raced, message_of
from ..session.scripts import text_literal
from ..statements.schema_changes import Ddl
from . import messages
from .admission import Admission
from .backend import EVERYTHING, Backend, Request, StatementError
from .committing import Asked
from .messages import OWN
from .migrating import ConcurrentIndex, MigratedTransaction, change
from .transaction import Capturing, RelayedTransaction
from .work import Bound, Work

HAS_WRITTEN = "pg_catalog.pg_current_xact_id_if_assigned() IS NOT NULL"
# A cursor WITH HOLD runs at the commit, and must not write then.
_SEAL = "pg_catalog.set_config('transaction_read_only', 'on', true)"
_COMMIT_A_READ = f"SELECT {_SEAL}, 1 / (NOT {HAS_WRITTEN})::pg_catalog.int4; COMMIT"
_OWN_SETTINGS = [
    f"pg_catalog.current_setting('safety_ledger.{it}')" for it in ("reason", "wait_seconds")
]
_LONGEST_REASON = 20_000

AnyTransaction = RelayedTransaction | MigratedTransaction | ConcurrentIndex

UNSEEN_WRITE = NotPreviewable(
    "uncapturable", "A statement wrote in a way that its words do not show, and was not captured."
)


@dataclass(frozen=True)
class Ending:
    database: Database
    db: Connection
    backend: Backend
    admission: Admission

    def commit(self, work: Work) -> None:
        """Raises `ClientError` or `StatementError`, and may then leave the transaction open."""
        statements = [it.command.text for it in work.writes] or ["COMMIT"]
        with self._server_errors():
            if work.earlier is None:
                with suppress(psycopg.errors.DivisionByZero), work.limiting_the_commit(self.db):
                    self.db.run(_COMMIT_A_READ)
                    return
                self.db.reset()
                self.admission.gate.refuse(statements, UNSEEN_WRITE)
            # So that the client gets a deferred constraint's error in the server's own words.
            self.backend.queue_own("SET CONSTRAINTS ALL IMMEDIATE")
            self.backend.exchange()
            has_written, foreign, reason, wait = self.db.ask(
                HAS_WRITTEN, FOREIGN_TABLE, *_OWN_SETTINGS
            )
            transaction = None
            with self.admission.refusing(*statements), self._letting_go_on_errors():
                if foreign:
                    raise uses_a_foreign_table(foreign)
                if has_written or work.acts_outside or work.concurrent:
                    transaction = self._as_an_action(work, reason[:_LONGEST_REASON] or None, wait)
            if transaction:
                self._through_the_gate(transaction, work)
            else:
                with work.limiting_the_commit(self.db):
                    self.db.run(f"SELECT {_SEAL}; COMMIT")

    def change_schema(self, work: Work, bound: Bound, ddl: Ddl) -> None:
        database, command = self.database, bound.command
        with self._server_errors(), self.admission.refusing(command.text), work.running_ddl():
            if work.earlier is None:
                raise UNSEEN_WRITE
            work.migration = migration = work.migration or Migration(
                self.db,
                database.config,
                database.catalogs.recent(0),
                database.owners,
                database.checker,
                work.earlier,
                self.admission.temporary,
                mentions=work.mentions,
            )
            migration.shapes = [it.command.shape for it in work.writes]
            migration.ddl_seconds = min(
                work.limits.statement_seconds, work.limits.schema_lock_seconds
            )
            try:
                if ddl.is_concurrent:
                    work.concurrent.append(ddl)
                else:
                    change(migration, ddl)
            except Raced as race:
                raise race.refusal from None
            except CannotHold:
                raise ResourceUnavailable("The schema is changing.", retry_after=5) from None
            except psycopg.Error:  # Its words can quote a value.
                self.admission.require_readable(command, migration.named_by(ddl))
                raise
            finally:
                work.earlier = migration.earlier
        self.admission.require_readable(command, migration.reads)
        work.note_done(bound)

    def roll_back(self) -> None:
        with self._server_errors():
            self.db.reset()

    def modes(self) -> str:
        """Of the open transaction, for one that is chained to it."""
        asked = (
            f"pg_catalog.current_setting('transaction_{it}')" for it in ("isolation", "read_only")
        )
        with self._server_errors():
            level, read_only = self.db.ask(*asked)
        return f"ISOLATION LEVEL {level} READ {'ONLY' if read_only == 'on' else 'WRITE'}"

    def discard_all(self) -> None:
        with self._server_errors():
            self.db.run("DISCARD ALL")
        self.admission.temporary.clear()
        self.backend.changed_settings |= self.backend.ever_changed
        self.report_settings()

    def report_settings(self) -> None:
        """The end of a transaction can set them back. The server told that to libpq alone."""
        names, self.backend.changed_settings = sorted(self.backend.changed_settings), set()
        if names:
            asked = (f"pg_catalog.current_setting({text_literal(name)})" for name in names)
            with self._server_errors():
                for name, value in zip(names, self.db.ask(*asked), strict=True):
                    self.backend.tell_setting(name, value)

    def _as_an_action(self, work: Work, reason: str | None, wait: str) -> AnyTransaction | None:
        """None if it has changed nothing after all."""
        if (migration := work.migration) and (migration.done or work.concurrent):
            migration.shapes = [it.command.shape for it in work.writes]
            migration.keep_rows()
            parts = self.database, self.db, work, migration, Asked(reason, _seconds(wait))
            return ConcurrentIndex(*parts) if work.concurrent else MigratedTransaction(*parts)
        captured = Capturing(self.database, self.db, work, self.admission.temporary)
        if not (captured.has_written or work.acts_outside):
            return None
        asked = Asked(reason, _seconds(wait))
        return RelayedTransaction(captured, work, asked, partial(self._replay, work))

    def _through_the_gate(self, transaction: AnyTransaction, work: Work) -> None:
        try:
            self.admission.gate.commit(transaction)
        except ClientError as error:
            if transaction.server_error and not isinstance(error, SessionEnded):
                raise transaction.server_error from None
            raise
        finally:
            transaction.let_go()
        for it in work.settings if transaction.was_rolled_back else ():
            with suppress(StatementError, TimeoutError, SessionEnded):  # It has committed anyway.
                self._run_again(it)

    def _replay(self, work: Work) -> Capturing | None:
        """In a new transaction, which it leaves open. None if the statements cannot be repeated."""
        if self.admission.temporary or any(it.command.copies_in for it in work.writes):
            return None
        with suppress(StatementError, TimeoutError, LedgerError, NotPreviewable, Raced):
            again = replace(work, earlier=Writes.of(*self.db.ask(WRITES, after="BEGIN")))
            for it in work.writes:
                self._run_again(it)
            return Capturing(self.database, self.db, again, set())
        return None

    def _run_again(self, it: Bound) -> None:
        """The client is not sent its answers."""
        bind = replace(it.bind, portal=OWN, statement=OWN)
        closing = messages.close(True, OWN) + messages.close(False, OWN)
        sent = messages.parse(OWN, it.command.text, it.types) + messages.bind(bind)
        self.backend.queue(
            Request(closing + sent + messages.execute(OWN), b"C", EVERYTHING + b"Hcd")
        )
        self.backend.exchange()

    @contextmanager
    def _letting_go_on_errors(self) -> Iterator[None]:
        """No lock is held while a refusal is recorded."""
        try:
            yield
        except (LedgerError, NotPreviewable, Raced, CannotHold) as error:
            self.db.reset()
            if isinstance(error, CannotHold):
                raise ResourceUnavailable(
                    "A migration is waiting for its tables.", retry_after=5
                ) from None
            raise (error.refusal if isinstance(error, Raced) else error) from None

    @contextmanager
    def _server_errors(self) -> Iterator[None]:
        """Only the first line goes on, since the rest can quote the ledger's own statements."""
        try:
            yield
        except psycopg.Error as error:
            kind = SessionEnded if self.db.closed or error.sqlstate is None else ClientError
            raise kind(error.sqlstate or "08006", message_of(error)) from None


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (seconds := float(text)) < math.inf:
            return seconds
    raise InvalidRequest(f"safety_ledger.wait_seconds must be a number, and is '{text[:40]}'.")
