"""A preview: from dry runs, or from a run that can still be committed."""

import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import apsw

from ....application.ports.resource import Preview, StatementFailed
from ....domain.effect import Effect
from ....domain.errors import InvalidOperation
from ....domain.operation import Operation
from ...journal.packing import PackedEffect
from ..sql.approval.digest import Mask
from ..sql.resource import CannotHold
from ..sql.undo.trial import Trial, layout_from
from .connection import keep_pages_in_memory
from .masking import Masking
from .runner import Outcome, StatementRunner
from .savepoints import thrown_away
from .undo import references

Reader = Callable[[], AbstractContextManager[apsw.Connection]]
"""Opens a connection that sees the rows as they were before the run."""


@dataclass(frozen=True)
class Previewer:
    runner: StatementRunner
    operation: Operation
    salt: bytes

    def by_dry_runs(self) -> Preview:
        runner, now = self.runner, datetime.now(UTC)
        with thrown_away(runner.db):
            outcome = self._run(now)
        mask = Masking(runner).mask(outcome, now)
        with thrown_away(runner.db):
            again = self._run(now) if runner.needs_a_reversal(outcome.effect) else outcome
            trial = runner.try_reversal(again, mask)
        return self._preview(outcome, mask, trial, lambda: nullcontext(runner.db))

    def by_real_run(self, most: float, reader: Reader) -> tuple[Preview, Outcome] | None:
        """None if it cannot be judged while its changes stand."""
        runner, db, now = self.runner, self.runner.db, datetime.now(UTC)
        keep_pages_in_memory(db)
        db.execute("SAVEPOINT real_run")
        try:
            outcome = self._run(now, most)
        except CannotHold:
            return None
        if (mask := Masking(runner).of_one_run(outcome)) is None:
            db.execute("ROLLBACK TO real_run")
            mask = Masking(runner).mask(outcome, now)
            outcome = self._run(now)
        trial = runner.try_reversal(outcome, mask)
        try:
            db.execute("RELEASE real_run")
        except apsw.SQLError:  # A trigger's RAISE(ROLLBACK) has ended the transaction.
            return None
        # Once pages have gone to the file, only a write-ahead log lets others read the old ones.
        if db.status(apsw.SQLITE_DBSTATUS_CACHE_SPILL)[0] and db.pragma("journal_mode") != "wal":
            return None
        preview = self._preview(outcome, mask, trial, reader)
        if mask.clocks or preview.pins["dangling"] or preview.pins["triggers"]:
            more = partial(layout_for_undo, runner, mask, preview.pins)
            batches = outcome.effect.batches()
            batches = (replace(it, layout={**it.layout, **more(it.collection)}) for it in batches)
            preview = replace(preview, effect=PackedEffect.of(batches))
        return preview, outcome

    def _run(self, now: datetime, most_to_hold: float = math.inf) -> Outcome:
        runner = self.runner
        try:
            return runner.run(now, runner.layout_of, most_to_hold)
        except InvalidOperation as error:
            raise StatementFailed(error.detail, runner.script.tables_read(runner.catalog)) from None

    def _preview(self, outcome: Outcome, mask: Mask, trial: Trial, reader: Reader) -> Preview:
        runner = self.runner
        return Preview(
            outcome.effect,
            runner.digest(self.operation, outcome, mask, self.salt),
            {
                "mask": mask.model_dump(),
                "dangling": self._dangling(outcome.effect, reader),
                "triggers": trial.as_json(),
            },
            unpinned=mask.unpinned_names(),
            reads=runner.script.tables_read(runner.catalog),
            notes=runner.script.script.notes,
        )

    def _dangling(self, effect: Effect, reader: Reader) -> dict[str, list[str]]:
        catalog, found = self.runner.catalog, dict[str, set[str]]()
        if next(references.linked_batches(catalog, effect), None):
            with reader() as db:
                for batch in references.linked_batches(catalog, effect):
                    for it in references.dangling(db, catalog, batch):
                        found.setdefault(batch.collection, set()).add(it.name)
        return {table: sorted(names) for table, names in found.items()}


def layout_for_undo(
    runner: StatementRunner, mask: Mask, pins: Mapping[str, Any], table: str
) -> dict[str, Any]:
    """What undo needs to know about a table, beyond its rows."""
    layout = runner.layout_of(table) | runner.clocks_of(mask, table) | layout_from(pins)
    if table in pins["dangling"]:
        layout["dangling"] = pins["dangling"][table]
    return layout
