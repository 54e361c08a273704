"""Runs one statement under capture, for real or as a dry run."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

import apsw

from ....application.ports.resource import NotPreviewable, ResourceConfig, UndoConflict
from ....domain.effect import Effect
from ....domain.errors import InvalidOperation
from ....domain.operation import Operation
from ...journal.packing import PackedEffect
from ..sql.approval.digest import Mask, digest_of
from ..sql.approval.touched import Idle, touched
from ..sql.undo.merging import Merger
from ..sql.undo.triggers import Trial, needs_a_trial, triggers_of, try_reversal
from . import clock
from .capture import Capture
from .catalog import Catalog
from .connection import time_limit
from .statements import Vetted, database_errors
from .undo.identity import identity_of
from .undo.restore import restore
from .undo.triggers import trial_probe, triggers_on

_FOREIGN_KEY_FAILED = "FOREIGN KEY constraint failed"


@dataclass(frozen=True)
class Outcome:
    effect: PackedEffect
    idle: Idle
    next_keys: dict[str, range]
    read_clock: bool
    at: datetime
    index_print: int


@dataclass(frozen=True)
class StatementRunner:
    db: apsw.Connection
    catalog: Catalog
    config: ResourceConfig
    statement: Vetted

    def run(self, now: datetime, layout_of: Callable[[str], Mapping[str, Any]]) -> Outcome:
        capture = Capture(self.db, self.catalog, self.config, self.statement.reach.without_triggers)
        idle = Idle()
        try:
            with clock.held_at(now) as held:
                self._execute(capture)
            effect = PackedEffect.of(capture.batches(layout_of, idle))
        except UnicodeDecodeError:
            raise NotPreviewable(
                "uncapturable", "A row holds text that is not valid UTF-8, and cannot be captured."
            ) from None
        return Outcome(effect, idle, capture.next_keys(), held.was_read, now, capture.index_print)

    def dry_run(self, now: datetime) -> Outcome:
        with self._thrown_away():
            return self.run(now, self.layout_of)

    def require_indexes_restorable(self, now: datetime) -> None:
        """Undo rebuilds a search index through its triggers. Try that, and see that it does."""
        if all(
            self.catalog.kinds.get(table) != "virtual"
            for _, table, _ in self.statement.reach.writes
        ):
            return
        # A conflict is no verdict on the index, and rollback's own check will report it.
        with self._thrown_away(), suppress(UndoConflict):
            outcome = self.run(now, self.layout_of)
            if outcome.index_print + restore(
                self.db, self.catalog, outcome.effect, Merger(self.catalog)
            ):
                raise NotPreviewable(
                    "uncapturable",
                    "The table's triggers change a virtual table in a way that undoing the rows "
                    "would not take back.",
                )

    def trial(self, effect: Effect, mask: Mask, now: datetime) -> Trial:
        """Runs the statement once more, if its triggers could refuse or misread a reversal."""
        found = triggers_of(effect, partial(triggers_on, self.db, self.catalog))
        if not needs_a_trial(found):
            return Trial(fingerprint=found.fingerprint)
        with self._thrown_away(), time_limit(self.db, self.config):
            effect = self.run(now, self.layout_of).effect
            return try_reversal(
                effect,
                self.catalog,
                mask.clocks,
                found,
                partial(trial_probe, self.db, self.catalog, now),
            )

    def layout_of(self, table: str) -> dict[str, Any]:
        """What undo needs to know about a table, as far as a dry run knows it too."""
        layout: dict[str, Any] = {"identity": identity_of(self.db, self.catalog, table)}
        if self.catalog.tables[table].hidden_rowid:
            layout["schema_version"] = self.db.pragma("schema_version")
        return layout

    def clocks_of(self, mask: Mask, table: str) -> dict[str, list[str]]:
        """For the layout: the clocks whose later tick may be no conflict, and triggers' stamps."""
        clocks = mask.clocks.get(table, [])
        assigned = {column for name, column in self.statement.reach.assigned if name == table}
        stamps = [column for column in clocks if column not in assigned]
        is_whole_point = assigned <= set(clocks)
        return {"clocks": stamps if is_whole_point else clocks, "stamps": stamps} if clocks else {}

    def digest(self, operation: Operation, outcome: Outcome, mask: Mask, salt: bytes) -> str:
        return digest_of(
            operation,
            touched(outcome.effect, outcome.idle, self.catalog, mask),
            self.catalog,
            mask,
            salt,
            ticking=self.config.hints.ticking_columns,
            next_keys=outcome.next_keys,
            now=outcome.at,
            began=outcome.at.astimezone(),
        )

    @contextmanager
    def _thrown_away(self) -> Iterator[None]:
        self.db.execute("SAVEPOINT dry_run")
        try:
            yield
        finally:
            self.db.config(apsw.SQLITE_DBCONFIG_ENABLE_FKEY, 1)
            self.db.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 1)
            if self.db.in_transaction:
                self.db.execute("ROLLBACK TO dry_run; RELEASE dry_run")
            else:  # OR ROLLBACK, or an interrupt, has ended it.
                self.db.execute("BEGIN IMMEDIATE")

    def _execute(self, capture: Capture) -> None:
        statement = self.statement
        try:
            with database_errors(), time_limit(self.db, self.config), capture.recording():
                for _ in self.db.execute(statement.text, statement.bindings):
                    pass  # RETURNING gives rows, and the statement ends with the last of them.
                if self.db.status(apsw.SQLITE_DBSTATUS_DEFERRED_FKS)[0]:
                    raise apsw.ConstraintError(_FOREIGN_KEY_FAILED)
        except InvalidOperation as error:
            if statement.deletes and error.detail.endswith(_FOREIGN_KEY_FAILED):
                raise NotPreviewable(
                    "linked", "Other rows refer to these, and a foreign key forbids the delete."
                ) from None
            raise
