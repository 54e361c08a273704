"""What the makers answer. Words are None, or lists empty, once a run's contents are removed."""

from typing import Any, Literal

from ...domain.makers.coordination import Phase
from ...domain.makers.dialogue import Advice
from ...domain.makers.findings import Analyser, Candidate
from ...domain.makers.overrides import Override
from ...domain.makers.plan import Origin, PlanStatus, StepStatus
from ...domain.makers.steps import Criterion, Kind
from ...domain.run import RunStatus
from ..messages.answers import ActionAnswer, Answer, ErrorAnswer


class StepAnswer(Answer):
    id: str
    kind: Kind | None
    status: StepStatus
    description: str | None
    resource: str | None
    operation: str | None
    params: dict[str, Any] | None
    """As the plan gave them. The action, or a dry run, has them as the guards leave them."""
    after: list[str]
    accept: list[Criterion]
    overrides: list[Override]
    corrections: list[str]
    """What the guards in code changed, or want a person to look at."""
    outcome: str | None
    error: ErrorAnswer | None
    action: ActionAnswer | None
    cap: int | None = None
    """The most items that it may target. Steps that share a stated number may get fewer."""


class PlanAnswer(Answer):
    run_id: str | None
    """None for a dry run."""
    origin: Origin
    objective: str | None
    status: PlanStatus | Literal["dry_run"]
    run_status: RunStatus | None
    steps: list[StepAnswer]
    blockers: list[str]
    rollback_offered: bool = False
    """A step failed, and some of the run's actions stand executed."""


class SweepReport(Answer):
    resource: str
    scanned: int
    found: dict[Analyser, int]
    """How many items each analyser found, before the manager settled them."""
    candidates: list[Candidate]
    spared: list[Candidate]
    notes: list[str]


class SweepAnswer(SweepReport):
    plan: PlanAnswer | None = None
    """None for a dry run, and when there is nothing to remove."""


class Replacement(Answer):
    specialist: str
    by: str
    because: str


class QuestionAnswer(Answer):
    number: int
    status: Literal["open", "answered", "vague", "unanswered"]
    text: str | None
    specialist: str | None
    after: list[int]
    follows: int | None
    replacements: list[Replacement]
    answer: Advice | None


class Decision(Answer):
    about: str
    between: list[int]
    decided_for: int | None
    reason: str


class Guidance(Answer):
    by: str
    about: list[str]
    text: str | None


class Source(Answer):
    specialist: str
    question: int
    point: str


class SolutionAnswer(Answer):
    approach: str
    citations: list[Source]
    risks: list[str]
    success_measures: list[str]


class CoordinationAnswer(Answer):
    run_id: str
    status: Phase | PlanStatus
    """Once there are tasks, their plan's."""
    run_status: RunStatus
    objective: str | None
    success_criteria: list[str]
    resources: list[str]
    team: str | None
    controller: str | None
    warnings: list[str]
    question_limit: int
    questions_asked: int
    questions_answered: int
    follow_ups: int
    questions: list[QuestionAnswer]
    conflicts: list[Decision]
    guidance: list[Guidance]
    solution: SolutionAnswer | None
    tasks: list[StepAnswer]
    blockers: list[str]
    rollback_offered: bool
    state: str | None = None
    """Send it as `seen`, and a decision is refused if the coordination has moved on."""


class Progress(Answer):
    """What makers have done on a run. Both are None for a run that no maker started."""

    run_id: str
    coordination: CoordinationAnswer | None
    plan: PlanAnswer | None


class MemberAnswer(Answer):
    name: str
    domain: str
    tier: str
    specialization: str
    description: str
    delegates_to: list[str]
    reports_to: list[str]
    model: str
    tools: list[str]
    color: str | None


class TeamAnswer(Answer):
    name: str
    members: list[MemberAnswer]
    warnings: list[str]
    error: str | None = None
    """Why it cannot be loaded."""
