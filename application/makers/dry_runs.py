"""A plan's dry run: its steps as the guards would leave them, with nothing proposed."""

from ...domain.errors import InvalidOperation
from ...domain.makers.steps import Step
from ..messages.answers import ErrorAnswer
from .agent_context import AgentContext
from .answers import PlanAnswer, StepAnswer
from .progress import step_answer
from .script import Script
from .step_inputs import Preparer


def dry_run_of(agent: AgentContext, script: Script) -> PlanAnswer:
    preparer = Preparer(agent, script, {}, {})
    overridden = {edge.to for step in script.steps for edge in step.edges}
    steps = []
    for step, waits in zip(script.steps, script.waits(), strict=True):
        answer = step_answer(step, step.id, "waiting", [script.steps[at].id for at in waits])
        # The others' inputs are only known once a model has answered or a sweep has run.
        is_known = step.kind == "action" and step.id not in overridden
        steps.append(_guarded(preparer, step, answer) if is_known else answer)
    return PlanAnswer(
        run_id=None,
        origin=script.origin,
        objective=script.objective,
        status="dry_run",
        run_status=None,
        steps=steps,
        blockers=[f"Step '{it.id}' would fail. {it.error.detail}" for it in steps if it.error],
    )


def _guarded(preparer: Preparer, step: Step, answer: StepAnswer) -> StepAnswer:
    try:
        it = preparer.prepare(step)
    except InvalidOperation as error:
        failure = ErrorAnswer(code=error.code, detail=error.detail)
        return answer.model_copy(update={"status": "failed", "error": failure})
    guarded = {"params": it.params, "corrections": it.corrections, "cap": it.most}
    return answer.model_copy(update=guarded)
