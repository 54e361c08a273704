"""Serves one client's messages, and keeps the server inside a transaction block while it does.

The server is never sent a client's COMMIT, and is sent every statement by the extended protocol, in
which it takes only one. So nothing can commit but through `Ending`.
"""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from .....application.ports.gateway import (
    Bind,
    Client,
    ClientError,
    Close,
    Describe,
    Execute,
    Gate,
    Message,
    Parse,
    Query,
    SessionEnded,
)
from .....application.settings import GatewaySettings
from ...sql.resource import too_slow
from ..capture.write_counts import FOREIGN_TABLE, WRITES, Writes, uses_a_foreign_table
from ..database import Database
from ..session.connection import Connection
from . import messages
from .admission import Admission, Admitted
from .backend import Backend, Request, StatementError
from .commands import Command, statements_in
from .ending import HAS_WRITTEN, Ending
from .prepared import Prepared, PreparedStatements, key_of
from .scope import LOCKED, Scope
from .work import Bound, Work

_COUNTS = f"SELECT pg_catalog.json_build_array({HAS_WRITTEN}, {WRITES})"
_FOREIGN_TABLES = f"SELECT pg_catalog.json_build_array({FOREIGN_TABLE})"
_NO_VALUES = Bind(b"", b"", (), (), ())
_FAILS = "SELECT refused_by_safety_ledger"
_HAS_FAILED = "current transaction is aborted, commands ignored until end of transaction block"
_ANY_PORTAL = Bound(Command("rows", "FETCH"), (), _NO_VALUES)


