"""Which approval with a bound covers an action, and how much of it is left."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...domain.action import Action
from ...domain.bound import Pattern
from ...domain.effect import affected_count
from ...domain.routing import Hold
from ...domain.run import BoundGiven, Run
from ...domain.verdict import Verdict
from ..ports.clock import Clock
from ..ports.oversight_views import OversightViews
from ..ports.store import Journal, Store

_USED_UP = Hold("level", "The bound that covered it is spent or over, so a person decides.")
_CALLED_OFF = ("rejected", "cancelled", "superseded", "failed", "compensated")


@dataclass(frozen=True)
class Bounds:
    store: Store
    clock: Clock
    oversight_views: OversightViews

    def covering(self, action: Action, run: Run, pattern: Pattern | None) -> BoundGiven | None:
        for bound in run.bounds_at(self.clock.now()) if pattern else ():
            is_due = (action.proposed.not_before or bound.starts_at) < bound.expires_at
            if is_due and self._has_room(bound, run, action) and not self.is_called_off(bound):
                approved = Pattern.model_validate(self.store.journal.read(bound.pattern))
                if pattern and approved.covers(pattern):
                    return bound
        return None

    def hold_for(self, action: Action, run: Run) -> Hold | None:
        """At the claim of an action that was approved with a bound, or under one."""
        if action.approval is None or action.approval.bound_of is None:
            return None
        bound = run.bound_of(action.approval.bound_of)
        # Withdrawing a bound leaves the approval of the rows that the reviewer saw.
        stands = not action.unseen or (
            bound.originator_version == action.approval.allowance
            and bound in run.bounds_at(self.clock.now())
            and not self.is_called_off(bound)
        )
        return None if stands and self._has_room(bound, run, action) else _USED_UP

    def spent(self, bound: BoundGiven, run: Run) -> int:
        views = self.oversight_views
        return views.of_run(run.opened.owner, run.id, bound.originator_version).allowed

    def is_called_off(self, bound: BoundGiven) -> bool:
        """A bound ends when the action that it came with is stopped, undone or approved anew."""
        first = self.store.load(Action, bound.action_id)
        if first is None or first.status in _CALLED_OFF:
            return True
        return first.approval is not None and first.approval.bound_of is None

    def _has_room(self, bound: BoundGiven, run: Run, action: Action) -> bool:
        spent = self.spent(bound, run)
        saved = self.store.load(Action, action.id) if action.times_stale else None
        # A claim that went stale is only refunded in the commit that makes the next one.
        if saved and saved.status == "executing" and saved.approval:
            spent -= _count(saved) if saved.approval.allowance == bound.originator_version else 0
        return spent + _count(action) <= bound.items


def _count(action: Action) -> int:
    return affected_count(action.preview.changes if action.preview else ())


def pattern_of(action: Action, details: Mapping[str, Any], verdict: Verdict) -> Pattern | None:
    """None if its operation cannot have a bound. `details` are its preview's."""
    if details.get("statement") is None:
        return None
    return Pattern(
        resource=action.proposed.resource,
        resource_generation=action.proposed.resource_generation,
        statement=details["statement"],
        footprints=details["footprints"],
        grounds=verdict.grounds,
        approvals_needed=verdict.approvals_needed,
    )


def recorded_pattern(journal: Journal, action: Action) -> Pattern | None:
    if action.preview is None:
        return None
    verdict = Verdict.model_validate(journal.read(action.validated.verdict))
    return pattern_of(action, journal.read(action.preview.details), verdict)
