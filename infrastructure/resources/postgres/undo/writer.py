"""Writes captured rows again, in a transaction of the tables' owner that makes way for others.

PostgreSQL aborts whichever session finds a deadlock, and a session looks once, when it has waited
for `deadlock_timeout`. So the ledger waits for a lock only for a small part of that time, and
then lets go of everything and starts again. Once someone could have waited for it nearly that
long, it does not wait for a row at all.
"""

import random
import time
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

import psycopg

from .....application.ports.resource import ResourceConfig, UndoConflict
from .....application.ports.rewrite import Commit, Marker, Rewrite, Rewritten
from .....domain.effect import Batch, Cell, ChangeCount, Effect, affected_count
from .....domain.errors import InvalidState
from .....domain.merge import Conflict, State
from ....journal.packing import BATCH_ITEMS, PackedEffect
from ...sql.schema import Table
from ...sql.undo.history import Place
from ...sql.undo.identity import Names
from ...sql.undo.merging import Merger
from ...sql.undo.transaction import held_too_long
from ...sql.undo.triggers import Triggers
from ...sql.undo.writer import RowWriter
from .. import markers
from ..catalog import identity
from ..catalog.model import Catalog
from ..catalog_cache import CachedCatalog, CatalogCache
from ..install import coverage
from ..session.connection import Connection
from ..session.errors import own_errors
from ..session.transactions import opening, savepoint, setting
from . import probe
from .plan import Planner
from .restore import restore
from .triggers import NeedsSwitches, Switches

T = TypeVar("T")
W = TypeVar("W", bound="PostgresWriter")

_PART_OF_DEADLOCK_TIMEOUT = 1 / 20
_SAFE_PART = 0.8
_TRIES_OF_A_WRITE = 5
_IS_AWAITED = (
    "EXISTS (SELECT FROM pg_catalog.pg_locks WHERE NOT granted "
    "AND pg_catalog.pg_backend_pid() = ANY (pg_catalog.pg_blocking_pids(pid)))"
)
_MAKE_WAY = ("55P03", "40P01")
_SETTLED_BY_A_PERSON = (
    "It broke off while the index was built or dropped CONCURRENTLY, and a person settled its "
    "outcome, so the ledger has no record of what it changed. Drop or build that index yourself, "
    "and skip this conflict to roll back the rest."
)


def rewrite(
    db: Connection,
    catalogs: CatalogCache,
    config: ResourceConfig,
    expected: Sequence[ChangeCount],
    work: Callable[[W], T],
    attempt: str | None,
    kind: type[W],
) -> T:
    """It goes on trying for a busy table or row for `lock_wait_seconds`."""
    switches, version, deadline = Switches(), None, None
    if any(
        it.gap == "outdated"
        for it in catalogs.current(db, as_owner=True).catalog.relations.values()
    ):
        coverage.cover(db, config, ["outdated"])  # Those that the migration found busy.
    while True:
        try:
            settled = "false" if attempt is None else markers.is_settled(attempt)
            known, [is_settled] = catalogs.begin(
                db, lambda it: _opening(it, config, expected), settled, as_owner=True
            )
            markers.require_unused(is_settled)
            if known.catalog.version != version:
                switches, version = Switches(), known.catalog.version
            switches.add(known.catalog, expected)
            return work(kind(db, known.catalog, config, attempt, switches))
        except NeedsSwitches:
            db.run("ROLLBACK")
        except psycopg.Error as error:
            if error.sqlstate == "57014":
                raise held_too_long(config) from None
            deadline = deadline or time.monotonic() + config.limits.lock_wait_seconds
            is_busy = error.sqlstate in _MAKE_WAY or "concurrently updated" in str(error)
            if not is_busy or time.monotonic() > deadline:
                raise
            db.run("ROLLBACK")
            time.sleep(random.uniform(0.005, 0.05))


def _opening(known: CachedCatalog, config: ResourceConfig, expected: Sequence[ChangeCount]) -> str:
    """The lock is only that of a reader. It keeps migrations of these tables out."""
    catalog, longest = known.catalog, config.limits.rollback_seconds
    times = {"lock_timeout": _patience(catalog, config), "statement_timeout": longest}
    own = setting({name: _milliseconds(seconds) for name, seconds in times.items()})
    sql = f"{opening(known.undo_settings)}; {own}; SET CONSTRAINTS ALL IMMEDIATE"
    tables = sorted(catalog.tables.keys() & {count.collection for count in expected})
    names = ", ".join(catalog.tables[name].relation.own_rows for name in tables)
    return f"{sql}; LOCK {names} IN ACCESS SHARE MODE" if names else sql


