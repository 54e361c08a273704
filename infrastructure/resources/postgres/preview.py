"""A preview: one dry run, or two on the same snapshot where values could vary."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from ....application.ports.resource import Preview
from ....domain.effect import Effect
from ....domain.operation import Operation
from ..sql.approval.digest import Mask
from ..sql.undo.merging import Merger
from ..sql.undo.triggers import Trial, needs_a_trial, triggers_of, try_reversal
from .capture import masking
from .capture.runner import StatementRunner
from .capture.unvalidated import require_restorable
from .session.pool import ResourcePool
from .session.transactions import OWN_WORK, SPELLING, UNDOING, opening, setting, timeouts
from .undo.probe import probe, triggers_on

_NOTIFIES = (
    "A trigger or a function sends a notification when this commits. Undo restores the rows, and "
    "does not take that back."
)


def preview(
    runner: StatementRunner, owners: ResourcePool, operation: Operation, salt: bytes, lost: int
) -> Preview:
    """A row that is written all the time fails every run on a snapshot, so later tries use none."""
    mask, varies = Mask(), runner.reach.may_vary
    with _snapshot(runner, owners, wanted=varies and lost < 2) as snapshot:
        reads = runner.plan(snapshot)
        outcome = runner.run()
        if varies:
            samples = masking.samples_of(runner, outcome)
            if masking.needs_a_tick(runner, outcome, samples):
                time.sleep(1)
            runner.begin_again(snapshot)
            again = runner.run()
            mask = masking.mask_of(runner, outcome, samples, again, same_data=bool(snapshot))
            masking.mask_connection(mask, runner, samples)
    trial = _trial(runner, outcome.effect, mask)
    require_restorable(runner, outcome.effect)
    notifies = (
        "pg_notify" in runner.reach.calls
        or "notify" in runner.reach.names - runner.statement.mentions.names
    )
    return Preview(
        outcome.effect,
        runner.digest(operation, outcome, mask, salt),
        {"mask": mask.model_dump(), "triggers": trial.as_json()},
        unpinned=mask.unpinned_names(),
        reads=sorted(reads | runner.read_by_functions(outcome)),
        notes=[_NOTIFIES] if notifies else [],
    )


def _trial(runner: StatementRunner, effect: Effect, mask: Mask) -> Trial:
    """Runs the statement once more, if its triggers could refuse or misread a reversal."""
    db, catalog = runner.db, runner.catalog
    found = triggers_of(effect, partial(triggers_on, catalog))
    if not needs_a_trial(found):
        return Trial(fingerprint=found.fingerprint)
    runner.begin_again(None)
    effect = runner.run(keep_open=True).effect
    db.written = None
    db.run(setting(SPELLING, UNDOING, {"row_security": catalog.agent_settings["row_security"]}))
    merger = Merger(catalog, edited_rows="write what merges")
    trial = try_reversal(
        effect,
        catalog,
        mask.clocks,
        found,
        lambda it: probe(db, catalog, runner.config, it, merger, as_owner=False),
    )
    db.reset()
    return trial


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
