"""What can happen to an action. These are stored shapes: see `Event.SCHEMA` to change one."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from .aggregate import EffectRef, Event, Ref
from .effect import ChangeCount, Reversibility
from .routing import HeldBy
from .verdict import Category, Level, Severity

ExecuteMode = Literal["on_approval", "manual"]
Executor = Literal["ledger", "caller"]


class PreviewSummary(BaseModel):
    model_config = ConfigDict(frozen=True)

    digest: str
    reversibility: Reversibility
    changes: tuple[ChangeCount, ...]
    effect: EffectRef
    details: Ref
    """The pins, the unpinned values, the collections read, the notes and the footprints."""


class RiskSummary(BaseModel):
    model_config = ConfigDict(frozen=True)

    category: Category
    severity: Severity
    affected_count: int


class Proposed(Event):
    TOPIC = "action.proposed"
    SCHEMA = 2
    run_id: str
    proposer: str
    """After an edit this is still the first proposer, and the actor is the editor."""
    by_agent: bool
    resource: str
    resource_generation: int
    operation: str
    proposal: Ref
    """The parameters, the reason, the confidence and the digest's salt."""
    execute: ExecuteMode
    executor: Executor = "ledger"
    not_before: datetime | None = None
    replaces: str | None = None
    follows: str | None = None
    """An action that must stand executed for this one to run."""
    has_sequel: bool = False
    """Whether it is a soft delete, which proposes a deferred delete once it has executed."""
    recorded: bool = False
    """It was seen after it happened, so nobody could approve it."""

    @classmethod
    def upcast(cls, fields: dict[str, Any], schema: int) -> dict[str, Any]:
        return fields  # Version 2 only adds fields that have defaults.


class Validated(Event):
    TOPIC = "action.validated"
    preview: PreviewSummary | None
    level: Level
    risks: tuple[RiskSummary, ...]
    verdict: Ref
    policy_version: str
    overridable: bool
    approvals_needed: int
    awaits_opinion: bool = False
    """A model was asked and is late. Its answer brings a further `Validated`."""
    violation: bool = False
    """The agent's own proposal went against policy."""


class Held(Event):
    TOPIC = "action.held"
    by: HeldBy
    detail: str
    waivable: bool = False
    """Whether an allowance can lift every reason for the hold."""


class Endorsed(Event):
    """An approval that is not yet the last one needed."""

    TOPIC = "action.endorsed"
    SCHEMA = 2
    digest: str
    expires_at: datetime
    message: Ref | None
    up_to_items: int | None = None

    @classmethod
    def upcast(cls, fields: dict[str, Any], schema: int) -> dict[str, Any]:
        return fields  # Version 2 only adds fields that have defaults.


class Approved(Event):
    TOPIC = "action.approved"
    SCHEMA = 2
    digest: str
    expires_at: datetime
    automatic: bool
    """No person looked at this action."""
    override: bool
    message: Ref | None
    allowance: int | None = None
    """The version of the run's allowance or bound, against which its items count."""
    bound_of: str | None = None
    """The action that was approved with that bound, which may be this one."""
    up_to_items: int | None = None
    changes_nothing: bool = False
    """It needs nobody's approval because its effect is empty."""

    @classmethod
    def upcast(cls, fields: dict[str, Any], schema: int) -> dict[str, Any]:
        return fields  # Version 2 only adds fields that have defaults.


class Rejected(Event):
    TOPIC = "action.rejected"
    message: Ref | None


class Cancelled(Event):
    TOPIC = "action.cancelled"
    message: Ref | None


class Superseded(Event):
    TOPIC = "action.superseded"
    by: str


class Expired(Event):
    TOPIC = "action.expired"


class ExecutionStarted(Event):
    TOPIC = "action.execution_started"
    attempt: str


