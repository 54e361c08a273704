"""Approves an action that needs nobody, or that a bound or an allowance covers. Holds any other."""

from collections.abc import Callable
from dataclasses import dataclass

from ...domain.action import Action
from ...domain.bound import Pattern
from ...domain.effect import affected_count
from ...domain.routing import Hold
from ...domain.run import AllowanceGiven, Run
from ..ports.clock import Clock
from ..ports.oversight_views import OversightViews
from ..ports.store import Store
from ..settings import Limits
from .bounds import Bounds


@dataclass(frozen=True)
class AutoApproval:
    store: Store
    clock: Clock
    limits: Limits
    oversight_views: OversightViews
    bounds: Bounds

    def hold_or_approve(
        self,
        action: Action,
        *reasons: Hold | None,
        pattern: Callable[[], Pattern | None] = lambda: None,
    ) -> None:
        """Hold it if there is a reason to. People are shown the first reason."""
        holds = [hold for hold in reasons if hold]
        if all(it.yields_to_a_bound for it in holds) and self.approve_under_bound(action, pattern):
            return
        if all(hold.waivable for hold in holds) and self.approve_under_allowance(action):
            return
        if holds:
            action.hold(self.clock.stamp(), *holds)
        else:
            action.auto_approve(self.clock.stamp(), self.limits.approval_lasts)

    def approve_as_harmless(self, action: Action) -> None:
        action.approve_as_harmless(self.clock.stamp(), self.limits.approval_lasts)

    def approve_under_bound(self, action: Action, pattern: Callable[[], Pattern | None]) -> bool:
        """Returns False, and changes nothing, if no bound covers it."""
        run = self.store.load(Run, action.run_id)
        bound = self.bounds.covering(action, run, pattern()) if run and run.bounds else None
        if bound:
            action.approve_under(bound, self.clock.now())
        return bound is not None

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
