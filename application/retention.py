"""The tiers of recovery: how a run's contents age from the journal to the archive, and then go.

Periods count from the run's last proposal, approval or execution.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Literal, Protocol

from ..domain.action import IN_FLIGHT, WAITING, Status
from ..domain.aggregate import LEDGER, Ref, Stamp
from ..domain.errors import InvalidState
from ..domain.principal import Caller
from ..domain.refusal import Refusal
from ..domain.run import Run
from .recovery import left_for_later
from .refusals import refusals_recorded
from .services import Services, until_saved
from .store_port import ActionFilter, Outrun, Window

Tier = Literal["journal", "copied", "archive", "removed"]
"""The tier "copied" is in both the journal and the archive."""


@dataclass(frozen=True)
class Age:
    active_at: datetime
    tier: Tier
    written: int
    """The position of the last event that added contents."""


class Ages(Protocol):
    def of_run(self, run_id: str) -> Age | None: ...

    def runs_idle_since(self, moment: datetime, tiers: Sequence[Tier]) -> list[str]: ...

    def refusals_before(self, moment: datetime) -> list[str]: ...

    def refusals_in(self, run_id: str) -> list[str]: ...


class Tiers(Protocol):
    """Moves contents. `evict` and `erase` are called inside the commit that records them."""

    def copy(self, run_id: str) -> None:
        """Make sure that the archive has an intact copy of what the journal holds."""

    def evict(self, run_id: str) -> None:
        """Take out of the journal what the archive has."""

    def erase(self, run_id: str | None, refs: Sequence[Ref]) -> None: ...

    def tidy(self) -> None:
        """Remove the files, and the traces in the store's own log, that nothing names any more."""


class Retention:
    def __init__(self, services: Services, ages: Ages, tiers: Tiers) -> None:
        self._services, self._store, self._periods = services, services.store, services.periods
        self._ages, self._tiers = ages, tiers
        self._tidied_at: datetime | None = None

    def purge(self, caller: Caller, run_id: str) -> None:
        """Remove all of a run's contents now. Its events stay, and still verify."""
        with refusals_recorded(self._services, caller, "purge"):
            caller.require(to="purge a run")
            refusals = self._ages.refusals_in(run_id)
            # An ID that was only ever refused has no run, and still has contents.
            if self._store.load(Run, run_id) or not refusals:
                until_saved(lambda: self._remove(run_id, caller.name, "purged"))
            until_saved(lambda: self._forget(self._ages.refusals_in(run_id), caller.name))
        self._tiers.tidy()

    def expire(self) -> None:
        """Remove the contents whose time is up."""
        oldest = self._services.now() - self._periods.in_archive
        runs = self._ages.runs_idle_since(oldest, ("journal", "copied", "archive"))
        for run_id in runs:
            with left_for_later(f"The expiry of {run_id}"):
                self._remove(run_id, LEDGER, "expired", idle_since=oldest)
        refusals = self._ages.refusals_before(oldest)
        for start in range(0, len(refusals), 1_000):
            with left_for_later("The expiry of refusals"):
                self._forget(refusals[start : start + 1_000], LEDGER)
        if runs or refusals:
            self._tiers.tidy()

    def age(self) -> None:
        """Move every run to the tier that it is due for."""
        self.expire()
        now = self._services.now()
        leaving = self._ages.runs_idle_since(now - self._periods.in_journal, ("journal", "copied"))
        for run_id in leaving:
            self._move(run_id, Run.note_archived, evict=True)
        for run_id in self._ages.runs_idle_since(now - _SETTLED_AFTER, ("journal",)):
            self._move(run_id, Run.note_copied, evict=False)
        # Also now and then, for whatever a kill left half removed.
        if leaving or self._tidied_at is None or now - self._tidied_at > timedelta(hours=1):
            self._tiers.tidy()
            self._tidied_at = now

    def _move(self, run_id: str, note: Callable[[Run, Stamp], None], *, evict: bool) -> None:
        def unchanged() -> None:
            if self._ages.of_run(run_id) != age:
                raise Outrun(run_id)

        with left_for_later(f"The archiving of {run_id}"):
            age, run = self._ages.of_run(run_id), self._services.run(run_id)
            if run.rollback or run.removed or self._actions(run_id, IN_FLIGHT):
                return
            self._tiers.copy(run_id)
            note(run, self._services.stamp())
            evicting = partial(self._tiers.evict, run_id) if evict else None
            self._store.save(run, guard=unchanged, along_with=evicting)

    def _remove(
        self,
        run_id: str,
        actor: str,
        cause: Literal["expired", "purged"],
        idle_since: datetime | None = None,
    ) -> None:
        run, stamp = self._services.run(run_id), self._services.stamp(actor)
        waiting = self._actions(run_id, WAITING)
        actions = [self._services.action(id) for id in waiting]
        for action in actions:
            if action.status in WAITING:
                action.cancel(stamp, None)
        run.remove_contents(stamp, cause)

        def still_idle() -> None:
            age = self._ages.of_run(run_id)
            if self._actions(run_id, IN_FLIGHT):
                raise InvalidState("An action of this run is executing. Try again.", retry_after=5)
            if self._actions(run_id, WAITING) != waiting or (
                idle_since and age and age.active_at > idle_since
            ):
                raise Outrun(run_id)

        erasing = partial(self._tiers.erase, run_id, ())
        self._store.save(*actions, run, guard=still_idle, along_with=erasing)

    def _forget(self, ids: Sequence[str], actor: str) -> None:
        refusals = [refusal for id in ids if (refusal := self._store.load(Refusal, id))]
        for refusal in refusals:
            refusal.remove_contents(self._services.stamp(actor))
        refs = [refusal.refused.detail for refusal in refusals]
        self._store.save(*refusals, along_with=partial(self._tiers.erase, None, refs))

    def _actions(self, run_id: str, statuses: Sequence[Status]) -> list[str]:
        return [
            id
            for _, id in self._store.views.actions(
                ActionFilter(run_id=run_id, statuses=statuses), Window()
            )
        ]


_SETTLED_AFTER = timedelta(minutes=15)
"""A run that has been quiet this long is copied, so that a damaged journal has a fallback."""
