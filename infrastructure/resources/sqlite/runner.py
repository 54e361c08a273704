"""Runs an action's statements under capture, for real or as a dry run."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

import apsw

from ....application.ports.resource import NotPreviewable, ResourceConfig, UndoConflict
from ....domain.effect import Effect, shown
from ....domain.errors import InvalidOperation
from ....domain.operation import Operation
from ...journal.packing import PackedEffect
from ..common.effects import TRIGGER_COLUMNS
from ..sql.approval.digest import Mask, digest_of
from ..sql.approval.touched import Idle, touched
from ..sql.resource import too_slow
from ..sql.schema import quote
from ..sql.transactions.returning import Results
from ..sql.transactions.script import Script, Step
from ..sql.undo.merging import Merger
from ..sql.undo.trial import Trial, needs_a_trial, try_reversal
from ..sql.undo.triggers import Triggers, triggers_of
from . import clock
from .capture import Capture
from .catalog import Catalog, temporary_tables
from .connection import time_limit
from .large_integers import as_stored
from .savepoints import thrown_away
from .scripts import VettedScript
from .statements import Vetted, bindings_of, database_errors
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
    index_checksum: int
    results: Results


@dataclass(frozen=True)
class StatementRunner:
    db: apsw.Connection
    catalog: Catalog
    config: ResourceConfig
    script: VettedScript
    earlier: Results | None = None
    """For some statements in the middle of a migration: what those before them returned."""

    def run(
        self,
        now: datetime,
        layout_of: Callable[[str], Mapping[str, Any]],
        most_to_hold: float = math.inf,
    ) -> Outcome:
        capture = Capture(self.db, self.catalog, self.config, most_to_hold)
        idle = Idle()
        try:
            with clock.held_at(now) as held:
                results = self._execute(capture)
            effect = PackedEffect.of(
                capture.batches(partial(self._layout, capture, layout_of), idle)
            )
        except UnicodeDecodeError:
            raise not_utf8() from None
        keys = capture.next_keys()
        return Outcome(effect, idle, keys, held.was_read, now, capture.index_checksum, results)

    def dry_run(self, now: datetime) -> Outcome:
        with thrown_away(self.db):
            return self.run(now, self.layout_of)

    def needs_a_reversal(self, effect: Effect) -> bool:
        """Whether `try_reversal` has anything to try."""
        return self._writes_an_index or needs_a_trial(self._triggers(effect))

    def try_reversal(self, outcome: Outcome, mask: Mask) -> Trial:
        """Straight after that run: see how search indexes and triggers take its undo."""
        if self._writes_an_index:
            self._require_indexes_restorable(outcome)
        found = self._triggers(outcome.effect)
        if not needs_a_trial(found):
            return Trial(fingerprint=found.fingerprint)
        probe = partial(trial_probe, self.db, self.catalog, outcome.at)
        with thrown_away(self.db), time_limit(self.db, self.config):
            return try_reversal(outcome.effect, self.catalog, mask.clocks, found, probe)

    def layout_of(self, table: str) -> dict[str, Any]:
        """What undo needs to know about a table, as far as a dry run knows it too."""
        layout: dict[str, Any] = {"identity": identity_of(self.db, self.catalog, table)}
        if self.catalog.tables[table].hidden_rowid:
            layout["schema_version"] = self.db.pragma("schema_version")
        return layout

    def clocks_of(self, mask: Mask, table: str) -> dict[str, list[str]]:
        """For the layout: the clocks whose later tick may be no conflict, and triggers' stamps."""
        clocks = mask.clocks.get(table, [])
        assigned = {column for name, column in self.script.reach.assigned if name == table}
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

    @property
    def _writes_an_index(self) -> bool:
        writes = self.script.reach.writes
        return any(self.catalog.kinds.get(table) == "virtual" for _, table, _ in writes)

    def _layout(
        self, capture: Capture, layout_of: Callable[[str], Mapping[str, Any]], table: str
    ) -> Mapping[str, Any]:
        reach, captured = self.script.reach, capture.tables[table]
        is_kept = any(via and name == table for _, name, via in reach.writes)
        if not (self.script.script.is_transaction and is_kept) or captured.may_have_replaced:
            return layout_of(table)
        columns = enumerate(captured.table.stored)
        kept = [at for at, name in columns if (table, name) not in reach.assigned]
        return {**layout_of(table), TRIGGER_COLUMNS: kept}

    def _triggers(self, effect: Effect) -> Triggers:
        return triggers_of(effect, partial(triggers_on, self.db, self.catalog))

    def _require_indexes_restorable(self, outcome: Outcome) -> None:
        """Undo rebuilds a search index through its triggers. Try that, and see that it does."""
        # A conflict is no verdict on the index, and rollback's own check will report it.
        with thrown_away(self.db), suppress(UndoConflict):
            merger = Merger(self.catalog)
            if outcome.index_checksum + restore(self.db, self.catalog, outcome.effect, merger):
                raise NotPreviewable(
                    "uncapturable",
                    "The table's triggers change a virtual table in a way that undoing the rows "
                    "would not take back.",
                )

    def _execute(self, capture: Capture) -> Results:
        db, script, limits = self.db, self.script.script, self.config.limits
        results = self.earlier.copy() if self.earlier else Results(script, limits)
        deadline = time.monotonic() + limits.statement_seconds
        with time_limit(db, self.config):
            for step, vetted in self.script.steps:
                # The hook cannot forget a change, so it is kept from those that are rolled back.
                recording = capture.recording(vetted.reach.without_triggers)
                with step.named_in_errors(), _errors(deletes=vetted.deletes):
                    if time.monotonic() > deadline:
                        raise too_slow(self.config)
                    with nullcontext() if step.is_taken_back else recording:
                        execute_step(db, self.catalog, step, vetted, results)
        if self.earlier is None:
            end_script(db, script, deletes=any(it.deletes for _, it in self.script.steps))
        return results


