"""Giving, showing and withdrawing the bound of an approval. `limits/bounds.py` applies it."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial

from ...domain.action import Action, GiveBound
from ...domain.aggregate import Stamp
from ...domain.bound import Pattern
from ...domain.errors import InvalidRequest
from ...domain.principal import Caller
from ...domain.run import BoundGiven, Run
from ..access.calls import CallRecorder
from ..common.lookups import load_action, load_run, read_if_kept
from ..common.retries import retry_on_conflict
from ..common.visibility import VisibleTo
from ..limits.auto_approval import AutoApproval
from ..limits.bounds import Bounds, recorded_pattern
from ..messages.answers import BoundAnswer, BoundStatus
from ..messages.requests import Decline
from ..ports.clock import Clock
from ..ports.store import Contents, Store
from .intent import Intent
from .release import Releases
from .seen_state import require_as_seen


@dataclass(frozen=True)
class BoundedApprovals:
    store: Store
    clock: Clock
    calls: CallRecorder
    bounds: Bounds
    auto_approval: AutoApproval
    releases: Releases

    def giver(self, action: Action, run: Run, stamp: Stamp, contents: Contents) -> GiveBound:
        """For `Action.approve`. The caller saves the run with the action."""
        pattern = recorded_pattern(self.store.journal, action)
        if pattern is None and action.preview:
            raise InvalidRequest(
                "This action cannot be approved with a bound, which is for statements on a "
                "database. Approve it without one."
            )

        def give(items: int, period: tuple[datetime, datetime]) -> int:
            return run.give_bound(stamp, action.id, items, period, contents.note(pattern))

        return give

    def release(self, caller: Caller, run_id: str) -> None:
        """Let the run's waiting actions go ahead, in order, as far as a bound covers them."""
        self.releases.in_order(caller, self.releases.waiting(run_id), self._approve_if_covered)

    def _approve_if_covered(self, action: Action) -> bool:
        journal, changes = self.store.journal, action.preview.changes if action.preview else ()
        if action.status != "pending" or action.validated.awaits_opinion:
            return False
        if Intent.of(action, journal).terms.hold_for(changes):
            return False
        pattern = partial(recorded_pattern, journal, action)
        return self.auto_approval.approve_under_bound(action, pattern)

    def get(self, caller: Caller, action_id: str) -> BoundAnswer:
        """The bound that was given with this action, or that it went ahead under."""
        action = load_action(self.store, action_id, caller)
        run = load_run(self.store, action.run_id, caller)
        return self._answer(_bound_of(action, run), run)

    def of_run(self, caller: Caller, run_id: str) -> list[BoundAnswer]:
        run = load_run(self.store, run_id, caller)
        visible = VisibleTo(self.store, caller)
        return [self._answer(it, run) for it in run.bounds if visible.action_id(it.action_id)]

    def withdraw(self, caller: Caller, action_id: str, request: Decline) -> BoundAnswer:
        def withdraw() -> BoundAnswer:
            run = load_run(self.store, action.run_id, caller)
            bound, contents = _bound_of(action, run), self.store.journal.contents(run.id)
            message = contents.note(request.message) if request.message else None
            run.withdraw_bound(self.clock.stamp(caller.name), bound.action_id, message)
            if run.pending:
                self.store.save(run, contents=contents)
            return self._answer(bound, run)

        with self.calls.recording(caller, "withdraw_bound") as subject:
            action = subject.set_action(load_action(self.store, action_id, caller))
            caller.require("reviewer", to="withdraw an approval's bound")
            require_as_seen(action, request.seen, caller)
            return retry_on_conflict(withdraw)

    def _answer(self, bound: BoundGiven, run: Run) -> BoundAnswer:
        spent = self.bounds.spent(bound, run)
        pattern = read_if_kept(self.store.journal, bound.pattern)
        status: BoundStatus = "active" if self.clock.now() < bound.expires_at else "expired"
        if bound in run.withdrawn_bounds or run.closed or self.bounds.is_called_off(bound):
            status = "withdrawn"
        return BoundAnswer(
            action_id=bound.action_id,
            run_id=run.id,
            by=bound.actor,
            up_to_items=bound.items,
            spent=spent,
            starts_at=bound.starts_at,
            expires_at=bound.expires_at,
            status="spent" if spent >= bound.items and status != "withdrawn" else status,
            footprints=list(Pattern.model_validate(pattern).footprints) if pattern else [],
        )


def _bound_of(action: Action, run: Run) -> BoundGiven:
    under = action.approval.bound_of if action.approval else None
    return run.bound_of(under or action.id)