class Session:
    def __init__(
        self,
        database: Database,
        db: Connection,
        settings: GatewaySettings,
        client: Client,
        gate: Gate,
    ) -> None:
        self._config, self._settings, self._client = database.config, settings, client
        self._backend = Backend(db, client, database.config.limits.statement_seconds)
        self._admission = Admission(database, gate)
        self._ending = Ending(database, db, self._backend, self._admission)
        self._statements = PreparedStatements(settings.message_bytes)
        self._portals: dict[bytes, Bound] = {}
        self._work: Work | None = None
        """None outside a transaction."""
        self._is_skipping = False
        """After an error in an extended query, until the next Sync."""

    def serve(self) -> None:
        while True:
            message = self._receive()
            if message == "sync" or not self._is_skipping:
                self._is_skipping = not self._attempt(partial(self._handle, message))
                if isinstance(message, Query) or message in ("sync", "function call"):
                    self._become_ready()

    def _receive(self) -> Message:
        if self._work is None:
            return self._client.receive()
        idle, longest = (
            self._settings.idle_in_transaction_seconds,
            self._settings.transaction_seconds,
        )
        left = min(self._work.began + longest, self._work.must_unlock_at) - time.monotonic()
        with suppress(TimeoutError):
            if left > 0:
                return self._client.receive(min(idle, left))
        self._limit_locks()
        how = f"idle for {idle:g}" if idle < left else f"open for {longest:g}"
        raise SessionEnded(
            "25P03",
            f"Nothing was committed. The transaction was {how} seconds, which is the limit.",
            "Connect again, and send a transaction's statements together.",
        )

    def _limit_locks(self) -> None:
        """The application waits for as long as DDL keeps its tables locked."""
        self._backend.latest = self._work.must_unlock_at if self._work else math.inf
        if time.monotonic() >= self._backend.latest:
            raise SessionEnded(
                "25P03",
                "Nothing was committed. The transaction's DDL kept tables locked for "
                f"{self._config.limits.schema_lock_seconds:g} seconds, which is the limit.",
                "Connect again, and commit straight after the DDL. If it needs longer, propose the "
                "SQL as a 'transaction', which a person can allow.",
            )

    def _handle(self, message: Message) -> None:
        match message:
            case Query(text):
                self._query(text)
            case Parse():
                self._parse(message)
            case Bind():
                self._bind(message)
            case Describe():
                self._describe(message)
            case Execute():
                self._execute(message)
            case Close(is_portal, name):
                if is_portal:
                    self._portals.pop(key_of(name), None)
                else:
                    self._statements.pop(key_of(name))
                self._backend.queue(Request(messages.close(is_portal, name), b"3"))
            case "sync":
                self._backend.exchange()
            case "flush":
                self._backend.exchange()
                self._backend.tell(b"")
                self._client.flush()
            case "function call":
                raise ClientError("0A000", "The gateway takes no fast-path function calls.")
        if self._backend.is_full:
            self._backend.exchange()

    def _attempt(self, work: Callable[[], None]) -> bool:
        """If it fails, the client is sent the error, and the transaction fails as it would have."""
        try:
            try:
                work()
            except SessionEnded:
                raise
            except ClientError:
                self._backend.exchange()  # An error of an earlier message comes first.
                raise
            return True
        except SessionEnded:
            raise
        except TimeoutError:
            self._limit_locks()
            error = ClientError("57014", too_slow(self._config).detail)
            self._backend.tell(b"")
            self._client.send_error(error)
        except StatementError as error:
            self._backend.tell(self._relayed(error.fields))
        except ClientError as error:
            self._backend.tell(b"")
            self._client.send_error(error)
        self._fail()
        self._client.flush()
        return False

    def _relayed(self, fields: dict[bytes, bytes]) -> bytes:
        if not self._admission.sees_everything:  # A detail can quote a whole row.
            fields.pop(b"D", None)
        return messages.error_of(fields)

    def _fail(self) -> None:
        if self._work and not self._work.is_explicit:
            self._end(commit=False)
        elif self._work and self._backend.status == b"T":
            self._backend.queue_own(_FAILS)
            with suppress(StatementError):
                self._backend.exchange()
        if self._work:
            self._work.note_failure()
            self._limit_locks()

    def _become_ready(self) -> None:
        if self._work and not self._work.is_explicit:
            self._attempt(partial(self._end, commit=True, is_implicit=True))
        self._is_skipping = False
        self._backend.tell(messages.framed(b"Z", self._backend.status if self._work else b"I"))
        self._client.flush()

    def _query(self, text: str) -> None:
        for statement, offset in statements_in(text):
            try:
                self._parse(Parse(b"", statement, ()), hides=b"1")
                self._bind(_NO_VALUES, hides=b"2")
                self._describe(Describe(True, b""), hides=b"n")
                self._execute(Execute(b"", 0))
            except StatementError as error:
                if b"P" in error.fields:
                    error.fields[b"P"] = b"%d" % (int(error.fields[b"P"]) + offset)
                raise

    def _parse(self, it: Parse, hides: bytes = b"") -> None:
        command = self._admission.read(it.text)
        with self._admission.refusing(it.text):
            undo = self._statements.add(it.name, Prepared(command, it.types))
        if command.is_relayed or it.name:
            # Under its name the server gets nothing to run, which EXECUTE could otherwise do.
            sent = messages.parse(it.name, it.text if command.is_relayed else "", it.types)
            self._backend.queue(Request(sent, b"1", hides, if_skipped=undo))
            self._statements.has_unnamed |= not it.name
        elif not hides:
            self._backend.queue(Request(b"", messages.PARSED, if_skipped=undo))

    def _bind(self, it: Bind, hides: bytes = b"") -> None:
        prepared = self._statements.named(it.statement)
        if not prepared.command.is_relayed:
            self._portals[key_of(it.portal)] = Bound(prepared.command, (), it)
            self._backend.queue(Request(b"", b"" if hides else messages.BOUND))
            return
        has_written = self._work is not None and self._work.earlier is not None
        command = self._statements.resolved(prepared.command)
        migration = self._work.migration if self._work else None
        admitted = self._admission.admit(command, it, migration, has_written=has_written)
        work, bound = self._begin(), Bound(admitted.command, prepared.types, it, admitted.may_write)
        if bound.may_write and self._backend.status != b"E":
            self._prepare_to_write(work, bound, admitted)
        self._parse_unnamed_again(it.statement, prepared)
        self._portals[key_of(it.portal)] = bound
        self._backend.queue(Request(messages.bind(it), b"2", hides))
        if admitted.scope:
            self._check_locks(admitted.scope, has_written)
        if admitted.may_use_a_foreign_table:
            self._require_no_foreign_table(admitted.command)

    def _prepare_to_write(self, work: Work, bound: Bound, admitted: Admitted) -> None:
        def note_counts(answer: list[Any]) -> None:
            work.earlier = None if answer[0] else Writes.of(answer[1])

        with self._admission.refusing(bound.command.text):
            work.prepare_for(bound)
        work.acts_outside |= admitted.acts_outside
        if work.earlier is None:
            self._backend.queue_own(_COUNTS, note_counts)

    def _check_locks(self, scope: Scope, has_written: bool) -> None:
        oids: list[int] = []
        self._backend.queue_own(LOCKED, oids.extend)
        self._backend.exchange()
        with self._admission.refusing(scope.command.text):
            scope.check_locks(oids, has_written=has_written)

    def _require_no_foreign_table(self, command: Command) -> None:
        """Binding has locked the tables that it uses, and has run nothing."""
        names: list[str | None] = []
        self._backend.queue_own(_FOREIGN_TABLES, names.extend)
        self._backend.exchange()
        for name in filter(None, names):
            self._admission.gate.refuse([command.text], uses_a_foreign_table(name))

    def _describe(self, it: Describe, hides: bytes = b"") -> None:
        found = (
            self._portals.get(key_of(it.name)) if it.is_portal else self._statements.named(it.name)
        )
        if found and not found.command.is_relayed:
            no_parameters = b"" if it.is_portal else messages.framed(b"t", b"\0\0")
            self._backend.queue(Request(b"", b"" if hides else no_parameters + messages.NO_DATA))
            return
        if isinstance(found, Prepared):
            self._parse_unnamed_again(it.name, found)
        note = found.note_types if isinstance(found, Prepared) else None
        self._backend.queue(Request(messages.describe(it.is_portal, it.name), b"Tn", hides, note))

    def _parse_unnamed_again(self, name: bytes, prepared: Prepared) -> None:
        """libpq's own statements, at the end of each transaction, have taken its place."""
        if not (name or self._statements.has_unnamed):
            sent = messages.parse(b"", prepared.command.text, prepared.types)
            self._backend.queue(Request(sent, b"1", b"1"))
            self._statements.has_unnamed = True

    def _execute(self, it: Execute) -> None:
        bound = self._portals.get(key_of(it.portal), _ANY_PORTAL)
        command = bound.command
        if not command.is_relayed:
            self._backend.exchange()
            self._backend.tell(self._carry_out(command))
            self._limit_locks()
            return
        if bound is _ANY_PORTAL:  # It has been run before, or is a cursor.
            self._admission.gate.access(to_write=False)
        work = self._begin()
        self._backend.queue(Request(messages.execute(it.portal, it.most_rows), b"CsI"))
        idle = self._settings.idle_in_transaction_seconds
        self._backend.exchange(copy_in_seconds=idle if command.copies_in else None)
        if self._portals.pop(key_of(it.portal), None):
            work.note_done(bound)
            self._statements.has_unnamed &= not (work.migration and command.verb == "rollback")
            self._statements.note_done(command)
            self._limit_locks()

    def _carry_out(self, command: Command) -> bytes:
        """Returns the answer."""
        if command.kind == "empty":
            return messages.EMPTY
        if command.kind == "begin":
            self._backend.queue_own(command.text)
            self._backend.exchange()
            self._work = self._work or Work(self._config.limits)
            self._work.is_explicit, self._work.opening = True, command.text
            return messages.completed("BEGIN" if command.verb == "begin" else "START TRANSACTION")
        if command.kind == "schema":
            return messages.completed(self._change_schema(command))
        if command.kind == "discard":
            if self._work:
                raise ClientError("25001", "DISCARD ALL cannot run inside a transaction block")
            self._ending.discard_all()
            self._statements.clear()
            return messages.completed("DISCARD ALL")
        if command.chains and not (self._work and self._work.is_explicit):
            words = f"{command.verb.upper()} AND CHAIN can only be used in transaction blocks"
            raise ClientError("25P01", words)
        commits = command.kind == "commit" and self._backend.status != b"E"
        modes = self._work.opening if command.chains and self._work else ""
        if command.chains and self._backend.status == b"T":
            modes = f"BEGIN {self._ending.modes()}"
        if self._work:
            self._end(commit=commits)
        if command.chains:
            self._carry_out(Command("begin", modes))
        return messages.completed("COMMIT" if commits else "ROLLBACK")

    def _change_schema(self, command: Command) -> str:
        """Returns its tag."""
        if self._work and self._backend.status == b"E":
            raise ClientError("25P02", _HAS_FAILED)
        ddl = self._admission.admit_ddl(command)
        if ddl.is_concurrent and self._work:
            raise ClientError("25001", "CONCURRENTLY cannot run inside a transaction block")
        work, bound = self._begin(), Bound(command, (), _NO_VALUES, may_write=True)
        self._prepare_to_write(work, bound, Admitted(command))
        self._backend.exchange()
        self._statements.has_unnamed = False
        self._ending.change_schema(work, bound, ddl)
        if ddl.is_concurrent:
            self._end(commit=True)
        return "COMMENT" if ddl.verb == "comment" else f"{ddl.verb} {ddl.kind}".upper()

    def _begin(self) -> Work:
        if self._work is None:
            self._work = Work(self._config.limits)
            self._backend.queue_own("BEGIN")
        return self._work

    def _end(self, *, commit: bool, is_implicit: bool = False) -> None:
        work, self._work = self._work, None
        self._limit_locks()
        self._portals.clear()
        self._statements.has_unnamed = False
        try:
            if work and commit:
                self._ending.commit(work)
        except (ClientError, StatementError, TimeoutError) as error:
            if is_implicit:  # Or psql would print UPDATE 9, and then that nothing was committed.
                self._backend.take_back_completion()
            if not isinstance(error, SessionEnded):
                self._roll_back()
            raise
        if commit:
            self._backend.status = b"I"
            self._ending.report_settings()
        else:
            self._roll_back()

    def _roll_back(self) -> None:
        self._ending.roll_back()
        self._backend.status = b"I"
        self._ending.report_settings()
