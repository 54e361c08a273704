"""Undoes a call that its caller executed, by asking the tool's handler and waiting for it."""

from contextlib import suppress
from dataclasses import dataclass

from ...domain.action import Action
from ...domain.action_events import CompensationRefused
from ...domain.merge import Conflict
from ..actions.claims import recorded_conflicts
from ..common.lookups import load_action
from ..common.retries import poll_with_backoff
from ..ports.clock import Clock
from ..ports.store import Store, VersionConflict
from ..settings import Limits
from .plan import Plan


@dataclass(frozen=True)
class HandlerCompensation:
    store: Store
    clock: Clock
    limits: Limits

    def undo(self, plan: Plan, action: Action, actor: str) -> None:
        """The request outlasts this wait, so a handler that starts later still finds it."""
        if not action.awaits_handler:
            action.request_compensation(self.clock.stamp(actor))
            with suppress(VersionConflict):  # A handler that was asked before has just answered.
                self.store.save(action)
        reason = (
            f"The handler of '{action.proposed.operation}' has been asked to compensate, and has "
            "not answered yet. Roll back again once it has."
        )
        for _ in poll_with_backoff(self.limits.handler_wait_seconds):
            action = load_action(self.store, action.id)
            if action.status == "unknown":
                reason = "Its handler does not know whether it compensated."
                break
            if action.status == "compensated":
                return plan.record(action)
            if isinstance(action.last, CompensationRefused):
                return plan.refuse(action, recorded_conflicts(self.store, action))
        return plan.refuse(action, [Conflict(None, None, reason)])
