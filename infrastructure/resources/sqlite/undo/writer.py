"""Writes captured rows again, in a SQLite transaction."""

from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import contextmanager
from typing import TypeVar

import apsw

from .....application.ports.resource import ResourceConfig, UndoConflict
from .....application.ports.rewrite import Commit, Marker
from .....domain.effect import Batch, Cell, Effect
from .....domain.errors import InvalidState
from .....domain.merge import State
from ...sql import conflicts
from ...sql.schema import Table
from ...sql.undo.history import Place
from ...sql.undo.identity import Names
from ...sql.undo.merging import Merger
from ...sql.undo.transaction import held_too_long
from ...sql.undo.triggers import Refused, Triggers
from ...sql.undo.writer import RowWriter
from .. import markers
from ..catalog import Catalog
from ..connection import commit
from . import identity, triggers
from .plan import Planner
from .restore import restore

T = TypeVar("T")


class TransactionEnded(Exception):
    """A trigger refused a probe with ROLLBACK, so the work has to start again."""


class SqliteWriter(RowWriter):
    locks_rows = False

    def __init__(
        self,
        db: apsw.Connection,
        catalog: Catalog,
        config: ResourceConfig,
        attempt: str | None,
        fatal_probes: dict[int, Refused],
    ) -> None:
        """`fatal_probes` has, by their numbers, those that ended an earlier transaction."""
        super().__init__(catalog, config)
        self._db, self._catalog, self._attempt = db, catalog, attempt
        self._fatal_probes, self._probes = fatal_probes, 0
        db.set_progress_handler(lambda: self.seconds_left < 0, 10_000)

    def commit(self, receipt: str) -> Marker:
        if self._attempt is None:
            raise InvalidState("A dry run cannot commit.")
        self._db.set_progress_handler(None)
        marker = markers.write(self._db, self._attempt, receipt)
        commit(self._db)
        return marker

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        self._db.execute("SAVEPOINT step")
        try:
            yield
        except apsw.InterruptError:
            raise held_too_long(self.config) from None
        except Exception:
            if self._db.in_transaction:
                self._db.execute("ROLLBACK TO step; RELEASE step")
            raise
        self._db.execute("RELEASE step")

    def mark_undone(self, commit: Commit) -> Place:
        return markers.mark_undone(self._db, commit, self._attempt or "a dry run")

    def mark_standing(self, commit: Commit) -> None:
        markers.mark_standing(self._db, commit)

    def find_table(self, batch: Batch) -> Names:
        return identity.find_table(self._db, self._catalog, batch)

    def triggers(self, table: str) -> Triggers:
        return triggers.triggers_on(self._db, self._catalog, table)

    def read(self, batch: Batch) -> dict[int, State]:
        table = self._catalog.tables[batch.collection]
        return Planner(self._db, table, Merger(self._catalog)).rows_now(batch)

    def lock_tables(self, names: Set[str]) -> None:
        """It holds the whole file."""

    @contextmanager
    def probing(self) -> Iterator[None]:
        self._db.execute("SAVEPOINT probe")
        try:
            yield
        finally:
            if self._db.in_transaction:
                self._db.execute("ROLLBACK TO probe; RELEASE probe")

    def probe(self, effect: Effect, merger: Merger) -> Effect:
        return self._ask_triggers(lambda: triggers.probe(self._db, self._catalog, effect, merger))

    def touch(self, table: Table, columns: Sequence[str], keys: Sequence[Sequence[Cell]]) -> None:
        self._ask_triggers(lambda: triggers.touch(self._db, table, columns, keys))

    def _ask_triggers(self, ask: Callable[[], T]) -> T:
        self._probes += 1
        if refusal := self._fatal_probes.get(self._probes):
            raise refusal
        try:
            return ask()
        except Refused as refused:
            if self._db.in_transaction:
                raise
            self._fatal_probes[self._probes] = refused
            raise TransactionEnded from None

    def restore(self, effect: Effect, merger: Merger) -> None:
        for count in effect.counts:
            for written in self.triggers(count.collection).writes:
                if self._catalog.kinds.get(written) == "virtual":
                    raise UndoConflict([conflicts.index_not_kept(count.collection, written)])
        restore(self._db, self._catalog, effect, merger)
