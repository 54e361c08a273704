"""Moves a run's contents from the journal to the archive as they age, and finally removes them.

Periods count from the run's last proposal, approval or execution.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import Literal

from ...domain.action import IN_FLIGHT, WAITING
from ...domain.aggregate import LEDGER, Stamp
from ...domain.errors import InvalidState
from ...domain.principal import Caller
from ...domain.refusal import Refusal
from ...domain.run import Run
from ..access.calls import CallRecorder
from ..common.lookups import action_ids, load_action, load_run
from ..common.retries import retried_next_round, retry_on_conflict
from ..ports.clock import Clock
from ..ports.retention import Ages, Tiers
from ..ports.store import Store, VersionConflict
from ..settings import Periods

_COPY_AFTER = timedelta(minutes=15)
"""A run that has been quiet this long is copied, so that a damaged journal has a fallback."""


@dataclass
class Retention:
    store: Store
    clock: Clock
    periods: Periods
    calls: CallRecorder
    ages: Ages
    tiers: Tiers
    _tidied_at: datetime | None = field(default=None, init=False)

    def purge(self, caller: Caller, run_id: str) -> None:
        """Remove all of a run's contents now. Its events stay, and still verify."""
        with self.calls.recording(caller, "purge"):
            caller.require(to="purge a run")
            refusals = self.ages.refusals_in(run_id)
            # An ID that was only ever refused has no run, and still has contents.
            if self.store.load(Run, run_id) or not refusals:
                retry_on_conflict(lambda: self._remove(run_id, caller.name, "purged"))
            retry_on_conflict(
                lambda: self._erase_refusals(self.ages.refusals_in(run_id), caller.name)
            )
        self.tiers.tidy()

    def expire(self) -> None:
        """Remove the contents whose time is up."""
        oldest = self.clock.now() - self.periods.in_archive
        runs = self.ages.runs_idle_since(oldest, ("journal", "copied", "archive"))
        for run_id in runs:
            with retried_next_round(f"The expiry of {run_id}"):
                self._remove(run_id, LEDGER, "expired", idle_since=oldest)
        refusals = self.ages.refusals_before(oldest)
        for start in range(0, len(refusals), 1_000):
            with retried_next_round("The expiry of refusals"):
                self._erase_refusals(refusals[start : start + 1_000], LEDGER)
        if runs or refusals:
            self.tiers.tidy()

    def expire_run(self, run_id: str) -> None:
        retry_on_conflict(lambda: self._remove(run_id, LEDGER, "expired"))
        self.tiers.tidy()

    def age(self) -> None:
        """Move every run to the tier that it is due for."""
        self.expire()
        now = self.clock.now()
        leaving = self.ages.runs_idle_since(now - self.periods.in_journal, ("journal", "copied"))
        for run_id in leaving:
            self._move(run_id, Run.note_archived, evict=True)
        for run_id in self.ages.runs_idle_since(now - _COPY_AFTER, ("journal",)):
            self._move(run_id, Run.note_copied, evict=False)
        # Also hourly, to finish any removal that a crash interrupted.
        if leaving or self._tidied_at is None or now - self._tidied_at > timedelta(hours=1):
            self.tiers.tidy()
            self._tidied_at = now

    def _move(self, run_id: str, note: Callable[[Run, Stamp], None], *, evict: bool) -> None:
        def unchanged() -> None:
            if self.ages.of_run(run_id) != age:
                raise VersionConflict(run_id)

        with retried_next_round(f"The archiving of {run_id}"):
            age, run = self.ages.of_run(run_id), load_run(self.store, run_id)
            if run.rollback or run.removed or action_ids(self.store, IN_FLIGHT, run_id):
                return
            self.tiers.copy(run_id)
            note(run, self.clock.stamp())
            evicting = partial(self.tiers.evict, run_id) if evict else None
            self.store.save(run, guard=unchanged, along_with=evicting)

    def _remove(
        self,
        run_id: str,
        actor: str,
        cause: Literal["expired", "purged"],
        idle_since: datetime | None = None,
    ) -> None:
        run, stamp = load_run(self.store, run_id), self.clock.stamp(actor)
        waiting = action_ids(self.store, WAITING, run_id)
        actions = [load_action(self.store, id) for id in waiting]
        for action in actions:
            if action.status in WAITING:
                action.cancel(stamp, None)
        run.remove_contents(stamp, cause)

        def still_idle() -> None:
            age = self.ages.of_run(run_id)
            if action_ids(self.store, IN_FLIGHT, run_id):
                raise InvalidState("An action of this run is executing. Try again.", retry_after=5)
            if action_ids(self.store, WAITING, run_id) != waiting or (
                idle_since and age and age.active_at > idle_since
            ):
                raise VersionConflict(run_id)

        erasing = partial(self.tiers.erase, run_id, ())
        self.store.save(*actions, run, guard=still_idle, along_with=erasing)

    def _erase_refusals(self, ids: Sequence[str], actor: str) -> None:
        refusals = [refusal for id in ids if (refusal := self.store.load(Refusal, id))]
        for refusal in refusals:
            refusal.remove_contents(self.clock.stamp(actor))
        refs = [refusal.refused.detail for refusal in refusals]
        self.store.save(*refusals, along_with=partial(self.tiers.erase, None, refs))
