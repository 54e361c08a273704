"""A preview: one dry run, or two on the same snapshot where values could vary."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from ....application.resource_port import Preview
from ....domain.operation import Operation
from ..relational.digest import Mask
from . import masking
from .pool import Pool
from .session import OWN_WORK, opening, setting, timeouts
from .trial import Trial
from .unvalidated import require_restorable

_NOTIFIES = (
    "A trigger or a function sends a notification when this commits. Undo restores the rows, and "
    "does not take that back."
)


def preview(trial: Trial, owners: Pool, operation: Operation, salt: bytes, lost: int) -> Preview:
    """A row that is written all the time fails every run on a snapshot, so later tries use none."""
    mask, varies = Mask(), trial.reach.may_vary
    with _snapshot(trial, owners, wanted=varies and lost < 2) as snapshot:
        reads = trial.plan(snapshot)
        outcome = trial.run({}, dry=True)
        if varies:
            samples = masking.samples_of(trial, outcome)
            if masking.needs_a_tick(trial, outcome, samples):
                time.sleep(1)
            trial.begin_again(snapshot)
            again = trial.run({}, dry=True)
            mask = masking.mask_of(trial, outcome, samples, again, same_data=bool(snapshot))
            masking.mask_connection(mask, trial, samples)
    require_restorable(trial, outcome.effect)
    notifies = (
        "pg_notify" in trial.reach.calls
        or "notify" in trial.reach.names - trial.statement.mentions.names
    )
    return Preview(
        outcome.effect,
        trial.digest(operation, outcome, mask, salt),
        {"mask": mask.model_dump()},
        unpinned=mask.unpinned_names(),
        reads=sorted(reads | trial.read_by_functions(outcome)),
        notes=[_NOTIFIES] if notifies else [],
    )


@contextmanager
def _snapshot(trial: Trial, owners: Pool, *, wanted: bool) -> Iterator[str | None]:
    """now() stands still within a transaction, so the runs need one each, and a third to share."""
    if not wanted:
        yield None
        return
    with owners.connection() as db:
        idle = {"idle_in_transaction_session_timeout": "0"}  # It holds no lock.
        limits = setting(timeouts(trial.site.limits, OWN_WORK), idle)
        begun = opening(limits, "REPEATABLE READ READ ONLY")
        yield db.ask("pg_catalog.pg_export_snapshot()", after=begun)[0]
