"""A client's transaction at its commit: what it changed, and the ways to make that final."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial

from .....application.ports.resource import (
    Approval,
    Keep,
    Preview,
    Uncommitted,
)
from .....application.ports.rewrite import Marker
from .....application.ports.store import VersionConflict
from .....domain.effect import Effect
from .....domain.facts import Facts
from .....domain.operation import Operation
from ...sql.approval.clocks import RunTime
from .. import markers
from ..capture.digest import fingerprint_of, wrote_the_same
from ..capture.runner import Outcome, StatementRunner
from ..capture.write_counts import Writes
from ..database import Database
from ..migration.writer import MigratingWriter, with_a_writer
from ..preview import Previewer
from ..session.connection import Connection
from ..session.errors import own_errors
from ..statements.scripts import VettedScript
from ..undo.probe import fingerprint_of_triggers
from .committing import Asked, Committing, require_the_same_triggers
from .work import Work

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
        known, earlier = database.catalogs.recent(1), work.earlier or Writes({})
        vetted = VettedScript.already_run(work.mentions, temporary)
        met_other_ddl = partial(known.is_outdated, database.owners)
        self.runner = StatementRunner(db, known, database.config, vetted, earlier, met_other_ddl)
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


class RelayedTransaction(Committing):
    """One that changed only rows. `replay` runs the statements again, if they can be."""

    def __init__(
        self,
        captured: Capturing,
        work: Work,
        asked: Asked,
        replay: Callable[[], Capturing | None],
    ) -> None:
        super().__init__(captured.database, captured.db, work, captured.preview(), asked)
        self._captured, self._replay = captured, replay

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
        self._require_approved(approval)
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
        of_rows = fingerprint_of(self._shapes, self._preview.effect, catalog, ran, ticking)
        return of_rows + self._triggers.encode()

    @cached_property
    def _triggers(self) -> str:
        return fingerprint_of_triggers(self._preview.effect, self._captured.runner.catalog)

    def _replayed(self) -> Effect | None:
        """Only the statements themselves can send a trigger's notification."""
        self.is_open = True
        again = self._replay()
        if again and wrote_the_same(again.outcome.effect, self._preview.effect):
            return again.preview().effect
        self.let_go()
        return None

    def _commit_open(self, attempt: str, receipt: str, action_id: str | None) -> Marker:
        config = self._database.config
        limit = self._work.limiting_the_commit(self._db)
        with own_errors(config), self._noting_the_outcome(*_OF_A_HELD_CURSOR), limit:
            marker = markers.commit(self._db, config, attempt, receipt, action_id)
        self.is_open = False
        return marker

    def _write_rows(self, attempt: str, keep: Keep, action_id: str | None) -> Marker:
        effect = self._preview.effect

        def write(rows: MigratingWriter) -> Marker:
            require_the_same_triggers(effect, rows.catalog, self._triggers)
            named = self._captured.runner.reach.own.names
            receipt = keep(self._write_as_captured(rows, effect, named))
            with self._noting_the_outcome():
                return rows.commit(receipt, action_id)

        return with_a_writer(self._database, effect.counts, write, attempt)
