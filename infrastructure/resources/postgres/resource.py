"""A PostgreSQL database as a resource.

Agents' statements run as a login of their own. Undo and the catalog need the tables' owner. A
call that needs both takes the login's connection first, so the two pools cannot deadlock.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ....application.resource_port import (
    UNDONE,
    Approval,
    InScope,
    Keep,
    Marker,
    Preview,
    Rehearsal,
    Site,
)
from ....domain.effect import Cell, Effect
from ....domain.errors import InvalidOperation, StalePreview
from ....domain.operation import Operation
from ..relational.digest import Mask
from ..relational.keys import key_cells
from ..relational.operations import Read, Statement, Update
from ..relational.resource import RelationalResource
from ..relational.schema import Column, Schema, Table, quote
from . import coverage, installation, markers, previewing, values
from .catalog import Catalog
from .connection import Connection
from .faults import own_errors, retried
from .knowledge import Memory
from .pool import Pool
from .reading import Reading
from .session import opening
from .statements import vet_read, vet_write
from .trial import Trial
from .tripwire import Writes, earlier_writes
from .undo import restore, undo_opening


class PostgresResource(RelationalResource):
    DIALECT = "postgres"

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._owners = Pool(site)
        self._agents = Pool(site, installation.login_of(site.setup))
        self._memory = Memory(site, self._owners)

    def preview(self, operation: Operation, salt: bytes) -> Preview:
        def work(lost: int) -> Preview:
            with self._agents.connection() as db:
                trial = self._trial(db, operation)
                return previewing.preview(trial, self._owners, operation, salt, lost)

        return retried(self.site, work)

    def apply(self, operation: Operation, approval: Approval, attempt: str, keep: Keep) -> Marker:
        mask = Mask.model_validate(approval.pins["mask"])

        def work(_: int) -> Marker:
            with self._agents.connection() as db:
                trial = self._trial(db, operation, attempt)
                outcome = trial.run(mask.clocks)
                if trial.digest(operation, outcome, mask, approval.salt) != approval.digest:
                    raise StalePreview(
                        "The data has changed, and this would now do something else."
                    )
                return markers.commit(db, self.site, attempt, keep(outcome.effect))

        return retried(self.site, work)

    def outcome(self, attempt: str) -> Marker | None:
        with own_errors(self.site), self._owners.connection() as db:
            return markers.read_or_void(db, self.site, attempt)

    @contextmanager
    def rehearsal(self) -> Iterator[Rehearsal]:
        with own_errors(self.site), self._owners.connection() as db:
            yield _Rehearsal(db, self._begin_rehearsal(db), self.site)

    def undo(self, effect: Effect, attempt: str) -> Marker:
        def work(_: int) -> Marker:
            with self._owners.connection() as db:
                known, [settled] = self._memory.begin(
                    db, partial(undo_opening, effect), markers.is_settled(attempt), as_owner=True
                )
                markers.require_unused(settled)
                restore(db, known.catalog, effect)
                return markers.commit(db, self.site, attempt, UNDONE)

        return retried(self.site, work)

    def query(self, params: Mapping[str, Any], in_scope: InScope) -> dict[str, Any]:
        read = Operation("query", dict(params)).typed(Read)
        with self._reading(Statement(read.statement, read.parameters)) as reading:
            return reading.result(read.max_rows, in_scope)

    def select(self, statement: Statement) -> list[Sequence[Cell]]:
        with self._reading(statement) as reading:
            return reading.cells()

    def schema(self) -> Catalog:
        with own_errors(self.site), self._owners.connection() as db:
            return self._memory.current(db, as_owner=True).catalog

    def diagnose(self, fix: bool = False) -> list[str]:
        self._memory.forget()  # Roles and their settings are not part of the schema's version.
        with own_errors(self.site):
            with self._owners.connection() as db:
                if installation.is_the_ledgers_own(db, self.site):
                    return [installation.OWN_DATABASE]
                found = coverage.diagnose(db, self.site.limits, self.site.setup["login"], fix=fix)
            with self._agents.connection() as db:
                return installation.faults_of_login(db) + found

    def close(self) -> None:
        self._agents.close()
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

    def _trial(self, db: Connection, operation: Operation, attempt: str | None = None) -> Trial:
        settled = "false" if attempt is None else markers.is_settled(attempt)
        known, [is_settled, earlier] = self._memory.begin(
            db, lambda it: opening(it.agent_settings), settled, earlier_writes(db), as_owner=False
        )
        markers.require_unused(is_settled)
        statement = vet_write(self.statement_for(operation, known.catalog))
        return Trial(db, known, self.site, statement, Writes.of(earlier))

    def _begin_rehearsal(self, db: Connection) -> Catalog:
        def work(_: int) -> Catalog:
            return self._memory.begin(db, partial(undo_opening, None), as_owner=True)[0].catalog

        return retried(self.site, work)

    @contextmanager
    def _reading(self, statement: Statement) -> Iterator[Reading]:
        vetted = vet_read(statement)
        with own_errors(self.site), self._agents.connection() as db:
            yield Reading(db, self._memory.current(db, as_owner=False).catalog, self.site, vetted)


@dataclass(frozen=True)
class _Rehearsal:
    db: Connection
    catalog: Catalog
    site: Site
    left_off: set[str] = field(default_factory=set)

    def undo(self, effect: Effect) -> None:
        retried(self.site, lambda _: restore(self.db, self.catalog, effect, self.left_off))
