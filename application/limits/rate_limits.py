"""Limits an agent's proposals, waiting actions, refusals and dry runs: the `flood` settings.

Actions that are approved or run unattended leave the queue, so heavy honest use stays within them.
"""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from ...domain.errors import RateLimited
from ...domain.oversight.settings import OversightSettings
from ...domain.oversight.tally import Tally
from ..ports.clock import Clock
from ..ports.oversight_views import OversightViews


@dataclass(frozen=True)
class _DryRuns:
    """By agent, for this process alone: a dry run leaves no event for the store to count."""

    began: dict[str, list[datetime]] = field(default_factory=dict)
    running: set[str] = field(default_factory=set)
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass(frozen=True)
class RateLimits:
    clock: Clock
    settings: OversightSettings
    oversight_views: OversightViews
    _dry_runs: _DryRuns = field(default_factory=_DryRuns, init=False)

    def recent(self, agent: str) -> Tally:
        period = timedelta(minutes=self.settings.of(agent).flood.minutes)
        return self.oversight_views.since(agent, self.clock.now() - period)

    def require_within_limits(self, agent: str) -> None:
        """Called before the dry run, which is what puts load on the resource."""
        flood, recent = self.settings.of(agent).flood, self.recent(agent)
        if error := self.too_many_refusals(agent, recent):
            raise error
        if flood.proposals is not None and recent.proposed >= flood.proposals:
            raise RateLimited(
                f"You have made {recent.proposed:,} proposals within {flood.minutes:g} minutes, "
                "which is the limit. Slow down.",
                retry_after=_seconds_after(flood.minutes),
            )
        self.require_queue_room(agent)

    def require_queue_room(self, agent: str) -> None:
        most = self.settings.of(agent).flood.waiting
        if most is not None and (waiting := self.oversight_views.waiting(agent)) >= most:
            raise RateLimited(
                f"{waiting:,} of your actions are pending or blocked, which is the limit. Wait "
                "for a person to decide, or cancel some.",
                retry_after=60,
            )

    def too_many_refusals(self, agent: str, recent: Tally) -> RateLimited | None:
        flood = self.settings.of(agent).flood
        if flood.refusals is None or recent.refused < max(flood.refusals, 1):
            return None
        return RateLimited(
            f"{recent.refused:,} of your calls were refused within {flood.minutes:g} minutes, "
            "which is the limit. Stop, and read why they were.",
            retry_after=_seconds_after(flood.minutes),
        )

    @contextmanager
    def only_dry_run(self, agent: str) -> Iterator[None]:
        """Refuses the agent another dry run until the block ends."""
        with self._dry_runs.lock:
            if agent in self._dry_runs.running:
                raise RateLimited(
                    "You have a dry run in progress, and may have one at a time. Wait for it.",
                    retry_after=1,
                )
            self._dry_runs.running.add(agent)
        try:
            yield
        finally:
            with self._dry_runs.lock:
                self._dry_runs.running.remove(agent)

    def count_dry_run(self, agent: str) -> Callable[[], None]:
        """Counts it beforehand, so that racing calls gain nothing. Returns how to refund it."""
        flood, now = self.settings.of(agent).flood, self.clock.now()
        if flood.dry_runs is None:
            return lambda: None
        period = timedelta(minutes=flood.minutes)
        with self._dry_runs.lock:
            began = self._dry_runs.began.setdefault(agent, [])
            began[:] = [at for at in began if now < at + period]
            if len(began) >= flood.dry_runs:
                raise RateLimited(
                    f"You have had {len(began):,} dry runs, or rollbacks that ended in a conflict, "
                    f"within {flood.minutes:g} minutes, which is the limit. Wait, or ask a "
                    "reviewer to roll this back.",
                    retry_after=math.ceil((min(began, default=now) + period - now).total_seconds()),
                )
            began.append(now)

        def refund() -> None:
            with self._dry_runs.lock, suppress(ValueError):  # It may have left the period.
                began.remove(now)

        return refund


def _seconds_after(minutes: float) -> int:
    return math.ceil(minutes * 60) + 1
