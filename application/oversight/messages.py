"""What callers send to oversight, and get back. The routes and the client share these shapes."""

from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StrictBool

from ...domain.oversight.autonomy import CriterionName
from ...domain.oversight.settings import Response, TriggerName
from ...domain.principal import Stage, StageCause
from ..messages.answers import Answer, FreezeAnswer
from ..messages.requests import Decision, Message, Moment, Reason, Request, RunId


def _printable(label: str) -> str:
    if not label.isprintable() or not label.strip():
        raise ValueError("must be printable, and more than spaces")
    return label.strip()


Label = Annotated[str, Field(max_length=200), AfterValidator(_printable)]


class Note(Decision):
    message: Message | None = None


class Because(Decision):
    reason: Reason


class SetStage(Because):
    stage: Stage


class Rate(Note):
    score: int = Field(ge=1, le=5, strict=True, description="5 is the best.")
    action_id: str | None = Field(
        default=None, max_length=64, description="Rating it again replaces your earlier score."
    )


class Complain(Because):
    severe: StrictBool = False
    action_id: str | None = Field(default=None, max_length=64)


class DeclareModel(Request):
    model: Label
    version: Label | None = None


class Withdraw(Note):
    run_id: RunId


class Allow(Withdraw):
    items: int = Field(ge=1, le=10**12, strict=True, description="The most that may change.")
    expires_at: Moment | None = Field(default=None, description="By default, in an hour.")


class CriterionAnswer(Answer):
    name: CriterionName
    met: bool
    detail: str


class RecordAnswer(Answer):
    """Since the agent was created or, if later, its last demotion, complaint or change of model."""

    since: datetime
    proposed: int
    executed: int
    failed: int
    error_rate: float
    rejected: int
    undone: int
    violations: int
    ratings: int
    mean_rating: float | None
    severe_incidents: int
    """This and `evasions` cover `clean_days`, even where the record began later."""
    evasions: int


class BudgetAnswer(Answer):
    name: str
    """Its setting, such as `deleted_per_minute`."""
    limit: int
    spent: int


class DayAnswer(Answer):
    day: date
    items: int
    unattended: int


class BaselineAnswer(Answer):
    days: int
    mean: float
    deviation: float
    limit: float
    """A day's unattended volume above this waits for a person."""
    usual_hours: list[int]
    """In UTC."""


class StageChangeAnswer(Answer):
    at: datetime
    by: str
    previous: Stage
    stage: Stage
    cause: StageCause
    reason: str


class ComplaintAnswer(Answer):
    at: datetime
    by: str
    severe: bool
    reason: str | None
    action_id: str | None


class RunOutcome(Answer):
    run_id: str
    status: Literal["rolled_back", "partial", "conflict"]
    restored_count: int


class TriggerAnswer(Answer):
    id: str
    agent: str
    trigger: TriggerName
    response: Response
    fired_at: datetime
    detail: str
    run_ids: list[str]
    """The runs to roll back."""
    rollbacks: list[RunOutcome]
    finished_at: datetime | None
    """None while a rollback is still to be done."""


class ReportCard(Answer):
    name: str
    stage: Stage
    pauses: list[FreezeAnswer]
    """The freezes that hold for this agent alone, on every resource."""
    model: str | None
    version: str | None
    next_stage: Stage | None
    eligible: bool
    criteria: list[CriterionAnswer]
    record: RecordAnswer
    reviewed_at: datetime | None
    review_due: date
    waiting: int
    budgets: list[BudgetAnswer]
    volume: list[DayAnswer]
    """Each day of the baseline's period, and today, oldest first. Days are UTC."""
    baseline: BaselineAnswer | None
    stage_changes: list[StageChangeAnswer]
    """This and the next two lists have the latest 20, newest first."""
    complaints: list[ComplaintAnswer]
    triggers: list[TriggerAnswer]
    state: str | None = None
    """Send it as `seen`, and a decision is refused if the agent's standing has changed."""


AllowanceStatus = Literal["active", "spent", "expired", "withdrawn"]


class AllowanceAnswer(Answer):
    run_id: str
    by: str
    items: int
    spent: int
    expires_at: datetime
    status: AllowanceStatus
    released: list[str]
    """The waiting actions that this call let go ahead."""


class DrillAnswer(Answer):
    id: str
    at: datetime
    by: str
    passed: bool
    detail: str
    records: int
    proposed: int
    deleted: int
    restored: int
    verified: bool
    trigger: TriggerName | None
    stopped_seconds: float | None
    """From the first deletion until the trigger fired."""
    recovery_seconds: float | None
    """From then until the data was verified."""
    limit_seconds: float
