"""Caller-executed tools: claim an approved action, do the work, and report what happened.

A claim that is never reported lapses into `unknown`, which only its claimant or a person settles.
"""

from dataclasses import dataclass, replace

from ...domain.action import Action
from ...domain.action_events import CompensationStarted, RedoStarted
from ...domain.errors import Forbidden, InvalidState
from ...domain.principal import Caller
from ...domain.tool_call import ToolCall
from ..access.calls import CallRecorder
from ..actions.execute import Execution
from ..actions.seen_state import require_as_seen
from ..common.lookups import load_action, load_run
from ..common.retries import retry_on_conflict
from ..ports.clock import Clock
from ..ports.store import Store
from .messages import Report, Settle


@dataclass(frozen=True)
class ToolReports:
    store: Store
    clock: Clock
    calls: CallRecorder
    execution: Execution

    def claim(self, caller: Caller, action_id: str) -> Action:
        """Of any number of claims, one succeeds. Only after that may the tool be called."""

        def claim() -> Action:
            action = subject.set_action(load_action(self.store, action_id, caller))
            if action.proposed.executor != "caller":
                raise InvalidState("The ledger executes this action itself, so it has no claim.")
            if caller.name != action.proposed.proposer:
                raise Forbidden("Only its proposer can claim an action.")
            if action.expire_if_due(self.clock.stamp()):
                self.store.save(action)
            return self.execution.claim_for_caller(action, caller.name)

        with self.calls.recording(caller, "claim") as subject, self.store.cached_reads():
            return retry_on_conflict(claim)

    def report(self, caller: Caller, action_id: str, report: Report) -> Action:
        """Record the outcome of the call or compensation that the caller has claimed."""

        def record() -> Action:
            action = load_action(self.store, action_id)
            if action.claim is None or action.claim.actor != caller.name:
                load_action(self.store, action_id, caller)
                raise Forbidden("You have not claimed this action, so you cannot report on it.")
            subject.set_action(action)
            awaits_report = action.status in ("executing", "compensating", "unknown")
            if action.proposed.executor != "caller" or not awaits_report:
                raise InvalidState(f"This action is {action.status}, and awaits no report.")
            return self._record(caller, action, report)

        with self.calls.recording(caller, "report") as subject, self.store.cached_reads():
            return retry_on_conflict(record)

    def settle(self, caller: Caller, action_id: str, request: Settle) -> Action:
        """A person has looked at the other system, and says what became of an unknown call."""

        def settle() -> Action:
            action = subject.set_action(load_action(self.store, action_id, caller))
            caller.require("reviewer", to="settle an unknown outcome")
            if action.status != "unknown":
                raise InvalidState(
                    f"This action is {action.status}, so there is nothing to settle."
                )
            require_as_seen(action, request.seen, caller)
            report = Report(
                outcome="done" if request.took_effect else "failed", detail=request.message
            )
            return self._record(caller, action, report)

        with self.calls.recording(caller, "settle") as subject:
            return retry_on_conflict(settle)

    def _record(self, caller: Caller, action: Action, report: Report) -> Action:
        if removed := load_run(self.store, action.run_id).removed:
            raise InvalidState(f"Its run is {removed.cause}, so the outcome stays unknown.")
        stamp, journal = self.clock.stamp(caller.name), self.store.journal
        contents = journal.contents(action.run_id)
        undoing = isinstance(action.claim, CompensationStarted | RedoStarted)
        words = report.detail or f"{caller.name} reported: {report.outcome}."
        if report.outcome == "unknown":
            if action.status != "unknown":
                action.mark_unknown(stamp, contents.note(words))
        elif report.outcome == "failed" and undoing:
            conflict = {"action_id": action.id, "collection": None, "key": None, "reason": words}
            action.refuse_compensation(stamp, contents.note([conflict]))
        elif report.outcome == "failed":
            action.fail(stamp, "TOOL_FAILED", contents.note(words))
        else:
            message = contents.note(report.detail) if report.detail else None
            if undoing:
                action.finish_compensation(stamp, verified=False, message=message)
            elif action.preview:
                done = journal.read_effect(action.preview.effect)
                if ToolCall.is_one(done):
                    done = replace(
                        ToolCall.of(done), result=report.result, undo_data=report.undo_data
                    )
                action.finish_execution(stamp, done.counts, contents.effect(done), None, message)
        self.store.save(action, contents=contents)
        return action
