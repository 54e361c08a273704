"""A SQLite file as a resource."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from itertools import islice, product
from pathlib import Path
from typing import Any, TypeVar

import apsw

from ....application.limits.shares import ResourceShares
from ....application.ports.resource import (
    Approval,
    InScope,
    Keep,
    Preview,
    ResourceConfig,
    Uncommitted,
)
from ....application.ports.rewrite import Commit, Marker, Writer
from ....domain.effect import Cell, ChangeCount
from ....domain.errors import InvalidOperation, StalePreview
from ....domain.operation import Operation
from ..sql.approval.digest import Mask
from ..sql.dialect import SQLITE
from ..sql.keys import key_cells
from ..sql.migration.migrator import Migrator, migration_in
from ..sql.operations import Read, Statement, cell_from
from ..sql.resource import RelationalResource, too_many_rows
from ..sql.results import bounded_result
from ..sql.schema import Column, Table, quote
from ..sql.transactions.script import Script
from ..sql.undo.triggers import Refused
from . import coverage, markers
from .catalog import Catalog, affinity, read_catalog
from .connection import commit, connect
from .masking import Masking
from .migration.migrator import SqliteMigrator
from .migration.writer import MigratingWriter
from .preview import Previewer, layout_for_undo
from .queries import reading
from .runner import StatementRunner
from .scripts import vet_script
from .undo.writer import TransactionEnded

T = TypeVar("T")


class SqliteResource(RelationalResource):
    DIALECT = SQLITE

    def __init__(self, path: Path, config: ResourceConfig) -> None:
        super().__init__(config)
        self._path = path
        self._known: Catalog | None = None
        self._turn = ResourceShares(config.name, config.limits)

    def preview(self, operation: Operation, salt: bytes) -> Preview:
        with self._writing(clock=True) as db:
            runner = self._runner(db, operation)
            preview = Previewer(runner, operation, salt).by_dry_runs()
        self.previewed_in[preview.effect] = runner.catalog
        return preview

    def apply(self, operation: Operation, approval: Approval, attempt: str, keep: Keep) -> Marker:
        mask = Mask.model_validate(approval.pins["mask"])
        with self._writing(clock=True) as db:
            markers.require_unused(db, attempt)
            markers.require_not_executed(db, approval.action_id)
            runner = self._runner(db, operation)
            layout_of = partial(layout_for_undo, runner, mask, approval.pins)
            outcome = runner.run(datetime.now(UTC), layout_of)
            if runner.digest(operation, outcome, mask, approval.salt) != approval.digest:
                raise StalePreview("The data has changed, and this would now do something else.")
            approval.on_returned(outcome.results.returned(()))
            marker = markers.write(db, attempt, keep(outcome.effect), approval.action_id)
            commit(db)
        return marker

    @contextmanager
    def begin(
        self, operation: Operation, salt: bytes, action_id: str, most: float
    ) -> Iterator[Uncommitted | None]:
        def mark_and_commit(attempt: str, receipt: str) -> Marker:
            marker = markers.write(db, attempt, receipt, action_id)
            commit(db)
            return marker

        with self._writing(clock=True) as db:
            markers.migrate(db)
            markers.require_not_executed(db, action_id)
            runner = self._runner(db, operation)
            reader = partial(connect, self._path, self.config, read_only=True)
            if (made := Previewer(runner, operation, salt).by_real_run(most, reader)) is None:
                yield None
                return
            preview, outcome = made
            self.previewed_in[preview.effect] = runner.catalog
            is_plain = Masking(runner).is_empty(outcome)
            yield Uncommitted(preview, outcome.results.returned(()), mark_and_commit, is_plain)

    def outcome(self, attempt: str) -> Marker | None:
        with self._writing() as db:
            marker = markers.read_or_void(db, attempt)
            commit(db)
        return marker

    def rewrite(
        self, expected: Iterable[ChangeCount], work: Callable[[Writer], T], attempt: str | None
    ) -> T:
        fatal_probes: dict[int, Refused] = {}
        while True:
            with suppress(TransactionEnded), self._writing() as db:
                markers.require_unused(db, attempt)
                catalog = self._catalog(db)
                return work(MigratingWriter(db, catalog, self.config, attempt, fatal_probes))

    def markers_of(self, commits: Sequence[Commit]) -> Sequence[Sequence[Any]]:
        with self._writing() as db:
            return markers.of(db, commits)

    def executed_after(self, sequence: int) -> set[str]:
        with self._writing() as db:
            return markers.executed_after(db, sequence)

    def migrator_for(self, operation: Operation) -> Migrator | None:
        script = migration_in(operation, SQLITE, self.config.limits)
        return SqliteMigrator(self, partial(self._writing, clock=True), script) if script else None

    def query(self, params: Mapping[str, Any], in_scope: InScope) -> dict[str, Any]:
        read = Operation("query", dict(params)).typed(Read)
        with self._reading(Statement(read.statement, read.parameters), in_scope) as (names, rows):
            return bounded_result(names, rows, read.max_rows, self.config.limits)

    def select(self, statement: Statement) -> list[Sequence[Cell]]:
        with self._reading(statement, lambda _: True) as (_, rows):
            taken = list(islice(rows, self.config.limits.items_per_action + 1))
        if len(taken) > self.config.limits.items_per_action:
            raise too_many_rows(self.config)
        return taken

    def schema(self) -> Catalog:
        with connect(self._path, self.config, read_only=True) as db:
            return self._catalog(db)

    def diagnose(self, fix: bool = False) -> list[str]:
        return coverage.diagnose(self._path, self.config)

    def literal(self, value: Any) -> str:
        cell = cell_from(value)
        if isinstance(cell, int) and not -(2**63) <= cell < 2**63:
            raise InvalidOperation(f"{str(cell)[:40]} is too large for a SQLite integer.")
        return apsw.format_sql_value(int(cell) if isinstance(cell, bool) else cell)

    def key_filter(self, table: Table, ids: Sequence[Any]) -> str:
        columns = table.key or ("_rowid_",)
        kinds = [affinity(table.column(name).type) for name in table.key] or ["NUMERIC"]
        rows = [
            ", ".join(map(self._key_literal, spelling))
            for key in ids
            for spelling in product(*map(_spellings, key_cells(key, columns), kinds))
        ]
        names = ", ".join(map(quote, table.key)) or columns[0]
        if len(columns) == 1:
            return f"{names} IN ({', '.join(rows)})"
        return f"({names}) IN (SELECT * FROM (VALUES ({'), ('.join(rows)})))"

    def current_time(self, column: Column) -> str:
        return "unixepoch()" if "INT" in column.type.upper() else "CURRENT_TIMESTAMP"

    def _key_literal(self, cell: Cell) -> str:
        return apsw.format_sql_value(cell) if isinstance(cell, bytes) else self.literal(cell)

    def _catalog(self, db: apsw.Connection) -> Catalog:
        self._known = catalog = read_catalog(db, self._known)
        return catalog

    def _runner(self, db: apsw.Connection, operation: Operation) -> StatementRunner:
        catalog = self._catalog(db)
        script = self.transaction_in(operation) or Script.of_one(
            self.statement_for(operation, catalog)
        )
        return StatementRunner(
            db, catalog, self.config, vet_script(db, script, catalog, self.config)
        )

    @contextmanager
    def _writing(self, *, clock: bool = False) -> Iterator[apsw.Connection]:
        # SQLite's own waiting is a poll that can starve a thread, so threads queue here first.
        with self._turn.taken(), connect(self._path, self.config, clock=clock) as db:
            yield db

    @contextmanager
    def _reading(
        self, statement: Statement, in_scope: InScope
    ) -> Iterator[tuple[list[str], Iterator[Sequence[Cell]]]]:
        with (
            connect(self._path, self.config, read_only=True) as db,
            reading(db, self._catalog(db), self.config, statement, in_scope) as result,
        ):
            yield result


def _spellings(cell: Cell, kind: str) -> list[Cell]:
    """Keys travel as text. Where a column converts nothing, try what the text spells as well."""
    spellings = [cell]
    if isinstance(cell, str):
        if re.fullmatch(r"x'(?:[0-9a-f]{2})*'", cell):
            spellings.append(bytes.fromhex(cell[2:-1]))
        elif kind == "BLOB" and re.fullmatch(r"-?[0-9]{1,19}(\.[0-9]+)?", cell):
            with suppress(ValueError):
                spellings.append(float(cell) if "." in cell else int(cell))
    elif kind == "TEXT":
        spellings = [str(cell)]
    return spellings
