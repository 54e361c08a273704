"""Looks at an agent's figures after each call about it, and acts on what they show.

It runs inside the call, so that triggers fire on a ledger that has no server. While all is well
it costs no query.
"""

from collections.abc import Callable
from datetime import datetime, timedelta

from ...domain.oversight import triggers
from ...domain.oversight.autonomy import below, error_spike
from ...domain.oversight.baseline import Habits
from ...domain.oversight.settings import TriggerName, Triggers
from ...domain.oversight.tally import Tally
from ...domain.principal import Principal
from ..services import Occasion, Services, until_saved
from .agents import Agents
from .alarms import Alarms
from .figures import just_after
from .history import History

Rule = Callable[[Tally, Habits, Triggers], str | None]

_RULES: dict[TriggerName, Rule] = {
    "failures": triggers.failures,
    "deletion_rate": triggers.deletion_rate,
    "response_time": triggers.response_time,
}


class Watch:
    def __init__(
        self, services: Services, history: History, alarms: Alarms, agents: Agents
    ) -> None:
        self._services, self._figures = services, services.figures
        self._history, self._alarms, self._agents = history, alarms, agents

    def look_at(self, agent: str, occasion: Occasion) -> None:
        settings, now = self._services.oversight.of(agent), self._services.now()
        start = now - timedelta(minutes=settings.triggers.minutes)
        with self._services.store.moment(of_last_save=occasion in ("work", "report")):
            recent, habits = self._figures.since(agent, start), self._history.habits(agent, start)
            owing = occasion != "work" and self._figures.alarms_due(now)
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
            until_saved(lambda: self._demote_for_errors(agent, start))
        # A paused agent's calls are refused, so they also take up a rollback that broke off.
        if any(fired) or owing:
            self._alarms.respond(agent)
        self._agents.promote_if_due(agent)

    def _fire(
        self, agent: str, name: TriggerName, rule: Rule, start: datetime, habits: Habits
    ) -> bool:
        """What made it fire once never counts again, so an agent that is resumed starts afresh."""
        settings = self._services.oversight.of(agent).triggers
        response = getattr(settings, name).response

        def fire() -> bool:
            last = self._figures.last_fired(agent, name)
            since = max(start, just_after(last[1])) if last else start
            detail = rule(self._figures.since(agent, since), habits, settings)
            if detail:
                self._alarms.fire(agent, name, response, detail, since, last)
            return detail is not None

        return response != "off" and until_saved(fire)

    def _demote_for_errors(self, agent: str, start: datetime) -> None:
        principal = self._services.store.load(Principal, agent)
        if principal is None or principal.stage == "supervised":
            return
        since = max([start, *(just_after(it.timestamp) for it in principal.stage_changes[-1:])])
        settings = self._services.oversight.of(agent).autonomy
        if detail := error_spike(self._figures.since(agent, since), settings):
            principal.move_to(self._services.stamp(), below(principal.stage), "error_spike", detail)
            self._services.store.save(principal)
