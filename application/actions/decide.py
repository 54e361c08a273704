"""Step 3, decide: a person approves, rejects or cancels an action, or someone executes it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from ...domain.action import Action
from ...domain.action_events import Approved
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
from ..common.lookups import load_action, load_run
from ..common.retries import poll_with_backoff, retry_on_conflict
from ..messages.requests import Approve, Decline, Execute
from ..ports.clock import Clock
from ..ports.store import Store, VersionConflict
from ..settings import Limits
from .bounded_approvals import BoundedApprovals
from .claims import Claims
from .deferred_deletes import DeferredDeletes
from .execute import Execution
from .intent import Intent
from .seen_state import require_as_seen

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
    bounded: BoundedApprovals

    def approve(self, caller: Caller, action_id: str, request: Approve) -> Action:
        """Unless the action is manual or not yet due, this also executes it."""

        def approve() -> Action:
            action = load_action(self.store, action_id, caller)
            if _has_approved(caller, action, request):
                if action.status not in ("approved", "executing", *_HAS_RUN):
                    raise InvalidState(f"This action is {action.status}, so it cannot be approved.")
                return action
            require_as_seen(action, request.seen, caller)
            stamp = self.clock.stamp(caller.name)
            contents = self.store.journal.contents(action.run_id)
            runs = [load_run(self.store, action.run_id)] if request.up_to_items else []
            action.approve(
                stamp,
                request.digest,
                self.limits.approval_lasts,
                contents.note(request.message) if request.message else None,
                override=request.override,
                up_to_items=request.up_to_items,
                give_bound=self.bounded.giver(action, runs[0], stamp, contents) if runs else None,
            )
            self.store.save(*runs, action, contents=contents)
            return action

        attempted = "override" if request.override else "approve"
        with self.calls.recording(caller, attempted) as subject:
            with suppress(LedgerError):
                subject.set_action(load_action(self.store, action_id))
            caller.require("reviewer", to="approve an action")
            if request.override:
                caller.require(to="override a verdict")
                if not (request.message or "").strip():
                    raise InvalidRequest("An override needs a message that gives the reason.")
            action = retry_on_conflict(approve)
            if action.runs_at_once(self.clock.now()) or action.status == "executing":
                with _approval_standing(action):
                    action = self._execute_or_wait(caller, action_id, subject, confirm=False)
            if request.up_to_items and action.status == "executed":
                self.bounded.release(caller, action.run_id)
            return action

    def reject(self, caller: Caller, action_id: str, request: Decline) -> Action:
        with self.calls.recording(caller, "reject") as subject:
            with suppress(LedgerError):
                subject.set_action(load_action(self.store, action_id))
            caller.require("reviewer", to="reject an action")
            return self._save_decision(caller, action_id, request, Action.reject)

    def cancel(self, caller: Caller, action_id: str, request: Decline) -> Action:
        with self.calls.recording(caller, "cancel") as subject:
            subject.set_action(load_action(self.store, action_id, caller))
            caller.require("agent", "reviewer", to="cancel an action")
            return self._save_decision(caller, action_id, request, Action.cancel)

    def execute(self, caller: Caller, action_id: str, request: Execute) -> Action:
        with self.calls.recording(caller, "execute") as subject:
            action = subject.set_action(load_action(self.store, action_id, caller))
            caller.require("agent", "reviewer", to="execute an action")
            if request.confirm and caller.is_agent:
                subject.request, subject.confirming = {"confirm": True}, True
            own = caller.name == action.proposed.proposer and not caller.is_agent
            return self._execute_or_wait(
                caller, action_id, subject, confirm=request.confirm and own, seen=request.seen
            )

    def _save_decision(
        self,
        caller: Caller,
        action_id: str,
        request: Decline,
        act: Callable[[Action, Stamp, Ref | None], None],
    ) -> Action:
        def decide() -> Action:
            action = load_action(self.store, action_id, caller)
            require_as_seen(action, request.seen, caller)
            contents = self.store.journal.contents(action.run_id)
            noted = contents.note(request.message) if request.message else None
            act(action, self.clock.stamp(caller.name), noted)
            if action.pending:
                self.store.save(action, contents=contents)
            return action

        return retry_on_conflict(decide)

    def _execute_or_wait(
        self,
        caller: Caller,
        action_id: str,
        subject: Subject,
        *,
        confirm: bool,
        seen: str | None = None,
    ) -> Action:
        """If another worker has claimed it, wait for that one and return its result."""
        for _ in poll_with_backoff(self.limits.claim_minutes * 60 + 1):
            action = load_action(self.store, action_id)
            with_caller = action.status == "executing" and action.proposed.executor == "caller"
            if action.status in _HAS_RUN or with_caller:
                return action
            require_as_seen(action, seen, caller)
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
            via_gateway = Intent.of(action, self.store.journal).via_gateway
            if later or via_gateway or action.proposed.executor == "caller":
                self.store.save(action)
                return action
        if action.status == "approved" and action.proposed.executor == "caller":
            raise InvalidState("Its proposer executes this tool. Claim it, and report the outcome.")
        try:
            return self.deferred_deletes.propose_for(self.execution.execute(action, caller.name))
        except LedgerError as error:
            subject.on_record = error.action is not None
            raise


def _has_approved(caller: Caller, action: Action, request: Approve) -> bool:
    """Whether this repeats a call. Under its own bound, the action may have another preview now."""
    standing = action.approval
    if standing is None:
        return False
    if standing.changes_nothing:  # It needed nobody, and approving it does no harm.
        return standing.digest == request.digest
    given = [it for it in action.history if isinstance(it, Approved) and not it.automatic]
    last = given[-1] if given and standing.bound_of == action.id else standing
    if (last.actor, last.digest) != (caller.name, request.digest):
        return False
    is_other_bound = request.up_to_items != last.up_to_items and not last.automatic
    if is_other_bound and action.validated.approvals_needed == 1:
        raise InvalidState(
            "You have already approved this action, with another bound or with none. A bound "
            "cannot be changed, but it can be withdrawn."
        )
    return True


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