def _patience(catalog: Catalog, config: ResourceConfig) -> float:
    return min(
        catalog.deadlock_seconds * _PART_OF_DEADLOCK_TIMEOUT, config.limits.lock_wait_seconds
    )


def _milliseconds(seconds: float) -> str:
    return str(max(1, round(seconds * 1000)))


class PostgresWriter(RowWriter):
    def __init__(
        self,
        db: Connection,
        catalog: Catalog,
        config: ResourceConfig,
        attempt: str | None,
        switches: Switches,
    ) -> None:
        super().__init__(catalog, config)
        self._db, self._catalog, self._attempt, self._switches = db, catalog, attempt, switches
        self._switch_on = switches.switch_off(db, catalog)
        self.notes += switches.notes(catalog)
        db.waits_for_rows_until = self.began + catalog.deadlock_seconds * _SAFE_PART

    def write(self, rewrite: Rewrite) -> Rewritten:
        """A row that is busy for a moment does not cost all the work before it."""
        if time.monotonic() > self._db.waits_for_rows_until:
            self._choose_how_to_wait(
                sum(affected_count(it.effect.counts) for it in rewrite.reverses)
            )
        for _ in range(_TRIES_OF_A_WRITE - 1):
            try:
                return super().write(rewrite)
            except psycopg.errors.LockNotAvailable as error:
                if error.diag.source_function == "ProcessInterrupts":  # It waited: no NOWAIT.
                    raise
                time.sleep(random.uniform(0, 0.02))
        return super().write(rewrite)

    def _choose_how_to_wait(self, rows: int) -> None:
        """While nobody waits for this transaction, nobody is about to look for a deadlock in it."""
        began, wait = time.monotonic(), _patience(self._catalog, self.config)
        if self._db.ask(_IS_AWAITED) == [False]:
            self._db.waits_for_rows_until = began + self._catalog.deadlock_seconds * _SAFE_PART
        elif rows <= BATCH_ITEMS:
            wait = 0  # Keys' checks take no NOWAIT. A large write must wait to extend its files.
        self._db.run(setting({"lock_timeout": _milliseconds(wait)}))

    def commit(self, receipt: str, action_id: str | None = None) -> Marker:
        if self._attempt is None:
            raise InvalidState("A dry run cannot commit.")
        with own_errors(self.config):
            if self._switch_on:
                self._db.run(self._switch_on)
            return markers.commit(self._db, self.config, self._attempt, receipt, action_id)

    def savepoint(self) -> AbstractContextManager[None]:
        return savepoint(self._db)

    def mark_undone(self, commit: Commit) -> Place:
        place = markers.mark_undone(self._db, commit, self._attempt or "a dry run")
        if place == "missing" and markers.was_begun_outside(self._db, commit.attempt or ""):
            raise UndoConflict([Conflict(None, None, _SETTLED_BY_A_PERSON)])
        return place

    def mark_standing(self, commit: Commit) -> None:
        markers.mark_standing(self._db, commit)

    def find_table(self, batch: Batch) -> Names:
        return identity.find_table(self._catalog, batch)

    def triggers(self, table: str) -> Triggers:
        return probe.triggers_on(self._catalog, table)

    def read(self, batch: Batch) -> dict[int, State]:
        effect = PackedEffect.of([] if batch.layout["key"] else [batch])  # Twins are found by it.
        return Planner(self._db, self._catalog, effect, batch, Merger(self._catalog)).rows_now(
            batch
        )

    def lock_tables(self, names: Set[str]) -> None:
        catalog, busy = self._catalog, self._switches.busy
        tables = {it.oid for name in names for it in catalog.family(catalog.tables[name].relation)}
        if not tables <= busy:
            busy |= tables
            raise NeedsSwitches

    @contextmanager
    def probing(self) -> Iterator[None]:
        self._db.run(f"SAVEPOINT probe; SET LOCAL safety_ledger.capture = on; {self._switch_on}")
        try:
            yield
        finally:
            if not self._db.closed:
                self._db.run("ROLLBACK TO probe; RELEASE probe")

    def probe(self, effect: Effect, merger: Merger) -> Effect:
        return probe.probe(self._db, self._catalog, self.config, effect, merger, as_owner=True)

    def touch(self, table: Table, columns: Sequence[str], keys: Sequence[Sequence[Cell]]) -> None:
        probe.touch(self._db, self._catalog.tables[table.name], columns, keys)

    def restore(self, effect: Effect, merger: Merger) -> None:
        if self._switches.add(self._catalog, [count.inverse() for count in effect.counts]):
            raise NeedsSwitches
        restore(self._db, self._catalog, effect, merger, self._switches)
