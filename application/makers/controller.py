"""What the controller is asked at each phase, and the rules that its replies must keep."""

from collections.abc import Callable
from typing import Any, TypeVar

from ...domain.errors import InvalidOperation
from ...domain.makers.dialogue import Questions, Review, Solution, Tasks
from ..ports.model import Shape
from .agent_context import AgentContext
from .answers import SolutionAnswer, Source
from .coordination_log import Brief, CoordinationLog
from .model_calls import ask_for_usable
from .planning import WRITING_OPERATIONS
from .requests import SweepParams
from .script import Script
from .validation import validate_script, with_default_resource

T = TypeVar("T")

_ROLE = "You are a controller. You coordinate specialists toward an objective, and never execute."

_QUESTIONS = """\
Break the objective and its success criteria into specific questions, each for the one specialist
who can best answer it. Ask no more than question_limit, and leave room under it for follow-ups.
Questions are asked at the same time, unless one names in 'after' the earlier ones that it needs."""

_REVIEW = """\
List each point on which answers contradict each other. Decide it for the answer with the better
evidence and say why, preferring the one that keeps data. Leave it undecided only if nothing here
can settle it."""

_SOLUTION = """\
Bring the answers, your decisions and any guidance from a person together into one solution. Cite
the answers that it rests on, and give its risks and how its success can be measured."""

_TASKS = f"""\
Turn the solution into steps. 'after' names the steps that must be done first; [] means none.
- kind 'action' proposes one operation on a resource.
- kind 'sweep' deletes what the analysers find, and its params fit sweep_params. Use it for
  whatever an analyser recommended, one step for each table or folder. Sweep a table that refers to
  another before that other.
- kind 'control' has a model choose, from 'context' and the results of the steps in 'uses', the
  parameters that its 'edges' name in later steps.
- kind 'query' reads, for a control step to use. It is allowed only if may_query is true.
Each action and sweep needs a criterion in 'accept'. If nothing needs doing, give no steps.
{WRITING_OPERATIONS}"""


class Controller:
    def __init__(self, agent: AgentContext, brief: Brief, log: CoordinationLog) -> None:
        self._agent, self._brief, self._log = agent, brief, log

    def questions(self, limit: int) -> Questions:
        delegates = self._brief.delegates

        def use(reply: Questions) -> Questions:
            for number, question in enumerate(reply.questions, 1):
                if question.specialist not in {it.address for it in delegates}:
                    raise InvalidOperation(f"Question {number} is not for one of the specialists.")
                if not all(0 < earlier < number for earlier in question.after):
                    raise InvalidOperation(f"Question {number} can build only on earlier ones.")
            return reply

        specialists = [
            {"specialist": it.address, **it.model_dump(include={"description", "specialization"})}
            for it in delegates
        ]
        return self._ask(_QUESTIONS, Questions, use, question_limit=limit, specialists=specialists)

    def review(self) -> Review:
        answered = self._answered()

        def use(reply: Review) -> Review:
            for conflict in reply.conflicts:
                if not answered.keys() >= set(conflict.between):
                    raise InvalidOperation("A conflict names a question that has no answer.")
                if conflict.decided_for not in (None, *conflict.between):
                    raise InvalidOperation("A conflict is decided for an answer that is not in it.")
            return reply

        return self._ask(_REVIEW, Review, use)

    def solution(self) -> SolutionAnswer:
        answered = self._answered()

        def use(reply: Solution) -> SolutionAnswer:
            cited = {citation.question for citation in reply.citations}
            if not answered.keys() >= cited or (answered and not cited):
                raise InvalidOperation("It must cite answers, and only ones that were given.")
            # Who said it comes from the record, so that a model cannot credit someone else.
            sources = [
                Source(specialist=answered[it.question], **it.model_dump())
                for it in reply.citations
            ]
            return SolutionAnswer(citations=sources, **reply.model_dump(exclude={"citations"}))

        return self._ask(_SOLUTION, Solution, use)

    def tasks(self) -> Script:
        resources, may_query = self._brief.resources, self._agent.ports.sends_contents

        def use(reply: Tasks) -> Script:
            steps = with_default_resource(
                reply.steps, resources[0] if len(resources) == 1 else None
            )
            for step in steps:
                if step.kind != "control" and step.resource not in resources:
                    raise InvalidOperation(f"Step '{step.id}' is on a resource outside the brief.")
                if step.changes_things and not step.accept:
                    raise InvalidOperation(f"Step '{step.id}' has no acceptance criteria.")
                if step.kind == "query" and not may_query:
                    raise InvalidOperation(
                        f"Step '{step.id}' would read contents for a model, and "
                        "gemini.send_contents is off."
                    )
            script = Script(origin="coordination", objective=self._brief.objective, steps=steps)
            validate_script(self._agent, script)
            return script

        sweep = SweepParams.model_json_schema()
        return self._ask(_TASKS, Tasks, use, may_query=may_query, sweep_params=sweep)

    def _answered(self) -> dict[int, str]:
        return {it.number: it.specialist or "" for it in self._log.questions() if it.answer}

    def _ask(self, task: str, shape: type[Shape], use: Callable[[Shape], T], **more: Any) -> T:
        brief, log = self._brief, self._log
        document = {
            "request": {
                "objective": brief.objective,
                "success_criteria": log.success_criteria(),
                "guidance_from_a_person": [it.text for it in log.guidance()],
            },
            "today": self._agent.clock.now().date(),
            "resources": [self._agent.describe(name) for name in brief.resources],
            "questions": log.questions(),
            "conflicts": log.conflicts(),
            "left_to_a_person": [matter for it in log.guidance() for matter in it.about],
            "solution": log.solution(),
            **more,
        }
        model = self._agent.ports.model(brief.controller.own_model)
        instructions = f"{_ROLE}\n\n{brief.controller.instructions}\n\n{task}"
        return ask_for_usable(model, instructions, document, shape, use)