def execute_step(
    db: apsw.Connection, catalog: Catalog, step: Step, vetted: Vetted, results: Results
) -> None:
    if step.kind == "skipped":
        results.add()
        return
    columns: list[str] = []

    def note_columns(cursor: apsw.Cursor, *_: Any) -> bool:
        columns[:] = [name for name, _ in cursor.get_description()]
        return True

    bindings, given = vetted.bindings, step.statement.parameters
    if (filled := results.filled_in(given)) != given:
        bindings = as_stored(db, catalog, vetted.text, bindings_of(filled))

    def rows() -> Iterator[list[Any]]:
        cursor = db.cursor()
        cursor.exec_trace = note_columns
        for n, row in enumerate(cursor.execute(vetted.text, bindings)):
            if n == 0:
                results.note_first_row(row)
            yield [shown(cell) for cell in row]

    results.add(columns, rows())


def end_script(db: apsw.Connection, script: Script, *, deletes: bool) -> None:
    """Makes the checks that were deferred to the commit, and drops the temporary tables."""
    with script.ending.named_in_errors(), _errors(deletes=deletes):
        if db.status(apsw.SQLITE_DBSTATUS_DEFERRED_FKS)[0]:
            raise apsw.ConstraintError(_FOREIGN_KEY_FAILED)
    if script.is_transaction:
        db.execute("PRAGMA defer_foreign_keys = OFF")
    for name in temporary_tables(db) if script.temporary else ():
        db.execute(f"DROP TABLE IF EXISTS temp.{quote(name)}")


def not_utf8() -> NotPreviewable:
    return NotPreviewable(
        "uncapturable", "A row holds text that is not valid UTF-8, and cannot be captured."
    )


@contextmanager
def _errors(*, deletes: bool) -> Iterator[None]:
    try:
        with database_errors():
            yield
    except InvalidOperation as error:
        if deletes and error.detail.endswith(_FOREIGN_KEY_FAILED):
            raise NotPreviewable(
                "linked", "Other rows refer to these, and a foreign key forbids the delete."
            ) from None
        raise