class Recorded(Event):
    """Takes the place of an approval and a claim, for an action that has already happened."""

    TOPIC = "action.recorded"
    attempt: str
    would_be_held: bool
    doubt: str | None
    """Why it may not be its run's work. A rollback then asks about each item."""
    is_incomplete: bool
    """It also changed something of which no copy is kept."""


class AttributionConfirmed(Event):
    """The call that was still running when this was recorded has ended."""

    TOPIC = "action.attribution_confirmed"


class PreviewWentStale(Event):
    TOPIC = "action.preview_went_stale"


class ExecutionInterrupted(Event):
    """The attempt is known to have changed nothing, and the approval still stands."""

    TOPIC = "action.execution_interrupted"
    code: str
    retry_at: datetime | None


class ExecutionFailed(Event):
    TOPIC = "action.execution_failed"
    code: str
    detail: Ref


class OutcomeUnknown(Event):
    TOPIC = "action.outcome_unknown"
    detail: Ref


class Executed(Event):
    TOPIC = "action.executed"
    SCHEMA = 2
    changes: tuple[ChangeCount, ...]
    effect: EffectRef
    sequence: int | None
    """The marker's sequence, or None if a caller or a person reported the outcome."""
    message: Ref | None = None
    output: Ref | None = None
    """The rows that its statements returned."""

    @classmethod
    def upcast(cls, fields: dict[str, Any], schema: int) -> dict[str, Any]:
        return fields  # Version 2 only adds fields that have defaults.


class DeferredDeleteSettled(Event):
    TOPIC = "action.sequel_settled"
    action_id: str | None
    """The deferred delete, or None if proposing it was refused."""


class CompensationRequested(Event):
    """A rollback asks the tool's handler to compensate."""

    TOPIC = "action.compensation_requested"


class CompensationStarted(Event):
    TOPIC = "action.compensation_started"
    attempt: str


UndoCheck = Literal["history", "triggers", "items"]


class Changes(BaseModel):
    """An effect in the journal, with its counts."""

    model_config = ConfigDict(frozen=True)

    effect: EffectRef
    counts: tuple[ChangeCount, ...]


class Outcome(BaseModel):
    """What an undo or a redo came to."""

    restored_count: int
    verified: bool
    message: Ref | None = None
    checks: tuple[UndoCheck, ...] = ()
    unverified: Ref | None = None
    """Why the result cannot be known to be right."""
    written: Changes | None = None
    """What it really wrote, where that is not simply the inverse of what it set out to reverse."""
    left: Changes | None = None
    """What it set out to reverse, and left because of a conflict."""
    left_count: int = 0
    """The items in that, apart from rows that only triggers wrote."""
    kept: Changes | None = None
    """What it set out to reverse, and a reviewer chose to let be."""
    sequence: int | None = None
    """The sequence of the marker that the undo or the redo wrote."""


class Compensated(Outcome, Event):
    TOPIC = "action.compensated"
    SCHEMA = 2

    @classmethod
    def upcast(cls, fields: dict[str, Any], schema: int) -> dict[str, Any]:
        return fields  # Version 2 only adds fields that have defaults.


class PartlyCompensated(Outcome, Event):
    TOPIC = "action.partly_compensated"


class CompensationRefused(Event):
    TOPIC = "action.compensation_refused"
    conflicts: Ref


class RewriteInterrupted(Event):
    """A fault stopped the undo or the redo that was claimed, and it changed nothing."""

    TOPIC = "action.rewrite_interrupted"
    code: str
    status: Literal["executed", "compensated"]
    """The status that the action returns to."""


class CompensationLost(Event):
    """The resource was restored to before the action's first undo, so all of it stands again."""

    TOPIC = "action.compensation_lost"


class RedoStarted(Event):
    TOPIC = "action.redo_started"
    attempt: str


class Redone(Outcome, Event):
    TOPIC = "action.redone"


class RedoRefused(Event):
    TOPIC = "action.redo_refused"
    conflicts: Ref
    status: Literal["executed", "compensated"]
    """The status that the action returns to."""
