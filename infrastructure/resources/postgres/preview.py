"""A preview: one dry run, two on the same snapshot where values could vary, or the real run."""

import math
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from psycopg.errors import LockNotAvailable

from ....application.ports.resource import NotPreviewable, Preview, StatementFailed
from ....domain.effect import Effect
from ....domain.errors import InvalidOperation
from ...journal.packing import PackedEffect
from ..sql.approval.digest import Mask
from ..sql.resource import CannotHold
from ..sql.undo.merging import Merger
from ..sql.undo.trial import Trial, needs_a_trial, try_reversal
from ..sql.undo.triggers import Triggers, triggers_of
from .capture import masking
from .capture.runner import Outcome, StatementRunner
from .capture.unvalidated import require_restorable
from .session.checker_pool import CheckerPool
from .session.pool import ResourcePool
from .session.transactions import OWN_WORK, SPELLING, UNDOING, opening, setting, timeouts
from .undo.probe import probe, triggers_on

_NOTIFIES = (
    "A trigger or a function sends a notification when this commits. Undo restores the rows, and "
    "does not take that back."
)
_CALLS_OUTSIDE = (
    "A trigger or a function may call {}(), which the settings accept. A dry run may call it too, "
    "and undo does not take its calls back."
)
DRAWN_AT_RANDOM = "those that it draws at random"


@dataclass(frozen=True)
class Previewer:
    runner: StatementRunner
    owners: ResourcePool
    readers: CheckerPool
    digest: Callable[[Outcome, Mask], str]

    def by_dry_runs(self, lost: int) -> Preview:
        """A very busy row fails every run on a snapshot, so later tries use none."""
        runner = self.runner
        mask, varies = Mask(), runner.reach.may_vary
        with _snapshot(runner, self.owners, wanted=varies and lost < 2) as snapshot:
            reads = runner.plan(snapshot)
            outcome = self._run(reads)
            if varies:
                may_retry = runner.reach.reads_clock and not runner.reach.draws_at_random
                outcome, mask = self._compare(outcome, reads, snapshot, may_retry)
        triggers = self._triggers(outcome.effect)
        trial = Trial(fingerprint=triggers.fingerprint)
        if needs_a_trial(triggers):
            runner.begin_again(None)
            trial = self._trial(self._run(reads, math.inf).effect, mask, triggers)
            runner.db.reset()
        return self._preview(outcome, mask, trial, reads)

    def by_real_run(self, most: float) -> tuple[Preview, Outcome]:
        """The transaction stays open, unless it changed far more than `most` rows."""
        reads = self.runner.plan(None)
        outcome = self._run(reads, most)
        preview = self.of_open_run(outcome, reads)
        unpinned = [DRAWN_AT_RANDOM] if self.runner.reach.draws_at_random else []
        return replace(preview, unpinned=unpinned), outcome

    def of_open_run(self, outcome: Outcome, reads: frozenset[str] = frozenset()) -> Preview:
        runner = self.runner
        triggers = self._triggers(outcome.effect)
        mask = masking.mask_of_one_run(runner, outcome)
        trial = Trial(fingerprint=triggers.fingerprint)
        if needs_a_trial(triggers):
            runner.db.run("SAVEPOINT trial")
            trial = self._trial(outcome.effect, mask, triggers)
            runner.db.run("ROLLBACK TO trial; RELEASE trial")
        try:
            preview = self._preview(outcome, mask, trial, reads)
        except LockNotAvailable:
            raise CannotHold from None
        if mask.clocks or triggers.definitions:
            batches = (runner.for_undo(it, preview.pins) for it in outcome.effect.batches())
            preview = replace(preview, effect=PackedEffect.of(batches))
        return preview

    def _compare(
        self, first: Outcome, reads: Collection[str], snapshot: str | None, may_retry: bool
    ) -> tuple[Outcome, Mask]:
        """With another run. If a row has just expired, say, that run takes the first's place."""
        runner = self.runner
        samples = masking.samples_of(runner, first)
        if masking.needs_a_tick(runner, first, samples):
            time.sleep(1)
        runner.begin_again(snapshot)
        again = self._run(reads)
        try:
            mask = masking.mask_of(runner, first, samples, again, same_data=bool(snapshot))
        except NotPreviewable:
            if not may_retry:
                raise
            return self._compare(again, reads, snapshot, may_retry=False)
        masking.mask_connection(mask, runner, samples)
        return first, mask

    def _run(self, reads: Collection[str], keep_up_to: float = -1) -> Outcome:
        try:
            return self.runner.run(keep_up_to=keep_up_to)
        except InvalidOperation as error:
            raise StatementFailed(
                error.detail, {*reads, *self.runner.named_by_functions(), *self.runner.drawn_for()}
            ) from None

    def _triggers(self, effect: Effect) -> Triggers:
        return triggers_of(effect, partial(triggers_on, self.runner.catalog))

    def _trial(self, effect: Effect, mask: Mask, triggers: Triggers) -> Trial:
        """Straight after the run that had this effect. The caller throws its writes away."""
        db, catalog, config = self.runner.db, self.runner.catalog, self.runner.config
        db.written = None
        db.run(setting(SPELLING, UNDOING, {"row_security": catalog.agent_settings["row_security"]}))
        merger = Merger(catalog, edited_rows="write what merges")
        return try_reversal(
            effect,
            catalog,
            mask.clocks,
            triggers,
            lambda it: probe(db, catalog, config, it, merger, as_owner=False),
        )

    def _preview(
        self, outcome: Outcome, mask: Mask, trial: Trial, reads: frozenset[str]
    ) -> Preview:
        runner, reach = self.runner, self.runner.reach
        require_restorable(runner, outcome.effect, self.readers)
        notifies = reach.notifies(runner.script.mentions)
        outside = [_CALLS_OUTSIDE.format(name) for name in sorted(reach.accepted_calls)]
        outside += [_NOTIFIES] if notifies else []
        return Preview(
            outcome.effect,
            self.digest(outcome, mask),
            {"mask": mask.model_dump(), "triggers": trial.as_json()},
            unpinned=mask.unpinned_names(),
            reads=sorted(reads | runner.read_by_functions(outcome) | runner.drawn_for()),
            notes=[*runner.script.script.notes, *outside],
            acts_outside=bool(outside),
        )


@contextmanager
def _snapshot(
    runner: StatementRunner, owners: ResourcePool, *, wanted: bool
) -> Iterator[str | None]:
    """now() stands still within a transaction, so the runs need one each, and a third to share."""
    if not wanted:
        yield None
        return
    with owners.connection() as db:
        idle = {"idle_in_transaction_session_timeout": "0"}  # It holds no lock.
        limits = setting(timeouts(runner.config.limits, OWN_WORK), idle)
        begun = opening(limits, "REPEATABLE READ READ ONLY")
        yield db.ask("pg_catalog.pg_export_snapshot()", after=begun)[0]
