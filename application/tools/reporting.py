"""Caller-executed tools: claim an approved action, do the work, and report what happened.

A claim that is never reported lapses into `unknown`, which only its claimant or a person settles.
"""

from contextlib import suppress
from dataclasses import replace

from ...domain.action import Action
from ...domain.action_events import CompensationStarted
from ...domain.effect import Effect
from ...domain.errors import Forbidden, InvalidState
from ...domain.principal import Caller
from ...domain.tool_call import ToolCall
from ..execution import Execution
from ..refusals import refusals_recorded
from ..services import Services, until_saved
from ..store_port import Outrun
from .messages import Report, Settle


class Reporting:
    def __init__(self, services: Services, execution: Execution) -> None:
        self._services, self._store, self._execution = services, services.store, execution

    def claim(self, caller: Caller, action_id: str) -> Action:
        """Of any number of claims, one succeeds. Only after that may the tool be called."""

        def claim() -> Action:
            action = subject.is_about(self._services.action(action_id, caller))
            if action.proposed.executor != "caller":
                raise InvalidState("The ledger executes this action itself, so it has no claim.")
            if caller.name != action.proposed.proposer:
                raise Forbidden("Only its proposer can claim an action.")
            if action.expire_if_due(self._services.stamp()):
                self._store.save(action)
            return self._execution.hand_over(action, caller.name)

        with refusals_recorded(self._services, caller, "claim") as subject, self._store.moment():
            return until_saved(claim)

    def report(self, caller: Caller, action_id: str, report: Report) -> Action:
        """On the call or the compensation, whichever the caller has claimed."""

        def record() -> Action:
            action = self._services.action(action_id)
            if action.claim is None or action.claim.actor != caller.name:
                self._services.action(action_id, caller)
                raise Forbidden("You have not claimed this action, so you cannot report on it.")
            subject.is_about(action)
            in_hand = action.status in ("executing", "compensating", "unknown")
            if action.proposed.executor != "caller" or not in_hand:
                raise InvalidState(f"This action is {action.status}, and awaits no report.")
            return self._record(caller, action, report)

        with refusals_recorded(self._services, caller, "report") as subject, self._store.moment():
            return until_saved(record)

    def report_in_hand(
        self, caller: Caller, claimed: Action, previewed: Effect | None, report: Report
    ) -> Action:
        """As `report`, from the call that made the claim, which need load nothing.

        No run is purged under a claim, and a claim that has lapsed fails the save.
        """
        with suppress(Outrun), refusals_recorded(self._services, caller, "report") as subject:
            return self._save(caller, subject.is_about(claimed), report, previewed)
        return self.report(caller, claimed.id, report)

    def settle(self, caller: Caller, action_id: str, request: Settle) -> Action:
        """A person has looked at the other system, and says what became of an unknown call."""

        def settle() -> Action:
            action = subject.is_about(self._services.action(action_id, caller))
            caller.require("reviewer", to="settle an unknown outcome")
            if action.status != "unknown":
                raise InvalidState(
                    f"This action is {action.status}, so there is nothing to settle."
                )
            report = Report(
                outcome="done" if request.took_effect else "failed", detail=request.message
            )
            return self._record(caller, action, report)

        with refusals_recorded(self._services, caller, "settle") as subject:
            return until_saved(settle)

    def _record(self, caller: Caller, action: Action, report: Report) -> Action:
        if removed := self._services.run(action.run_id).removed:
            raise InvalidState(f"Its run is {removed.cause}, so the outcome stays unknown.")
        return self._save(caller, action, report)

    def _save(
        self, caller: Caller, action: Action, report: Report, previewed: Effect | None = None
    ) -> Action:
        stamp, journal = self._services.stamp(caller.name), self._store.journal
        contents, undoing = (
            journal.contents(action.run_id),
            isinstance(action.claim, CompensationStarted),
        )
        words = report.detail or f"{caller.name} reported: {report.outcome}."
        if report.outcome == "unknown":
            if action.status != "unknown":
                action.lose_track(stamp, contents.note(words))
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
                call = ToolCall.of(previewed or journal.read_effect(action.preview.effect))
                call = replace(call, result=report.result, undo_data=report.undo_data)
                action.finish_execution(stamp, call.counts, contents.effect(call), None, message)
        self._store.save(action, contents=contents)
        return action
