"""Previews and executes an operation that changes the schema. It stands in for the resource."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from itertools import count
from typing import TypeVar

import psycopg

from .....application.ports.resource import (
    Approval,
    Keep,
    NotPreviewable,
    Preview,
    StatementFailed,
)
from .....application.ports.rewrite import Marker
from .....domain.effect import Effect
from .....domain.errors import InvalidOperation, TooLarge
from .....domain.facts import Facts
from .....domain.operation import Operation
from ...sql.dialect import POSTGRES
from ...sql.migration.migrator import Migrator, Untried, ddl_text, keyed, untried_preview
from ...sql.migration.steps import effect_of
from ...sql.resource import CannotHold
from ...sql.transactions.returning import Results
from ...sql.transactions.script import Script, require_no_table_hidden
from .. import markers
from ..capture.execution import execute
from ..capture.write_counts import WRITES, Writes, out_of_bounds
from ..database import Database
from ..session.connection import Connection
from ..session.errors import retried, schema_changed, statement_errors
from ..session.transactions import opening
from ..statements.reach import Reach
from ..statements.schema_changes import Ddl, vet_ddl
from ..statements.scripts import VettedScript, VettedStep, vet_script
from ..statements.sequences import drawn_for
from . import concurrently
from .facts import facts_of_migration
from .migration import LOCK_WAIT, Migration
from .objects import Pair, SchemaObject
from .recording import TooLargeToTry
from .steps import SchemaStep, net_changes

T = TypeVar("T")


class PostgresMigrator(Migrator):
    def __init__(self, database: Database, script: Script) -> None:
        super().__init__(script, POSTGRES)
        self.database = database

    def preview(self, operation: Operation, salt: bytes, *, may_be_slow: bool = False) -> Preview:
        tries = count()

        def work(db: Connection) -> Preview:
            migration = self._begin(db, may_be_slow=may_be_slow)
            if ddl := self._concurrent:
                with statement_errors(self.database.config):
                    return concurrently.preview(migration.owner, migration.first.catalog, ddl)
            try:
                self._run(migration)
            except Untried as untried:
                untried.places = untried.places or sorted(migration.named_by(*self._ddl))
                return _untried(untried, migration.pairs, self.ddl_as_written)
            except InvalidOperation as error:
                raise StatementFailed(error.detail, migration.named_by(*self._ddl)) from None
            made = migration.preview()
            db.reset()
            # The version also moves with a TRUNCATE, so that alone must not stop it for good.
            if migration.met_other_ddl() and (not next(tries) or made.reversibility != "exact"):
                raise schema_changed(self.database.config)
            pins = {**made.pins, "may_be_slow": may_be_slow}
            return replace(made, pins=pins, notes=[*self.script.notes, *made.notes])

        return keyed(self._retrying_for_locks(work), salt, operation.name, operation.params)

    def execute(
        self, operation: Operation, approval: Approval, attempt: str, keep: Keep
    ) -> Marker | None:
        database, pins, salt = self.database, approval.pins, approval.salt

        def work(db: Connection) -> Marker | None:
            migration = self._begin(db, may_be_slow=True, rehearses=False)
            asked = markers.is_settled(attempt), markers.execution_of(approval.action_id)
            is_settled, executed = db.ask(*asked)
            markers.require_unused(is_settled)
            markers.require_not_executed(executed)
            results, made = self._run(migration), migration.preview()
            if keyed(made, salt, operation.name, operation.params).digest != approval.digest:
                return None
            approval.on_returned(results.returned(()))
            receipt = keep(made.effect)
            return markers.commit(db, database.config, attempt, receipt, approval.action_id)

        def outside(db: Connection) -> Marker:
            catalog = database.catalogs.current(db, as_owner=True).catalog
            marking, named = (attempt, keep, approval.action_id), pins["concurrently"]
            return concurrently.apply(db, database.config, catalog, self._ddl[0], named, marking)

        return database.as_owner(outside) if self._concurrent else self._retrying_for_locks(work)

    def facts(self, texts: Sequence[str], effect: Effect, now: datetime) -> Facts:
        return facts_of_migration(self.database.resource, texts, effect, now)

    @cached_property
    def _ddl(self) -> list[Ddl]:
        found = []
        for step in self.script.steps:
            if step.kind == "schema":
                with step.named_in_errors():
                    found.append(vet_ddl(ddl_text(step)))
        return found

    @cached_property
    def _concurrent(self) -> Ddl | None:
        found = next((it for it in self._ddl if it.is_concurrent), None)
        if found and sum(it.kind != "skipped" for it in self.script.steps) > 1:
            raise InvalidOperation(
                "CONCURRENTLY cannot run in a transaction. Propose it by itself."
            )
        return found

    @cached_property
    def _vetted(self) -> VettedScript:
        return vet_script(self.script)

    def _retrying_for_locks(self, work: Callable[[Connection], T]) -> T:
        """It holds nothing between two tries for a busy table."""
        config = self.database.config
        deadline = time.monotonic() + config.limits.lock_wait_seconds

        def until_it_has_its_locks(_: int) -> T:
            while True:
                try:
                    with self.database.agents.connection() as db:
                        return work(db)
                except psycopg.errors.LockNotAvailable:
                    if time.monotonic() > deadline:
                        raise
                except CannotHold:
                    raise NotPreviewable(
                        "uncapturable",
                        "It changes rows of a table with a NOT VALID constraint after changing its "
                        "schema. Propose the two by themselves.",
                    ) from None
                time.sleep(random.uniform(0.02, 0.2))

        return retried(config, until_it_has_its_locks)

    def _begin(self, db: Connection, *, may_be_slow: bool, rehearses: bool = True) -> Migration:
        if self.script.isolation not in ("READ COMMITTED", "READ UNCOMMITTED"):
            raise InvalidOperation(
                f"A schema change cannot run at {self.script.isolation}: its snapshot would hide "
                "newer rows that it destroys, so undo would lose them. Leave the level out."
            )
        it, db.written = self.database, None
        known, [counts] = it.catalogs.begin(
            db, lambda known: opening(known.agent_settings), WRITES, as_owner=False
        )
        require_no_table_hidden(self.script.temporary, known.catalog.named)
        parts = it.config, known, it.owners, it.checker, Writes.of(counts)
        return Migration(db, *parts, set(self.script.temporary), may_be_slow, rehearses)

    def _run(self, migration: Migration) -> Results:
        db, config = migration.db, self.database.config
        run, known = _Run(migration, iter(self._ddl)), migration.first
        try:
            between = f"RESET ROLE; {known.agent_settings}"
            results = execute(db, config, self._vetted, between, True, run.carry_out)
            with self.script.ending.named_in_errors(), statement_errors(config):
                migration.keep_rows()
        except TooLarge:
            if run.has_locked_too_long:
                raise Untried.too_long(config.limits) from None
            raise
        if self.script.temporary:
            db.run("DISCARD TEMP")
        db.written = None
        return results


class _Run:
    """Follows a script's statements as they are sent, and carries out those that are DDL."""

    def __init__(self, migration: Migration, ddl: Iterator[Ddl]) -> None:
        self._migration, self._ddl, self._limits = migration, ddl, migration.config.limits
        self._savepoints: dict[str, int] = {}
        self._locked_since: float | None = None

    @property
    def has_locked_too_long(self) -> bool:
        since = self._locked_since
        return since is not None and time.monotonic() - since >= self._limits.schema_lock_seconds

    def carry_out(self, it: VettedStep) -> bool:
        """Returns whether it has run the statement itself."""
        migration, kind = self._migration, it.step.kind
        self._limit_time(may_lock=kind == "schema")
        if kind == "schema":
            migration.change(next(self._ddl))
        elif kind == "savepoint":
            migration.db.run(text := it.statement.text)
            if text.startswith("SAVEPOINT"):
                self._savepoints[text.split()[-1]] = len(migration.done)
            elif text.startswith("ROLLBACK"):
                migration.go_back(self._savepoints[text.split()[-1]])
        else:
            self._admit(it)
        return kind in ("schema", "savepoint")

    def _admit(self, it: VettedStep) -> None:
        migration, mentions = self._migration, it.statement.mentions
        catalog = migration.current_catalog().catalog
        reach = Reach(catalog, mentions, migration.config.hints.accepted_functions)
        if reach.escape:
            raise NotPreviewable("irreversible", reach.escape)
        for name in reach.own.sources:
            for why in filter(None, map(out_of_bounds, catalog.named.get(name, ()))):
                raise NotPreviewable("uncapturable", why)
        migration.require_no_new_code(reach)
        migration.note_reads(
            set(catalog.named) if "execute" in reach.own.names else reach.own.names
        )
        migration.reads |= drawn_for(catalog, reach, it.statement)
        migration.mentions.add(mentions)

    def _limit_time(self, *, may_lock: bool) -> None:
        migration, now = self._migration, time.monotonic()
        if migration.may_be_slow:
            return
        if self._locked_since is not None and not migration.locks():
            self._locked_since = None
        if self._locked_since is None and may_lock:
            self._locked_since = now
        if self.has_locked_too_long:
            raise Untried.too_long(self._limits)
        if self._locked_since is not None:
            left = min(
                self._locked_since + self._limits.schema_lock_seconds - now,
                self._limits.statement_seconds,
            )
            migration.db.run(
                f"SET LOCAL statement_timeout = {round(left * 1000) + 1}; "
                f"SET LOCAL lock_timeout = '{LOCK_WAIT}'"
            )


def _untried(untried: Untried, earlier: list[Pair], text: str) -> Preview:
    places = untried.places or ["*"]
    unknown = [SchemaObject("", "table", "", it, it, create=text, is_hidden=True) for it in places]
    pairs = [*earlier, *(untried.pairs if isinstance(untried, TooLargeToTry) else ())]
    shown = pairs or [(replace(it, create=None), it) for it in unknown]
    return untried_preview(
        effect_of([SchemaStep(shown, untried=untried.words)]), net_changes(pairs)
    )
