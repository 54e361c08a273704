"""Limits an agent's proposals, waiting actions and refusals: the `flood` settings.

Actions that are approved or run unattended leave the queue, so heavy honest use stays within them.
"""

import math
from dataclasses import dataclass
from datetime import timedelta

from ...domain.errors import RateLimited
from ...domain.oversight.settings import OversightSettings
from ...domain.oversight.tally import Tally
from ..ports.clock import Clock
from ..ports.oversight_views import OversightViews


@dataclass(frozen=True)
class RateLimits:
    clock: Clock
    settings: OversightSettings
    oversight_views: OversightViews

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


def _seconds_after(minutes: float) -> int:
    return math.ceil(minutes * 60) + 1
