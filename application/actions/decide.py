"""Step 3, decide: a person approves, rejects or cancels an action, or someone executes it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from ...domain.action import Action
from ...domain.aggregate import Ref, Stamp
from ...domain.errors import (
    CircuitOpen,
    Frozen,
    InvalidRequest,
    InvalidState,
    LedgerError,
    ResourceUnavailable,
)
from ...domain.principal import Caller
from ..access.calls import CallRecorder, Subject
from ..common.lookups import load_action
from ..common.retries import poll_with_backoff, retry_on_conflict
from ..messages.requests import Approve, Decline, Execute
from ..ports.clock import Clock
from ..ports.store import Store, VersionConflict
from ..settings import Limits
from .claims import Claims
from .deferred_deletes import DeferredDeletes
from .execute import Execution

_HAS_RUN = ("executed", "failed", "unknown", "compensating", "compensated")


@dataclass(frozen=True)
class Decisions:
    store: Store
    clock: Clock
    limits: Limits
    calls: CallRecorder
    execution: Execution
    claims: Claims
    deferred_deletes: DeferredDeletes

    def approve(self, caller: Caller, action_id: str, request: Approve) -> Action:
        """Unless the action is manual or not yet due, this also executes it."""

        def approve(action: Action, stamp: Stamp, message: Ref | None) -> None:
            given = action.approval
            if given is None or (given.actor, given.digest) != (caller.name, request.digest):
                lasts = self.limits.approval_lasts
                action.approve(stamp, request.digest, lasts, message, override=request.override)
            elif action.status not in ("approved", "executing", *_HAS_RUN):
                raise InvalidState(f"This action is {action.status}, so it cannot be approved.")

        attempted = "override" if request.override else "approve"
        with self.calls.recording(caller, attempted) as subject:
            with suppress(LedgerError):
                subject.set_action(load_action(self.store, action_id))
            caller.require("reviewer", to="approve an action")
            if request.override:
                caller.require(to="override a verdict")
                if not (request.message or "").strip():
                    raise InvalidRequest("An override needs a message that gives the reason.")
            action = self._save_decision(caller, action_id, request.message, approve)
            if action.runs_at_once(self.clock.now()) or action.status == "executing":
                with _approval_standing(action):
                    return self._execute_or_wait(caller, action_id, subject, confirm=False)
            return action

    def reject(self, caller: Caller, action_id: str, request: Decline) -> Action:
        with self.calls.recording(caller, "reject") as subject:
            with suppress(LedgerError):
                subject.set_action(load_action(self.store, action_id))
            caller.require("reviewer", to="reject an action")
            return self._save_decision(caller, action_id, request.message, Action.reject)

    def cancel(self, caller: Caller, action_id: str, request: Decline) -> Action:
        with self.calls.recording(caller, "cancel") as subject:
            subject.set_action(load_action(self.store, action_id, caller))
            caller.require("agent", "reviewer", to="cancel an action")
            return self._save_decision(caller, action_id, request.message, Action.cancel)

    def execute(self, caller: Caller, action_id: str, request: Execute) -> Action:
        with self.calls.recording(caller, "execute") as subject:
            action = subject.set_action(load_action(self.store, action_id, caller))
            caller.require("agent", "reviewer", to="execute an action")
            if request.confirm and caller.is_agent:
                subject.request, subject.confirming = {"confirm": True}, True
            own = caller.name == action.proposed.proposer and not caller.is_agent
            return self._execute_or_wait(
                caller, action_id, subject, confirm=request.confirm and own
            )

    def _save_decision(
        self,
        caller: Caller,
        action_id: str,
        message: str | None,
        act: Callable[[Action, Stamp, Ref | None], None],
    ) -> Action:
        def decide() -> Action:
            action = load_action(self.store, action_id, caller)
            contents = self.store.journal.contents(action.run_id)
            noted = contents.note(message) if message else None
            act(action, self.clock.stamp(caller.name), noted)
            if action.pending:
                self.store.save(action, contents=contents)
            return action

        return retry_on_conflict(decide)

    def _execute_or_wait(
        self, caller: Caller, action_id: str, subject: Subject, *, confirm: bool
    ) -> Action:
        """If another worker has claimed it, wait for that one and return its result."""
        for _ in poll_with_backoff(self.limits.claim_minutes * 60 + 1):
            action = load_action(self.store, action_id)
            with_caller = action.status == "executing" and action.proposed.executor == "caller"
            if action.status in _HAS_RUN or with_caller:
                return action
            with suppress(VersionConflict):
                if action.status != "executing":
                    return self._start(caller, action, subject, confirm=confirm)
                if self.claims.is_abandoned(action):
                    self.claims.settle(action)
            confirm = False  # The preview that was confirmed may have gone stale.
        raise InvalidState("This action is still executing.", retry_after=30)

    def _start(self, caller: Caller, action: Action, subject: Subject, *, confirm: bool) -> Action:
        if action.expire_if_due(self.clock.stamp()):
            self.store.save(action)
        if confirm and action.status == "pending":
            action.confirm(self.clock.stamp(caller.name), self.limits.approval_lasts)
            later = action.proposed.not_before and action.proposed.not_before > self.clock.now()
            if later or action.proposed.executor == "caller":
                self.store.save(action)
                return action
        if action.status == "approved" and action.proposed.executor == "caller":
            raise InvalidState("Its proposer executes this tool. Claim it, and report the outcome.")
        try:
            return self.deferred_deletes.propose_for(self.execution.execute(action, caller.name))
        except LedgerError as error:
            subject.on_record = error.action is not None
            raise


@contextmanager
def _approval_standing(action: Action) -> Iterator[None]:
    """If executing fails for now, tell the approver that the action will still run later."""
    try:
        yield
    except (Frozen, CircuitOpen, ResourceUnavailable) as error:
        error.detail += (
            " Your approval stands, and it will run once it can, unless it is cancelled."
        )
        error.action = error.action or action
        raise
