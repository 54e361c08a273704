"""Approves an action that needs nobody, or that its run's allowance covers, and holds any other."""

from dataclasses import dataclass

from ...domain.action import Action
from ...domain.effect import affected_count
from ...domain.routing import Hold
from ...domain.run import AllowanceGiven, Run
from ..ports.clock import Clock
from ..ports.oversight_views import OversightViews
from ..ports.store import Store
from ..settings import Limits


@dataclass(frozen=True)
class AutoApproval:
    store: Store
    clock: Clock
    limits: Limits
    oversight_views: OversightViews

    def hold_or_approve(self, action: Action, *reasons: Hold | None) -> None:
        """Hold it if there is a reason to. People are shown the first reason."""
        holds = [hold for hold in reasons if hold]
        if all(hold.waivable for hold in holds) and self.approve_under_allowance(action):
            return
        if holds:
            action.hold(self.clock.stamp(), *holds)
        else:
            action.auto_approve(self.clock.stamp(), self.limits.approval_lasts)

    def approve_under_allowance(self, action: Action) -> bool:
        """Returns False, and changes nothing, if no allowance covers it."""
        run = self.store.load(Run, action.run_id) if action.proposed.by_agent else None
        given = run.allowance_at(self.clock.now()) if run else None
        if given is None or not fits_allowance(self.oversight_views, action, given):
            return False
        stamp = self.clock.stamp(given.actor)
        action.auto_approve(stamp, self.limits.approval_lasts, given.originator_version)
        return True


def fits_allowance(views: OversightViews, action: Action, given: AllowanceGiven) -> bool:
    spent = views.of_run(action.proposed.proposer, action.run_id, given.originator_version).allowed
    return spent + affected_count(action.preview.changes if action.preview else ()) <= given.items
