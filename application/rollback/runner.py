"""Rolls runs back, or redoes them: claim them, plan, reverse their actions in order, and report.

Work on one database is checked and written in the same transaction. Any other is checked in full
first, so that a conflict in one resource stops it before another has changed.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

from ...domain.action import Action
from ...domain.errors import Forbidden, LedgerError
from ...domain.principal import Caller
from ...domain.run import Run, Selection
from ..actions.claims import Claims
from ..common.lookups import load_caller
from ..common.retries import retry_on_conflict
from ..common.visibility import VisibleTo
from ..limits.freeze_check import FreezeCheck
from ..messages.answers import RewriteReport
from ..ports.clock import Clock
from ..ports.store import Store, VersionConflict
from ..settings import Periods
from .choices import Choices, Record
from .compensate import Compensation
from .conflict_attribution import Attribution
from .handler_compensation import HandlerCompensation
from .job import Job
from .plan import Plan, Planner
from .report import Reporter
from .run_claims import RunClaims

_MOST_WIDENINGS = 5


@dataclass(frozen=True)
class RollbackRunner:
    store: Store
    clock: Clock
    periods: Periods
    freeze_check: FreezeCheck
    claims: Claims
    run_claims: RunClaims
    planner: Planner
    compensation: Compensation
    handlers: HandlerCompensation

    def dry_run(self, caller: Caller, job: Job) -> RewriteReport:
        plan = self._plan(caller, job)
        self.compensation.check(plan, Choices())
        plan.require_same_digest()
        if job.has_choices:
            self.compensation.check(plan, Choices.made_for(plan))
        reporter = Reporter(self.store, plan, dry_run=True)
        if not (caller.is_agent or caller.is_limited):
            reporter.runs_in_the_way = self._all_in_the_way(caller, job, reporter.runs_in_the_way)
        return reporter.report("conflict" if plan.has_conflicts else "ready", [*job.runs])

    def carry_out(self, caller: Caller, job: Job) -> RewriteReport:
        """If another worker has taken this over, wait for it, then report what is left."""

        def claim_and_proceed() -> RewriteReport:
            with self.store.leases.attempt() as attempt:
                runs = self.run_claims.claim(caller, job, attempt)
                return self._proceed(caller, job, runs, Choices())

        return retry_on_conflict(claim_and_proceed)

    def resume(self, run_id: str) -> RewriteReport | None:
        """Take up a rollback or a redo whose worker died, as whoever asked for it."""
        with self.store.leases.attempt() as attempt:
            if not (taken := self.run_claims.take_over(run_id, attempt)):
                return None
            actor, job, runs = taken
            pages = [page for run in runs for page in run.choices]
            choices = Choices.recorded(self.store.journal, pages)
            with suppress(VersionConflict):
                return self._proceed(load_caller(self.store, actor), job, runs, choices)
        return None

    def _proceed(
        self, caller: Caller, job: Job, runs: list[Run], choices: Choices
    ) -> RewriteReport:
        has_begun, is_ahead = any(run.went_ahead for run in runs), False
        records: dict[str, Record] = {}

        def go_ahead() -> None:
            nonlocal has_begun, is_ahead
            if not is_ahead:
                plan.require_same_digest()
                self.run_claims.go_ahead(caller, plan, runs, records)
                has_begun = is_ahead = True
                self.run_claims.cancel_waiting(caller, [it for it in runs if it.is_closing])

        try:
            plan = self._plan(caller, job)
            if job.has_choices:
                self.compensation.check(plan, choices)
                plan.require_same_digest()
                choices = Choices.made_for(plan)
                records = {id: choices.record(self.store.journal, plan, id) for id in job.runs}
                plan.results.clear()
            batches = self._batches(plan)
            if len(batches) == 1 and self.compensation.is_atomic(batches[0][0]):
                self._write(caller, plan, batches, choices, go_ahead)
                batches = []
            else:
                self.compensation.check(plan, choices)
            plan.require_same_digest()
            if plan.has_conflicts and job.on_conflict == "stop":
                return self._finish(caller, plan, runs, has_begun)
            if not job.is_redo:
                go_ahead()
            self._write(caller, plan, batches, choices, go_ahead)
        except LedgerError as error:
            # One that has begun stays claimed, for recovery or the next call to finish.
            if not has_begun or isinstance(error, Forbidden):
                self.run_claims.abandon(runs, error.code)
            raise
        return self._finish(caller, plan, runs, has_begun)

    def _plan(self, caller: Caller, job: Job) -> Plan:
        for run_id in job.runs:
            self.claims.wait_for_run(run_id)
        plan, visible = self.planner.plan(job), VisibleTo(self.store, caller)
        whole = (id for id, selection in job.runs.items() if selection.is_whole_run)
        # Rolling a whole run back also cancels its waiting actions.
        reached = chain(plan.actions, *map(visible.actions_of, whole))
        visible.require_actions(
            reached, "Take one resource with --resource, or one action with --only."
        )
        if caller.is_agent or job.is_redo:  # Only an undo may go ahead during a freeze.
            for resource in {action.proposed.resource for action in plan.left}:
                self.freeze_check.require_none(resource, caller.name)
        if caller.is_agent:
            self._require_own_work(plan)
        return plan

    def _require_own_work(self, plan: Plan) -> None:
        periods = self.periods
        earliest = self.clock.now() - periods.for_proposer
        for action in plan.left:
            if not (action.unattended or action.recorded) or action.was_redone:
                raise Forbidden(
                    f"A person approved action {action.id}, so only a reviewer can undo it."
                )
            if action.executed and action.executed.timestamp < earliest:
                raise Forbidden(
                    f"Action {action.id} ran more than {periods.proposer_minutes:g} minutes ago, "
                    "so only a reviewer can undo it."
                )

    def _all_in_the_way(self, caller: Caller, job: Job, first: list[str]) -> list[str]:
        """Also the runs that are in the way of those, as far as a few more dry runs show."""
        found, new = set(first), set(first)
        for _ in range(_MOST_WIDENINGS):
            if not new:
                break
            wider = replace(job, runs={**job.runs, **dict.fromkeys(found, Selection())})
            plan = self._plan(caller, replace(wider, on_conflict="skip_items"))
            self.compensation.check(plan, Choices())
            new = set(Attribution(self.store, plan).runs_in_the_way()) - found
            found |= new
        return sorted(found)

    def _batches(self, plan: Plan) -> list[list[Action]]:
        """What is written as one: all of a database's actions, in the place of the first."""
        batches: dict[str, list[Action]] = {}
        for actions in plan.by_resource():
            if self.compensation.is_atomic(actions[0]):
                batches[actions[0].id] = actions
            else:
                batches |= {action.id: [action] for action in actions}
        return [batches[action.id] for action in plan.left if action.id in batches]

    def _write(
        self,
        caller: Caller,
        plan: Plan,
        batches: list[list[Action]],
        choices: Choices,
        go_ahead: Callable[[], None],
    ) -> None:
        for batch in batches:
            if all(it.id in plan.results and plan.results[it.id].is_refused for it in batch):
                continue
            if caller.is_agent:
                self.freeze_check.require_none(batch[0].proposed.resource, caller.name)
            if batch[0].proposed.executor == "caller":
                self.handlers.undo(plan, batch[0], caller.name)
            else:
                self.compensation.carry_out(plan, batch, choices, caller.name, go_ahead)
            is_left = any(plan.conflicts_of(it) or plan.fault_of(it) for it in batch)
            if plan.job.on_conflict == "stop" and is_left:
                return

    def _finish(
        self, caller: Caller, plan: Plan, runs: list[Run], has_begun: bool
    ) -> RewriteReport:
        def status_of(left: list[Action]) -> str:
            if plan.has_conflicts and not has_begun:
                return "conflict"
            return "partial" if left else "redone" if plan.job.is_redo else "rolled_back"

        reporter, left = Reporter(self.store, plan, dry_run=False), plan.left
        whole = reporter.report(status_of(left), [*plan.job.runs])
        reports = {
            run.id: reporter.report(status_of([it for it in left if it.run_id == run.id]), [run.id])
            for run in (runs if len(runs) > 1 else ())
        }
        self.run_claims.finish(caller, plan, runs, reports or {runs[0].id: whole})
        return whole
