"""A PostgreSQL database as a resource.

Agents' statements run as a login of their own. Undo and the catalog need the tables' owner. The
checker reads through a pool of its own, since the action that it judges may hold a connection. A
call takes from the agents', the checker's and the owner's pool in that order, so none deadlocks.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from ....application.ports.gateway import Relay, Relayed
from ....application.ports.resource import (
    Approval,
    InScope,
    Keep,
    Preview,
    ResourceConfig,
    Uncommitted,
    UndoConflict,
)
from ....application.ports.rewrite import Commit, Marker, Writer
from ....application.settings import GatewaySettings
from ....domain.effect import Cell, ChangeCount, Effect
from ....domain.errors import InvalidOperation, StalePreview
from ....domain.operation import Operation
from ...journal.packing import PackedEffect
from ..sql.approval.digest import Mask
from ..sql.dialect import POSTGRES
from ..sql.keys import key_cells
from ..sql.migration.migrator import Migrator, migration_in
from ..sql.migration.steps import is_migration, is_of_rows
from ..sql.operations import Read, Statement, Update
from ..sql.resource import CannotHold, RelationalResource
from ..sql.schema import Column, Schema, Table, quote
from ..sql.transactions.script import Script
from ..sql.undo.identity import in_present_names
from . import markers
from .capture.runner import StatementRunner
from .capture.write_counts import Writes, earlier_writes
from .catalog.identity import find_table
from .catalog.model import Catalog
from .catalog_cache import CatalogCache
from .database import Database
from .gateway import cancelling
from .gateway.opening import open_session
from .install import coverage, installation
from .install.login import faults_of_login, login_of
from .migration.migrator import PostgresMigrator
from .migration.writer import with_a_writer
from .preview import Previewer
from .queries import Query
from .session import values
from .session.checker_pool import CheckerPool
from .session.connection import Connection
from .session.errors import own_errors, retried
from .session.pool import ResourcePool
from .session.transactions import opening
from .statements.reads import vet_read
from .statements.scripts import vet_script

T = TypeVar("T")


class PostgresResource(RelationalResource, Relayed):
    DIALECT = POSTGRES

    def __init__(self, config: ResourceConfig) -> None:
        super().__init__(config)
        self._owners = ResourcePool(config)
        self._agents = ResourcePool(config, login_of(config.setup))
        self._checker = CheckerPool(config, login_of(config.setup))
        self._catalogs = CatalogCache(config, self._owners)
        self._database = Database(self, self._owners, self._agents, self._checker, self._catalogs)

    def preview(self, operation: Operation, salt: bytes) -> Preview:
        def work(lost: int) -> Preview:
            with self._agents.connection() as db:
                runner = self._runner(db, operation)
                made = self._previewer(runner, operation, salt).by_dry_runs(lost)
            self.previewed_in[made.effect] = runner.catalog
            return made

        return retried(self.config, work)

    def apply(self, operation: Operation, approval: Approval, attempt: str, keep: Keep) -> Marker:
        mask = Mask.model_validate(approval.pins["mask"])

        def work(_: int) -> Marker:
            with self._agents.connection() as db:
                runner = self._runner(db, operation, attempt, approval.action_id)
                outcome = runner.run(approval.pins)
                if runner.digest(operation, outcome, mask, approval.salt) != approval.digest:
                    raise StalePreview(
                        "The data has changed, and this would now do something else."
                    )
                approval.on_returned(outcome.results.returned(runner.read_by_functions(outcome)))
                receipt = keep(outcome.effect)
                return markers.commit(db, self.config, attempt, receipt, approval.action_id)

        return retried(self.config, work)

    @contextmanager
    def begin(
        self, operation: Operation, salt: bytes, action_id: str, most: float
    ) -> Iterator[Uncommitted | None]:
        def work(_: int) -> Uncommitted | None:
            held.close()  # The connection of a try that lost a race.
            db = held.enter_context(self._agents.connection())
            runner = self._runner(db, operation, action_id=action_id)
            try:
                preview, outcome = self._previewer(runner, operation, salt).by_real_run(most)
            except CannotHold:
                return None
            self.previewed_in[preview.effect] = runner.catalog

            def commit(attempt: str, receipt: str) -> Marker:
                with own_errors(self.config):
                    return markers.commit(db, self.config, attempt, receipt, action_id)

            returned = outcome.results.returned(())
            can_be_approved = not runner.reach.may_vary
            return Uncommitted(
                preview, returned, commit if outcome.is_open else None, can_be_approved
            )

        with ExitStack() as held, self._checker.impatient():
            yield retried(self.config, work)

    def migrator_for(self, operation: Operation) -> Migrator | None:
        script = migration_in(operation, POSTGRES, self.config.limits)
        return PostgresMigrator(self._database, script) if script else None

    def relay(
        self, settings: GatewaySettings, run_id: str, options: Mapping[str, str]
    ) -> AbstractContextManager[Relay]:
        return open_session(self._database, settings, run_id, options)

    def cancel(self, key: bytes) -> bool:
        return cancelling.cancel(self.config, self._agents, key)

    def outcome(self, attempt: str) -> Marker | None:
        with own_errors(self.config), self._owners.connection() as db:
            installation.migrate(db, self.config)
            return markers.read_or_void(db, self.config, attempt)

    def rewrite(
        self, expected: Iterable[ChangeCount], work: Callable[[Writer], T], attempt: str | None
    ) -> T:
        return with_a_writer(self._database, list(expected), work, attempt)

    def markers_of(self, commits: Sequence[Commit]) -> Sequence[Sequence[Any]]:
        with own_errors(self.config), self._owners.connection() as db:
            installation.migrate(db, self.config)
            return markers.of(db, commits)

    def executed_after(self, sequence: int) -> set[str]:
        with own_errors(self.config), self._owners.connection() as db:
            installation.migrate(db, self.config)
            return markers.executed_after(db, sequence)

    def renaming(self) -> Callable[[Effect], Effect]:
        find = partial(find_table, self.schema())

        def followed(effect: Effect) -> Effect:
            with suppress(UndoConflict):
                return in_present_names(effect, find)[0]
            return effect

        def renamed(effect: Effect) -> Effect:
            if not is_migration(effect):
                return followed(effect)
            return PackedEffect.of(  # Its tables can have other columns in each step.
                batch
                for it in effect.batches()
                for batch in (followed(PackedEffect.of([it])).batches() if is_of_rows(it) else [it])
            )

        return renamed

    def query(self, params: Mapping[str, Any], in_scope: InScope) -> dict[str, Any]:
        read = Operation("query", dict(params)).typed(Read)
        vetted = vet_read(Statement(read.statement, read.parameters))
        with own_errors(self.config), self._agents.connection() as db:
            catalog = self._catalogs.current(db, as_owner=False).catalog
            return Query(db, catalog, self.config, vetted).result(read.max_rows, in_scope)

    def select(self, statement: Statement) -> list[Sequence[Cell]]:
        with own_errors(self.config), self._checker.connection() as (db, config):
            catalog = self._catalogs.current(db, as_owner=False).catalog
            return Query(db, catalog, config, vet_read(statement)).cells()

    def schema(self) -> Catalog:
        with own_errors(self.config), self._owners.connection() as db:
            return self._catalogs.current(db, as_owner=True).catalog

    def diagnose(self, fix: bool = False) -> list[str]:
        self._catalogs.forget()  # Roles and their settings are not part of the schema's version.
        with own_errors(self.config):
            with self._owners.connection() as db:
                if installation.is_the_ledgers_own(db, self.config):
                    return [installation.OWN_DATABASE]
                installation.migrate(db, self.config)
                found = coverage.diagnose(db, self.config, fix=fix)
            with self._agents.connection() as db:
                return faults_of_login(db) + found

    def close(self) -> None:
        self._agents.close()
        self._checker.close()
        self._owners.close()

    def statement_for(self, operation: Operation, schema: Schema[Table]) -> Statement:
        if operation.name != "update":
            return super().statement_for(operation, schema)
        # Whether a list is an array or JSON depends on its column.
        update = operation.typed(Update)
        table, where = self._rows(update, schema)
        columns = [(table.column(name), value) for name, value in update.set.items()]
        cells = ", ".join(f"{quote(c.name)} = {values.literal(it, c.type)}" for c, it in columns)
        return Statement(f"UPDATE {table.sql_name} SET {cells} WHERE {where}")

    def literal(self, value: Any) -> str:
        return values.literal(value)

    def key_filter(self, table: Table, ids: Sequence[Any]) -> str:
        if not table.key:
            raise InvalidOperation(
                f"'{table.name}' has no primary key, so its rows have no ids. Use 'sql'."
            )
        keys = [key_cells(key, table.key) for key in ids]
        if not keys:
            return "FALSE"
        names = ", ".join(map(quote, table.key))
        if len(table.key) == 1:
            return f"{names} IN ({', '.join(values.literal(cell) for (cell,) in keys)})"
        # A long list of row constructors overflows PostgreSQL's stack, and VALUES does not.
        kinds = [getattr(table.column(name), "bare_type", "text") for name in table.key]
        rows = (
            ", ".join(
                f"CAST({values.literal(cell)} AS {kind})"
                for cell, kind in zip(key, kinds, strict=True)
            )
            for key in keys
        )
        return f"({names}) IN (VALUES ({'), ('.join(rows)}))"

    def current_time(self, column: Column) -> str:
        if column.type in ("integer", "bigint", "numeric", "double precision"):
            return "EXTRACT(EPOCH FROM CURRENT_TIMESTAMP)"
        return "CURRENT_TIMESTAMP"

    def _runner(
        self,
        db: Connection,
        operation: Operation,
        attempt: str | None = None,
        action_id: str | None = None,
    ) -> StatementRunner:
        script = self.transaction_in(operation)
        mode = f"{script.isolation if script else 'READ COMMITTED'} READ WRITE"
        settled = "false" if attempt is None else markers.is_settled(attempt)
        known, [is_settled, executed, earlier] = self._catalogs.begin(
            db,
            lambda it: opening(it.agent_settings, mode),
            settled,
            markers.execution_of(action_id),
            earlier_writes(db),
            as_owner=False,
        )
        markers.require_unused(is_settled)
        markers.require_not_executed(executed)
        vetted = vet_script(script or Script.of_one(self.statement_for(operation, known.catalog)))
        met_other_ddl = partial(known.is_outdated, self._owners)
        return StatementRunner(db, known, self.config, vetted, Writes.of(earlier), met_other_ddl)

    def _previewer(self, runner: StatementRunner, operation: Operation, salt: bytes) -> Previewer:
        digest = partial(runner.digest, operation, salt=salt)
        return Previewer(runner, self._owners, self._checker, digest)
