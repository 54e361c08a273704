"""The makers' use cases: sweep, plan, coordinate, and resume any of them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from ...domain.aggregate import LEDGER, Aggregate
from ...domain.errors import InvalidRequest, InvalidState, NotFound
from ...domain.makers.coordination import WORKING, Coordination
from ...domain.makers.plan import Plan
from ...domain.principal import Caller
from ...domain.run import Run
from ..access.calls import CallRecorder
from ..common.lookups import load_run
from ..common.retries import retried_next_round, retry_on_conflict
from ..common.visibility import VisibleTo
from ..ports.clock import Clock
from ..ports.store import Store, VersionConflict
from .agent_context import AgentContext
from .analysers import analyse
from .answers import CoordinationAnswer, PlanAnswer, Progress, SweepAnswer, SweepReport
from .briefs import brief_for
from .coordinator import Coordinator
from .dry_runs import dry_run_of
from .plan_runner import PlanRunner
from .planning import script_from
from .ports import MakerPorts
from .progress import ProgressReader
from .requests import NewCoordination, NewPlan, NewSweep, Resume
from .run_leases import RunCommit, RunIsOver, RunLease, lease_run, unused_run
from .script import Script
from .sweeping import script_for
from .validation import validate_script, with_default_resource


@dataclass(frozen=True)
class Makers:
    store: Store
    clock: Clock
    calls: CallRecorder
    ports: MakerPorts
    context_for: Callable[[Caller], AgentContext]
    progress: ProgressReader

    def sweep(self, caller: Caller, request: NewSweep) -> SweepAnswer:
        agent = self.context_for(caller)
        with self.calls.recording(caller, "sweep") as subject:
            subject.run_id, subject.resource = request.run_id, request.resource
            subject.request = request.model_dump(mode="json")
            if request.dry_run:
                return SweepAnswer(**dict(analyse(agent, request.resource, request).report))
            agent.require_able_to_change(request.resource)
            run = unused_run(self.store, self.clock, caller, request.run_id, "sweep")
            analysis, plan = analyse(agent, request.resource, request), None
            if analysis.report.candidates:
                plan = self._start_plan(caller, run, script_for(analysis, request), analysis.report)
            return SweepAnswer(**dict(analysis.report), plan=plan)

    def plan(self, caller: Caller, request: NewPlan) -> PlanAnswer:
        agent, replies = self.context_for(caller), list[Any]()
        with self.calls.recording(caller, "plan") as subject:
            subject.run_id, subject.resource = request.run_id, request.resource
            subject.request = {**request.model_dump(mode="json"), "replies": replies}
            caller.require("agent", "reviewer", to="propose an action")
            run = unused_run(self.store, self.clock, caller, request.run_id, "plan")
            if request.sentence and request.resource:
                script = script_from(agent, request.resource, request.sentence, replies)
            else:
                steps = with_default_resource(request.steps or (), request.resource)
                script = Script(origin="file", objective=request.objective or "", steps=steps)
                validate_script(agent, script)
                if not request.dry_run and any(step.kind == "control" for step in steps):
                    agent.ports.model()  # Fail before any step runs if there is no model.
            return (
                dry_run_of(agent, script)
                if request.dry_run
                else self._start_plan(caller, run, script)
            )

    def coordinate(self, caller: Caller, request: NewCoordination) -> CoordinationAnswer:
        agent = self.context_for(caller)
        with self.calls.recording(caller, "coordinate") as subject:
            subject.run_id, subject.request = request.run_id, request.model_dump(mode="json")
            brief = brief_for(agent, request)
            run = unused_run(self.store, self.clock, caller, request.run_id, "coordination")
            commit = RunCommit(self.store, self.clock, run.id, caller.name)
            coordination = Coordination(run.id)
            limit = request.max_questions or agent.ports.limits.max_questions
            coordination.start(commit.stamp, caller.name, limit, commit.note(brief))
            self._begin(commit, run, coordination)
        return self.progress.coordination(caller, run.id)

    def resume(self, caller: Caller, run_id: str, request: Resume) -> Progress:
        """Whoever asks, the work goes on as the run's owner."""
        with self.calls.recording(caller, "resume") as subject:
            subject.run_id = (run := load_run(self.store, run_id, caller)).id
            caller.require("agent", "reviewer", to="resume a run")
            VisibleTo(self.store, caller).require_principal(run.opened.owner, "resume its work")
            if request.guidance is not None:
                caller.require("reviewer", to="settle what a coordination left to a person")
            if not (self.store.load(Plan, run_id) or self.store.load(Coordination, run_id)):
                raise NotFound(f"The run '{run_id[:80]}' has no plan or coordination to resume.")
            retry_on_conflict(lambda: self._unblock(caller, run_id, request))
            self.advance(run_id)
        return self.progress.of_run(caller, run_id)

    def advance(self, run_id: str) -> None:
        """Work on the run, unless there is nothing to do or another worker holds its lease."""
        plan, coordination = self.store.load(Plan, run_id), self.store.load(Coordination, run_id)
        if (plan and PlanRunner(self.store, self.clock, self.context_for, plan).due()) or (
            coordination and coordination.phase in WORKING
        ):
            commit = RunCommit(self.store, self.clock, run_id, LEDGER)
            with (
                suppress(VersionConflict),
                lease_run(self.store, self.clock, run_id, commit) as lease,
            ):
                if lease:
                    self._work(run_id, lease)

    def advance_plans(self) -> None:
        self._advance_due("plan")

    def advance_coordinations(self) -> None:
        """A job apart from `advance_plans`, so that no plan waits behind a model's answers."""
        self._advance_due("coordination")

    def _advance_due(self, kind: Literal["plan", "coordination"]) -> None:
        for run_id in self.ports.work.due(kind, self.clock.now()):
            with retried_next_round(f"The {kind} on run {run_id}"):
                self.advance(run_id)

    def _start_plan(
        self, caller: Caller, run: Run, script: Script, findings: SweepReport | None = None
    ) -> PlanAnswer:
        commit = RunCommit(self.store, self.clock, run.id, caller.name)
        self._begin(commit, run, script.as_plan(commit, run.id, caller.name, findings))
        return self.progress.plan(caller, run.id)

    def _begin(self, commit: RunCommit, run: Run, work: Aggregate) -> None:
        with (
            suppress(VersionConflict, RunIsOver),
            lease_run(self.store, self.clock, run.id, commit, run, work) as lease,
        ):
            if lease:
                self._work(run.id, lease)
        if work.pending:
            raise InvalidState(f"The run '{run.id}' was taken meanwhile. Use another ID.")

    def _work(self, run_id: str, lease: RunLease) -> None:
        if coordination := self.store.load(Coordination, run_id):
            Coordinator(self.store, self.clock, self.context_for, coordination).advance(lease)
        if plan := self.store.load(Plan, run_id):
            PlanRunner(self.store, self.clock, self.context_for, plan).advance(lease)

    def _unblock(self, caller: Caller, run_id: str, request: Resume) -> None:
        coordination, guidance = self.store.load(Coordination, run_id), request.guidance
        if coordination is None:
            if guidance is not None:
                raise InvalidRequest("Only a coordination takes guidance. Resume without it.")
            return
        if request.seen not in (None, str(coordination.version)):
            raise InvalidState(
                "The coordination has moved on since you saw it, so nothing was done. Its phase "
                f"is now {coordination.phase}. Read what it has found since."
            )
        commit = RunCommit(self.store, self.clock, run_id, caller.name)
        if guidance is not None:
            coordination.guide(commit.stamp, commit.note(guidance))
        elif coordination.phase == "stalled":
            coordination.resume(commit.stamp)
        if coordination.pending:
            load_run(self.store, run_id).require_open()
            with suppress(RunIsOver):
                commit.save(coordination)
