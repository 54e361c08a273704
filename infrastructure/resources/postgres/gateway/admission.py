"""Decides whether one of a client's statements may run, before the server is sent it."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from .....application.ports.gateway import Bind, Gate
from .....application.ports.resource import NotPreviewable
from .....domain.errors import Forbidden, LedgerError
from ...sql.transactions.script import only_on_temporary_tables, require_no_table_hidden
from ..capture.write_counts import changes_large_objects
from ..database import Database
from ..migration.migration import Migration
from ..statements.mentions import Mentions
from ..statements.reach import Reach
from ..statements.schema_changes import Ddl, vet_ddl
from .commands import Command, as_a_schema_change, command_of
from .scope import Scope

_CATALOG_SECONDS = 1
"""How old the catalog may be for a plain read with a grant on everything."""
_MAY_TAKE_A_TRANSACTION_ID = {"nextval", "update", "share", "txid_current", "pg_current_xact_id"}
_WRITE_LARGE_OBJECTS = {
    "lo_creat", "lo_create", "lo_from_bytea", "lo_put", "lo_truncate", "lo_truncate64", "lo_unlink",
    "lowrite",
}  # fmt: skip
"""A cursor WITH HOLD runs at the commit, and before version 16 READ ONLY does not stop these."""


@dataclass(frozen=True)
class Admitted:
    command: Command
    may_write: bool = False
    acts_outside: bool = False
    scope: Scope | None = None
    """Set if its locks must be checked once it is bound."""
    may_use_a_foreign_table: bool = False


@dataclass
class Admission:
    database: Database
    gate: Gate
    temporary: set[str] = field(default_factory=set)
    """The names that the session has given to temporary tables."""
    sees_everything: bool = False

    def read(self, text: str) -> Command:
        with self.refusing(text):
            command = command_of(text)
        if not self.temporary.issuperset(command.needs_temporary):
            return as_a_schema_change(text, command.verb)
        return command

    def admit_ddl(self, command: Command) -> Ddl:
        """Its scope is checked at the commit, by all that it has changed."""
        access = self.gate.access(to_write=True)
        self.sees_everything = access.covers_all("read")
        with self.refusing(command.text):
            if not access.has("schema"):
                raise only_on_temporary_tables(command.verb)
            return vet_ddl(command.text)

    def require_readable(self, command: Command, tables: Collection[str]) -> None:
        if lacking := self.gate.access(to_write=False).lacks_to_read(tables):
            self.gate.refuse([command.text], Forbidden(f"You have no grant of {lacking}."))

    def admit(
        self, command: Command, bind: Bind, migration: Migration | None, *, has_written: bool
    ) -> Admitted:
        """After a transaction's first write, its commit checks that the schema is the same."""
        mentions = command.vetted.mentions
        writes = bool(mentions.writes) and command.runs
        access = self.gate.access(to_write=writes and not self.temporary)
        self.sees_everything = access.covers_all("read")
        if command.kind == "session":
            return Admitted(command, may_write=command.shape.startswith("discard temp"))
        with self.refusing(command.text):
            known = self.database.catalogs.recent(_CATALOG_SECONDS)
            runs_code = writes or known.reach_of_one(command.vetted).names_functions
            if migration:
                known = migration.current_catalog()
            elif (runs_code and not has_written) or not self.sees_everything:
                known = self.database.catalogs.recent(0)
            reach = known.reach_of_one(command.vetted)
            if "execute" in reach.names - mentions.names:  # A function may run what it is given.
                command = _with_strings(command, bind)
                reach = known.reach_of_one(command.vetted)
            if reach.escape:
                raise NotPreviewable("irreversible", reach.escape)
            if "hold" in reach.names and not reach.calls.isdisjoint(_WRITE_LARGE_OBJECTS):
                raise changes_large_objects()
            if _needs_write_access(command, reach):
                self.gate.access(to_write=True)
            if migration:
                migration.require_no_new_code(reach)
            if command.kind == "temporary":
                self._note_temporary(command, known.catalog.named)
            scope = Scope(known.catalog, access, command, reach)
            if command.runs and "nextval" in reach.own.names:
                scope.check_draws(bind, self.temporary)
            needs_locks = not self.sees_everything and scope.check_names()
        outside = reach.calls_functions and (reach.notifies(mentions) or bool(reach.accepted_calls))
        may_write = _may_write(command, reach)
        to_check = scope if needs_locks else None
        return Admitted(command, may_write, outside, to_check, reach.may_use_a_foreign_table)

    @contextmanager
    def refusing(self, *statements: str) -> Iterator[None]:
        try:
            yield
        except (LedgerError, NotPreviewable) as why:
            self.gate.refuse(statements, why)

    def _note_temporary(self, command: Command, real: Collection[str]) -> None:
        """The login owns no other table, so the server would refuse any DDL on one too."""
        if any(name in real for name in command.needs_temporary):
            raise only_on_temporary_tables(command.verb)
        made = [] if command.needs_temporary else [command.name]
        require_no_table_hidden(made, real)
        self.temporary.update(made)


def _needs_write_access(command: Command, reach: Reach) -> bool:
    """A refusal at the commit would come too late. A new temporary table's defaults do not run."""
    only_defines = command.kind == "temporary" and "select" not in command.vetted.mentions.names
    return command.runs and not only_defines and reach.outlasts_a_rollback


def _may_write(command: Command, reach: Reach) -> bool:
    """Where this is wrongly false, the commit finds that out, and fails."""
    if command.verb in ("prepare", "fetch", "move"):  # What made the cursor has been counted.
        return False
    return bool(
        not command.is_planned
        or command.vetted.mentions.writes
        or reach.runs_code
        or not reach.names.isdisjoint(_MAY_TAKE_A_TRANSACTION_ID)
        or any(name.startswith("lo_") for name in reach.calls)
    )


def _with_strings(command: Command, bind: Bind) -> Command:
    mentions = Mentions.of_all([command.vetted.mentions])
    for value in filter(None, bind.values):
        mentions.note_string(value.decode(errors="replace"))
    return replace(command, vetted=replace(command.vetted, mentions=mentions, shape=None))
