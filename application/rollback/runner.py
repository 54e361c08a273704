"""Rolls a run back: check all of it, then compensate its actions, last committed first."""

from contextlib import suppress
from dataclasses import dataclass

from ...domain.action import WAITING
from ...domain.errors import Forbidden, InvalidState, LedgerError, ResourceUnavailable
from ...domain.principal import Caller
from ...domain.run import OnConflict, RollbackStatus, Run, Selection
from ..actions.claims import Claims, whole_action_conflict
from ..common.lookups import load_action, load_caller, load_run
from ..common.retries import poll_with_backoff, retry_on_conflict
from ..limits.freeze_check import FreezeCheck
from ..messages.answers import RollbackReport
from ..ports.clock import Clock
from ..ports.store import ActionFilter, Store, VersionConflict, Window
from ..settings import Limits, Periods
from .compensate import Compensation, with_undo_data_ahead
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

    def dry_run(
        self, caller: Caller, run_id: str, on_conflict: OnConflict, selection: Selection
    ) -> RollbackReport:
        plan = self._plan(caller, run_id, selection)
        self.planner.check(plan, on_conflict)
        restoring = not plan.conflicts or on_conflict == "skip"
        return plan.report(
            "conflict" if plan.conflicts else "ready", dry_run=True, restoring=restoring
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
        has_begun, own = run.went_ahead, run.rollback
        try:
            plan = self._plan(caller, run.id, selection)
            if large := plan.one_large_action:
                try:
                    self._undo(caller, plan, on_conflict, unrehearsed=True)
                finally:
                    has_begun = has_begun or load_action(self.store, large.id).status != "executed"
            else:
                self.planner.check(plan, on_conflict)
            if plan.conflicts and on_conflict == "stop":
                return self._finish(caller, run, plan, "partial" if has_begun else "conflict")
            has_begun = True
            run.go_ahead(self.clock.stamp(caller.name))
            self.store.save(run)
            if selection.is_whole_run:
                self._cancel_waiting(caller, run.id)
            self._undo(caller, plan, on_conflict)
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

    def _undo(
        self, caller: Caller, plan: Plan, on_conflict: OnConflict, *, unrehearsed: bool = False
    ) -> None:
        # As in a rehearsal, a resource that is down is then an error, which is worth trying again.
        raising = (ResourceUnavailable,) if unrehearsed and on_conflict == "stop" else ()
        for at, (action, journal) in enumerate(with_undo_data_ahead(self.store, plan.actions)):
            if action.status == "compensated" or action.id in plan.conflicts:
                continue
            if caller.is_agent:
                self.freeze_check.require_none(action.proposed.resource, caller.name)
            conflicts = [
                whole_action_conflict(
                    action, "Another worker changed it meanwhile. Roll back again."
                )
            ]
            with suppress(VersionConflict):  # Recovery or a handler recorded the outcome first.
                conflicts = self.compensation.undo(action, caller.name, journal, raising)
            if action.pending or action.compensated is None:
                plan.actions[at] = load_action(self.store, action.id)
            if plan.actions[at].status == "compensated":
                plan.undone.add(action.id)
                continue
            plan.conflicts[action.id] = conflicts
            if on_conflict == "stop":
                return

    def _finish(
        self, caller: Caller, run: Run, plan: Plan, status: RollbackStatus
    ) -> RollbackReport:
        report = plan.report(status, dry_run=False, restoring=True)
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
