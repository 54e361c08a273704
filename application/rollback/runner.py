"""Rolls a run back: claim it, plan, undo its actions last committed first, and report.

A run on one database is checked and undone in the same transaction. Any other is checked in full
first, so that a conflict in one resource stops the rollback before another has changed.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from ...domain.action import WAITING, Action
from ...domain.errors import Forbidden, InvalidState, LedgerError
from ...domain.principal import Caller
from ...domain.run import OnConflict, RollbackStatus, Run, Selection
from ..actions.claims import Claims
from ..common.lookups import load_action, load_caller, load_run
from ..common.retries import poll_with_backoff, retry_on_conflict
from ..limits.freeze_check import FreezeCheck
from ..messages.answers import RollbackReport
from ..ports.clock import Clock
from ..ports.store import ActionFilter, Store, VersionConflict, Window
from ..settings import Limits, Periods
from .compensate import Compensation
from .handler_compensation import HandlerCompensation
from .plan import Plan, Planner


@dataclass(frozen=True)
class RollbackRunner:
    store: Store
    clock: Clock
    limits: Limits
    periods: Periods
    freeze_check: FreezeCheck
    claims: Claims
    planner: Planner
    compensation: Compensation
    handlers: HandlerCompensation

    def dry_run(
        self, caller: Caller, run_id: str, on_conflict: OnConflict, selection: Selection
    ) -> RollbackReport:
        plan = self._plan(caller, run_id, selection)
        self.compensation.check(plan, on_conflict)
        restoring = not plan.conflicts or on_conflict == "skip"
        return plan.report(
            "conflict" if plan.conflicts else "ready",
            self.store.journal,
            dry_run=True,
            restoring=restoring,
        )

    def roll_back(
        self, caller: Caller, run_id: str, on_conflict: OnConflict, selection: Selection
    ) -> RollbackReport:
        """If another worker has taken this rollback over, wait for it, then report what is left."""

        def claim_and_proceed() -> RollbackReport:
            with self.store.leases.attempt() as attempt:
                run = self._claim(caller, run_id, attempt, on_conflict, selection)
                return self._proceed(caller, run, on_conflict, selection)

        return retry_on_conflict(claim_and_proceed)

    def resume(self, run_id: str) -> RollbackReport | None:
        """Take up a rollback whose worker died, as whoever asked for it."""
        run = load_run(self.store, run_id)
        started = run.rollback
        if started is None or self.store.leases.is_live(started.attempt):
            return None
        caller = load_caller(self.store, started.actor)
        with self.store.leases.attempt() as attempt, suppress(VersionConflict):
            stamp = self.clock.stamp(caller.name)
            run.start_rollback(stamp, attempt, started.on_conflict, started.selection)
            self.store.save(run)
            return self._proceed(caller, run, started.on_conflict, started.selection)
        return None

    def _claim(
        self,
        caller: Caller,
        run_id: str,
        attempt: str,
        on_conflict: OnConflict,
        selection: Selection,
    ) -> Run:
        """One rollback of a run goes at a time. The next waits, and takes what is left."""
        for _ in poll_with_backoff(self.limits.claim_minutes * 60):
            run = load_run(self.store, run_id)
            if run.rollback is None or not self.store.leases.is_live(run.rollback.attempt):
                run.start_rollback(self.clock.stamp(caller.name), attempt, on_conflict, selection)
                with suppress(VersionConflict):
                    self.store.save(run)
                    return run
        raise InvalidState(f"The run '{run_id}' is still being rolled back.", retry_after=30)

    def _proceed(
        self, caller: Caller, run: Run, on_conflict: OnConflict, selection: Selection
    ) -> RollbackReport:
        has_begun, own, is_ahead = run.went_ahead, run.rollback, False

        def go_ahead() -> None:
            nonlocal has_begun, is_ahead
            if not is_ahead:
                run.go_ahead(self.clock.stamp(caller.name))
                self.store.save(run)
                has_begun = is_ahead = True
                if selection.is_whole_run:
                    self._cancel_waiting(caller, run.id)

        try:
            plan = self._plan(caller, run.id, selection)
            batches = self._batches(plan)
            if len(batches) == 1 and self.compensation.is_atomic(batches[0][0]):
                self._undo(caller, plan, batches, on_conflict, go_ahead)
                batches = []
            else:
                self.compensation.check(plan, on_conflict)
            if plan.conflicts and on_conflict == "stop":
                return self._finish(caller, run, plan, "partial" if has_begun else "conflict")
            go_ahead()
            self._undo(caller, plan, batches, on_conflict, go_ahead)
        except LedgerError as error:
            # One that has begun stays claimed, for recovery or the next call to finish.
            if not has_begun or isinstance(error, Forbidden):
                run = load_run(self.store, run.id)
                if run.rollback == own:
                    run.abandon_rollback(self.clock.stamp(), error.code)
                    self.store.save(run)
            raise
        return self._finish(caller, run, plan, "partial" if plan.left else "rolled_back")

    def _plan(self, caller: Caller, run_id: str, selection: Selection) -> Plan:
        self.claims.wait_for_run(run_id)
        plan = self.planner.plan(run_id, selection)
        if caller.is_agent:
            self._require_own_work(caller, plan)
        return plan

    def _require_own_work(self, agent: Caller, plan: Plan) -> None:
        for resource in {action.proposed.resource for action in plan.left}:
            self.freeze_check.require_none(resource, agent.name)
        periods = self.periods
        earliest = self.clock.now() - periods.for_proposer
        for action in plan.left:
            if not action.unattended:
                raise Forbidden(
                    f"A person approved action {action.id}, so only a reviewer can undo it."
                )
            if action.executed and action.executed.timestamp < earliest:
                raise Forbidden(
                    f"Action {action.id} ran more than {periods.proposer_minutes:g} minutes ago, "
                    "so only a reviewer can undo it."
                )

    def _cancel_waiting(self, caller: Caller, run_id: str) -> None:
        def cancel() -> None:
            waiting = self.store.views.actions(ActionFilter(run_id, WAITING), Window())
            actions = [load_action(self.store, id) for _, id in waiting]
            contents = self.store.journal.contents(run_id)
            for action in actions:
                if action.status in WAITING:
                    why = contents.note("Its run was rolled back.")
                    action.cancel(self.clock.stamp(caller.name), why)
            self.store.save(*actions, contents=contents)

        retry_on_conflict(cancel)

    def _batches(self, plan: Plan) -> list[list[Action]]:
        """What is undone as one: all of a database's actions, in the place of the latest."""
        batches: dict[str, list[Action]] = {}
        for actions in plan.by_resource():
            if self.compensation.is_atomic(actions[0]):
                batches[actions[0].id] = actions
            else:
                batches |= {action.id: [action] for action in actions}
        return [batches[action.id] for action in plan.left if action.id in batches]

    def _undo(
        self,
        caller: Caller,
        plan: Plan,
        batches: list[list[Action]],
        on_conflict: OnConflict,
        go_ahead: Callable[[], None],
    ) -> None:
        for batch in batches:
            actions = [action for action in batch if action.id not in plan.conflicts]
            if not actions:
                continue
            if caller.is_agent:
                self.freeze_check.require_none(actions[0].proposed.resource, caller.name)
            if actions[0].proposed.executor == "caller":
                self.handlers.undo(plan, actions[0], caller.name)
            else:
                self.compensation.undo(plan, actions, caller.name, on_conflict, go_ahead)
            if plan.conflicts and on_conflict == "stop":
                return

    def _finish(
        self, caller: Caller, run: Run, plan: Plan, status: RollbackStatus
    ) -> RollbackReport:
        report = plan.report(status, self.store.journal, dry_run=False, restoring=True)
        contents = self.store.journal.contents(run.id)
        run.finish_rollback(
            self.clock.stamp(caller.name),
            status,
            report.restored_count,
            len(report.conflicts),
            contents.note(report),
        )
        self.store.save(run, contents=contents)
        return report
