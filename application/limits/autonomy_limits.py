"""Whether an agent's action may still execute without a person, at the moment of its claim.

This runs under the write lock, and the claim spends the budget, so workers cannot overspend it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from ...domain.action import Action
from ...domain.oversight.budgets import Budget, budgets_in
from ...domain.oversight.entries import spending
from ...domain.oversight.settings import OversightSettings
from ...domain.oversight.tally import Tally
from ...domain.principal import Caller
from ...domain.routing import Hold, stage_hold
from ...domain.run import Run
from ...domain.verdict import highest
from ..ports.clock import Clock
from ..ports.oversight_views import OversightViews
from .auto_approval import fits_allowance
from .baselines import Baselines, day_of, hour_of
from .bounds import Bounds

_USED_UP = Hold("allowance", "The run's allowance is spent or over, so a person decides.")


@dataclass(frozen=True)
class AutonomyLimits:
    clock: Clock
    settings: OversightSettings
    oversight_views: OversightViews
    baselines: Baselines
    bounds: Bounds

    def hold_for(self, action: Action, proposer: Caller, run: Run | None) -> Hold | None:
        if action.approval is None or action.approval.changes_nothing:
            return None
        if run and action.approval.bound_of:
            return self.bounds.hold_for(action, run)
        if not (proposer.is_agent and action.unseen and action.preview):
            return None
        now = self.clock.now()
        if (version := action.approval.allowance) is not None:
            given = run.allowance_at(now) if run else None
            stands = given and given.originator_version == version
            return (
                None
                if given and stands and fits_allowance(self.oversight_views, action, given)
                else _USED_UP
            )
        # It may have been demoted since a manual or scheduled action was let through.
        hold = stage_hold(highest(risk.severity for risk in action.validated.risks), proposer)
        holds = self._holds(proposer.name, action.run_id, spending(action.preview.changes), now)
        return hold or next(filter(None, holds), None)

    def _holds(self, agent: str, run_id: str, cost: Tally, now: datetime) -> Iterator[Hold | None]:
        for budget in budgets_in(self.settings.of(agent).budgets):
            if budget.count_in(cost):
                yield budget.hold(self._spent(budget, agent, run_id, now), cost)
        if cost.unattended and (baseline := self.baselines.baseline(agent, now)):
            today = self.oversight_views.since(agent, day_of(now)).unattended
            yield baseline.hold_for_day(today + cost.unattended)
            if now.hour not in baseline.usual_hours:
                this_hour = self.oversight_views.since(agent, hour_of(now)).unattended
                yield baseline.hold_for_hour(now.hour, this_hour + cost.unattended)

    def _spent(self, budget: Budget, agent: str, run_id: str, now: datetime) -> Tally:
        if budget.span is None:
            return self.oversight_views.of_run(agent, run_id)
        return self.oversight_views.since(agent, now - budget.span)
