"""Evaluates an agent's triggers after each call about it, and acts on those that fire.

It runs inside the call, so that triggers fire on a ledger that has no server. It reads from the
cache, and so normally makes no query.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from ...domain.oversight import triggers
from ...domain.oversight.autonomy import below, error_spike
from ...domain.oversight.baseline import Habits
from ...domain.oversight.settings import OversightSettings, TriggerName, Triggers
from ...domain.oversight.tally import Tally
from ...domain.principal import Principal
from ..common.retries import retry_on_conflict
from ..limits.baselines import Baselines
from ..ports.clock import Clock
from ..ports.monitor import Occasion
from ..ports.oversight_views import OversightViews, just_after
from ..ports.store import Store
from .alarms import Alarms
from .promotions import Promotions

log = logging.getLogger(__name__)

Rule = Callable[[Tally, Habits, Triggers], str | None]

_RULES: dict[TriggerName, Rule] = {
    "failures": triggers.failures,
    "deletion_rate": triggers.deletion_rate,
    "response_time": triggers.response_time,
}


@dataclass(frozen=True)
class TriggerMonitor:
    store: Store
    clock: Clock
    settings: OversightSettings
    oversight_views: OversightViews
    baselines: Baselines
    alarms: Alarms
    promotions: Promotions

    def check(self, agent: str, occasion: Occasion = "work") -> None:
        """The call has already taken effect, so a failure here must not become its answer."""
        try:
            self._evaluate(agent, occasion)
        except Exception:
            log.exception("Oversight failed, and will look again after the next call.")

    def _evaluate(self, agent: str, occasion: Occasion) -> None:
        settings, now = self.settings.of(agent), self.clock.now()
        start = now - timedelta(minutes=settings.triggers.minutes)
        with self.store.cached_reads(since_last_save=occasion in ("work", "report")):
            recent = self.oversight_views.since(agent, start)
            habits = self.baselines.habits(agent, start)
            rollback_due = occasion != "work" and self.oversight_views.alarms_due(now)
        fired = [
            self._fire(agent, name, rule, start, habits)
            for name, rule in _RULES.items()
            if rule(recent, habits, settings.triggers)
        ]
        if occasion == "rollback":
            day = now - timedelta(days=1)
            fired += [
                self._fire(agent, "recovery_requests", triggers.recovery_requests, day, habits)
            ]
        if error_spike(recent, settings.autonomy):
            retry_on_conflict(lambda: self._demote_for_errors(agent, start))
        # A paused agent's calls are refused, so a refusal also resumes an unfinished rollback.
        if any(fired) or rollback_due:
            self.alarms.respond(agent)
        self.promotions.promote_if_due(agent)

    def _fire(
        self, agent: str, name: TriggerName, rule: Rule, start: datetime, habits: Habits
    ) -> bool:
        """Counts only since the last firing, so that a resumed agent starts afresh."""
        settings = self.settings.of(agent).triggers
        response = getattr(settings, name).response

        def fire() -> bool:
            last = self.oversight_views.last_fired(agent, name)
            since = max(start, just_after(last[1])) if last else start
            detail = rule(self.oversight_views.since(agent, since), habits, settings)
            if detail:
                self.alarms.fire(agent, name, response, detail, since, last)
            return detail is not None

        return response != "off" and retry_on_conflict(fire)

    def _demote_for_errors(self, agent: str, start: datetime) -> None:
        principal = self.store.load(Principal, agent)
        if principal is None or principal.stage == "supervised":
            return
        since = max([start, *(just_after(it.timestamp) for it in principal.stage_changes[-1:])])
        settings = self.settings.of(agent).autonomy
        if detail := error_spike(self.oversight_views.since(agent, since), settings):
            principal.move_to(self.clock.stamp(), below(principal.stage), "error_spike", detail)
            self.store.save(principal)
