"""Joins the makers' events with their journal contents, for a caller to read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

from ...domain.action import Action
from ...domain.errors import NotFound
from ...domain.makers.coordination import WORKING, Coordination
from ...domain.makers.overrides import Override
from ...domain.makers.plan import Plan, StepStatus
from ...domain.makers.steps import Step
from ...domain.makers.turn import Turn
from ...domain.principal import Caller
from ...domain.secret_values import Hiding
from ..actions.queries import ActionQueries
from ..common.lookups import GONE, load_action, load_run, read_if_kept
from ..common.visibility import VisibleTo
from ..messages.answers import ActionAnswer, ErrorAnswer
from ..ports.store import Store
from .answers import CoordinationAnswer, PlanAnswer, Progress, StepAnswer, SweepAnswer
from .coordination_log import CoordinationLog
from .script import Script

_STOPPED = {
    "ROLLED_BACK": "The run was rolled back.",
    "NO_VALID_TOKEN": "Its owner no longer has a valid token.",
}


@dataclass(frozen=True)
class ProgressReader:
    """An agent sees only its own runs."""

    store: Store
    actions: ActionQueries

    def of_run(self, caller: Caller, run_id: str) -> Progress:
        if not self._is_shown(caller, run_id):
            return Progress(run_id=run_id, coordination=None, plan=None)
        kept, coordination = self.store.load(Plan, run_id), self.store.load(Coordination, run_id)
        plan = self._plan(kept) if kept else None
        answer = self._coordination(coordination, plan) if coordination else None
        return Progress(run_id=run_id, coordination=answer, plan=plan)

    def plan(self, caller: Caller, run_id: str) -> PlanAnswer:
        if (plan := self.of_run(caller, run_id).plan) is None:
            raise NotFound(f"The run '{run_id[:80]}' has no plan.")
        return plan

    def coordination(self, caller: Caller, run_id: str) -> CoordinationAnswer:
        if (coordination := self.of_run(caller, run_id).coordination) is None:
            raise NotFound(f"The run '{run_id[:80]}' is not a coordination's.")
        return coordination

    def sweep(self, caller: Caller, run_id: str) -> SweepAnswer:
        plan = self.store.load(Plan, run_id) if self._is_shown(caller, run_id) else None
        if plan is None or plan.made.findings is None:
            raise NotFound(f"The run '{run_id[:80]}' is not a sweep's.")
        return SweepAnswer(**self.store.journal.read(plan.made.findings), plan=self._plan(plan))

    def overrides(self, caller: Caller, action_id: str) -> list[Override]:
        """What control steps changed in this action, or in the one that it replaces."""
        action = load_action(self.store, action_id, caller)
        while action.proposed.replaces:
            action = load_action(self.store, action.proposed.replaces)
        plan = self.store.load(Plan, action.run_id) or Plan(action.run_id)
        refs = (plan.prepared[at] for at, ids in plan.actions.items() if action.id in ids)
        kept = self._read(next(refs, None)).get("overrides", ())
        return _overrides(kept, self.actions.secrets.hiding_for(action)) if kept else []

    def _is_shown(self, caller: Caller, run_id: str) -> bool:
        """Its reads and its coming steps can be on anything that its owner may reach."""
        owner = load_run(self.store, run_id, caller).opened.owner
        return VisibleTo(self.store, caller).principal(owner)

    def _plan(self, plan: Plan) -> PlanAnswer:
        kept, run = self._read(plan.made.script), load_run(self.store, plan.id)
        script = Script.model_validate(kept) if kept else None
        ids = [it.id for it in script.steps] if script else None
        ids = ids or [f"step-{at + 1}" for at in range(len(plan.made.waits))]
        steps, hide = [], self._hiding(plan)
        for at, status in enumerate(plan.statuses()):
            prepared, result = self._read(plan.prepared.get(at)), self._read(plan.results.get(at))
            failure, error = plan.failures.get(at), None
            if failure:
                error = ErrorAnswer(code=failure.code, detail=self._read(failure.detail) or GONE)
            after = [ids[it] for it in plan.made.waits[at]]
            answer = step_answer(script.steps[at] if script else None, ids[at], status, after)
            overrides = (prepared or result).get("overrides", ())
            params = self.actions.secrets.in_params(answer.resource or "", answer.params)
            changes = {
                "description": hide(answer.description),
                "params": None if plan.made.origin == "sweep" else hide(params),
                "overrides": _overrides(overrides, hide),
                "corrections": prepared.get("corrections", []),
                "cap": prepared.get("most"),
                "outcome": hide(result.get("summary")),
                "error": error,
                "action": self._latest(plan.actions[at][-1]) if at in plan.actions else None,
            }
            steps.append(answer.model_copy(update=changes))
        stands = any(it.action and it.action.status == "executed" for it in steps)
        blockers = [blocker for step in steps if (blocker := _blocker(step))]
        if plan.stopped or plan.status == "in_progress":
            blockers += self._obstacles(plan.id, plan.stopped.code if plan.stopped else None)
        return PlanAnswer(
            run_id=plan.id,
            origin=plan.made.origin,
            objective=hide(script.objective) if script else None,
            status=plan.status,
            run_status=run.status,
            steps=steps,
            blockers=blockers,
            rollback_offered=bool(plan.failures) and stands and not run.removed,
        )

    def _coordination(self, it: Coordination, plan: PlanAnswer | None) -> CoordinationAnswer:
        log, run = CoordinationLog(self.store.journal, it), load_run(self.store, it.id)
        brief, blockers, over = log.brief(), log.open_matters(), run.closed or run.removed
        if it.stopped or it.phase in WORKING:
            blockers += self._obstacles(it.id, it.stopped.code if it.stopped else None)
        status = plan.status if plan else "stopped" if over else it.phase
        return CoordinationAnswer.model_validate(
            {
                "run_id": it.id,
                "status": status,
                "run_status": run.status,
                "objective": plan.objective if plan else brief.objective if brief else None,
                "success_criteria": log.success_criteria(),
                "resources": brief.resources if brief else [],
                "team": brief.team if brief else None,
                "controller": brief.controller.address if brief else None,
                "warnings": brief.warnings if brief else [],
                "question_limit": it.started.question_limit,
                "questions_asked": len(it.questions),
                "questions_answered": len(it.answers),
                "follow_ups": sum(asked.follows is not None for asked in it.questions.values()),
                "questions": log.questions(),
                "conflicts": log.conflicts(),
                "guidance": log.guidance(),
                "solution": log.solution(),
                "tasks": plan.steps if plan else [],
                "blockers": plan.blockers if plan else blockers,
                "rollback_offered": plan is not None and plan.rollback_offered,
                "state": str(it.version),
            }
        )

    def _hiding(self, plan: Plan) -> Hiding:
        """Of the values that the plan's actions hide, which its steps may quote too."""
        secrets = self.actions.secrets
        ids = [*chain(*plan.actions.values())] if secrets.any_are_set else []
        return secrets.hiding_for(*self.store.load_many(Action, ids))

    def _obstacles(self, run_id: str, stopped: str | None) -> list[str]:
        if stopped:
            return [_STOPPED.get(stopped, f"The run is {stopped.lower()}.")]
        turn = self.store.load(Turn, run_id)
        if turn is None or turn.obstacle is None or turn.attempt:
            return []
        return [f"The last try met {turn.obstacle}. A server tries again, and so does resume."]

    def _latest(self, action_id: str) -> ActionAnswer:
        action = self.actions.present(load_action(self.store, action_id))
        return self._latest(action.superseded_by) if action.superseded_by else action

    def _read(self, ref: str | None) -> Any:
        return read_if_kept(self.store.journal, ref) or {}


def step_answer(step: Step | None, id: str, status: StepStatus, after: list[str]) -> StepAnswer:
    return StepAnswer(
        id=id,
        status=status,
        after=after,
        kind=step.kind if step else None,
        description=step.description or step.prompt if step else None,
        resource=step.resource if step else None,
        operation=step.operation if step else None,
        params=step.params if step else None,
        accept=step.accept if step else [],
        overrides=[],
        corrections=[],
        outcome=None,
        error=None,
        action=None,
    )


def _overrides(kept: Iterable[Mapping[str, Any]], hide: Hiding) -> list[Override]:
    quoting = ("old", "new", "reasoning")
    return [Override.model_validate({**it, **hide({k: it[k] for k in quoting})}) for it in kept]


def _blocker(step: StepAnswer) -> str | None:
    if step.error:
        return f"Step '{step.id}' failed. {step.error.detail}"
    action = step.action if step.status == "proposed" else None
    if action and action.status in ("pending", "blocked", "unknown"):
        return f"Step '{step.id}' waits for a person: action {action.id} is {action.status}."
    return None
