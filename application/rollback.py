"""Rolls a run back: check all of it, then compensate its actions, last committed first."""

from contextlib import suppress

from ..domain.action import IN_FLIGHT, WAITING
from ..domain.errors import Forbidden, InvalidState, LedgerError, ResourceUnavailable
from ..domain.principal import Caller
from ..domain.run import OnConflict, RollbackStatus, Run, Selection
from .answers import RollbackReport
from .compensation import Compensation, held_up, with_undo_data_ahead
from .freezes import Freezes
from .refusals import refusals_recorded
from .requests import RollBack
from .rollback_plan import Plan, Planner
from .services import Services, patiently, until_saved
from .settling import Settling
from .store_port import ActionFilter, Outrun, Window


class Rollback:
    def __init__(
        self,
        services: Services,
        planner: Planner,
        compensation: Compensation,
        settling: Settling,
        freezes: Freezes,
    ) -> None:
        self._services, self._store = services, services.store
        self._planner, self._compensation = planner, compensation
        self._settling, self._freezes = settling, freezes

    def roll_back(self, caller: Caller, run_id: str, request: RollBack) -> RollbackReport:
        selection = Selection(only=request.only, after=request.after)
        with refusals_recorded(self._services, caller, "rollback") as subject:
            owner = self._services.caller_named(self._services.run(run_id, caller).opened.owner)
            subject.run_id, subject.agent = run_id, owner.name if owner.is_agent else None
            caller.require("agent", "reviewer", to="roll a run back")
            if caller.is_agent and request.on_conflict == "skip":
                raise Forbidden("An agent cannot skip conflicts. Ask a reviewer to roll this back.")
            if request.dry_run:
                plan = self._plan(caller, run_id, selection)
                self._planner.check(plan, request.on_conflict)
                restoring = not plan.conflicts or request.on_conflict == "skip"
                status: RollbackStatus = "conflict" if plan.conflicts else "ready"
                return plan.report(status, dry_run=True, restoring=restoring)
            return self.carry_out(caller, run_id, request.on_conflict, selection)

    def carry_out(
        self, caller: Caller, run_id: str, on_conflict: OnConflict, selection: Selection
    ) -> RollbackReport:
        """One that seemed dead and was taken over waits its turn, and reports what is left."""

        def claim_and_proceed() -> RollbackReport:
            with self._store.leases.attempt() as attempt:
                run = self._claim(caller, run_id, attempt, on_conflict, selection)
                return self._proceed(caller, run, on_conflict, selection)

        return until_saved(claim_and_proceed)

    def resume(self, run_id: str) -> RollbackReport | None:
        """Take up a rollback whose worker died, as whoever asked for it."""
        run = self._services.run(run_id)
        started = run.rollback
        if started is None or self._store.leases.is_live(started.attempt):
            return None
        caller = self._services.caller_named(started.actor)
        with self._store.leases.attempt() as attempt, suppress(Outrun):
            stamp = self._services.stamp(caller.name)
            run.start_rollback(stamp, attempt, started.on_conflict, started.selection)
            self._store.save(run)
            return self._proceed(caller, run, started.on_conflict, started.selection)
        return None

    def remember(self, report: RollbackReport) -> str:
        """A pointer by which a repeated call can `recall` the report."""
        return self._store.journal.keep_note(report.run_id, report)

    def recall(self, pointer: str) -> RollbackReport:
        return RollbackReport.model_validate(self._store.journal.read(pointer))

    def _claim(
        self,
        caller: Caller,
        run_id: str,
        attempt: str,
        on_conflict: OnConflict,
        selection: Selection,
    ) -> Run:
        """One rollback of a run goes at a time. The next waits, and takes what is left."""
        for _ in patiently(self._services.limits.claim_minutes * 60):
            run = self._services.run(run_id)
            if run.rollback is None or not self._store.leases.is_live(run.rollback.attempt):
                run.start_rollback(
                    self._services.stamp(caller.name), attempt, on_conflict, selection
                )
                with suppress(Outrun):
                    self._store.save(run)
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
                    has_begun = has_begun or self._services.action(large.id).status != "executed"
            else:
                self._planner.check(plan, on_conflict)
            if plan.conflicts and on_conflict == "stop":
                return self._finish(caller, run, plan, "partial" if has_begun else "conflict")
            has_begun = True
            run.go_ahead(self._services.stamp(caller.name))
            self._store.save(run)
            if selection.is_whole_run:
                self._cancel_waiting(caller, run.id)
            self._undo(caller, plan, on_conflict)
        except LedgerError as error:
            # One that has begun stays claimed, for recovery or the next call to finish.
            if not has_begun or isinstance(error, Forbidden):
                run = self._services.run(run.id)
                if run.rollback == own:
                    run.abandon_rollback(self._services.stamp(), error.code)
                    self._store.save(run)
            raise
        return self._finish(caller, run, plan, "partial" if plan.left else "rolled_back")

    def _plan(self, caller: Caller, run_id: str, selection: Selection) -> Plan:
        self._settling.wait_for(ActionFilter(run_id=run_id, statuses=IN_FLIGHT))
        plan = self._planner.plan(run_id, selection)
        if caller.is_agent:
            self._require_own_work(caller, plan)
        return plan

    def _require_own_work(self, agent: Caller, plan: Plan) -> None:
        for resource in {action.proposed.resource for action in plan.left}:
            self._freezes.require_none(resource, agent.name)
        periods = self._services.periods
        earliest = self._services.now() - periods.for_proposer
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
            waiting = self._store.views.actions(ActionFilter(run_id, WAITING), Window())
            actions = [self._services.action(id) for _, id in waiting]
            contents = self._store.journal.contents(run_id)
            for action in actions:
                if action.status in WAITING:
                    why = contents.note("Its run was rolled back.")
                    action.cancel(self._services.stamp(caller.name), why)
            self._store.save(*actions, contents=contents)

        until_saved(cancel)

    def _undo(
        self, caller: Caller, plan: Plan, on_conflict: OnConflict, *, unrehearsed: bool = False
    ) -> None:
        # As in a rehearsal, a resource that is down is then an error, which is worth trying again.
        raising = (ResourceUnavailable,) if unrehearsed and on_conflict == "stop" else ()
        for at, (action, journal) in enumerate(with_undo_data_ahead(self._store, plan.actions)):
            if action.status == "compensated" or action.id in plan.conflicts:
                continue
            if caller.is_agent:
                self._freezes.require_none(action.proposed.resource, caller.name)
            conflicts = held_up(action, "Another worker changed it meanwhile. Roll back again.")
            with suppress(Outrun):  # Recovery or a handler recorded the outcome first.
                conflicts = self._compensation.undo(action, caller.name, journal, raising)
            if action.pending or action.compensated is None:
                plan.actions[at] = self._services.action(action.id)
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
        contents = self._store.journal.contents(run.id)
        run.finish_rollback(
            self._services.stamp(caller.name),
            status,
            report.restored_count,
            len(report.conflicts),
            contents.note(report),
        )
        self._store.save(run, contents=contents)
        return report
