"""What callers get back. The HTTP routes and the client share these shapes."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict

from ...domain.action import Status
from ...domain.action_events import ExecuteMode, Executor
from ...domain.effect import ChangeKind, Reversibility
from ...domain.grants import Grant
from ...domain.principal import Role, Stage
from ...domain.routing import HeldBy
from ...domain.run import RollbackStatus, RunStatus
from ...domain.verdict import Alternative, Level, Risk

T = TypeVar("T")


class Answer(BaseModel):
    model_config = ConfigDict(frozen=True)


class Page(Answer, Generic[T]):
    items: list[T]
    next_cursor: str | None = None


class Count(Answer):
    collection: str
    inserted: int
    updated: int
    deleted: int


class PreviewAnswer(Answer):
    digest: str
    reversibility: Reversibility
    affected_count: int
    changes: list[Count]
    unpinned: list[str] = []
    """Values that will differ from the preview, such as random ones."""
    notes: list[str] = []
    target: str | None = None
    """The table that the operation names, or a word such as `files`."""
    can_exclude: bool = False
    """Whether an edit can leave some of its targets out."""


class ValidationAnswer(Answer):
    approved: bool
    """True for the levels `approved` and `warning`. It is not permission to execute."""
    validation_level: Level
    requires_confirmation: bool
    risks: list[Risk]
    suggested_alternative: Alternative | None
    alternatives: list[Alternative]
    reasoning: str
    overridable: bool
    approvals_needed: int
    policy_version: str


class ApprovalAnswer(Answer):
    by: str
    at: datetime
    expires_at: datetime
    automatic: bool
    override: bool
    message: str | None
    allowance: bool = False
    """It was automatic because `by` had let the rest of its run go ahead."""


class ResultAnswer(Answer):
    affected_count: int
    changes: list[Count]
    executed_at: datetime
    output: Any = None
    """What a tool returned."""


class ErrorAnswer(Answer):
    code: str
    detail: str


class ActionAnswer(Answer):
    id: str
    run_id: str
    status: Status
    proposer: str
    resource: str
    operation: str
    params: dict[str, Any] | None
    """None once the run's contents have expired or been purged."""
    reason: str | None
    confidence: float | None
    execute: ExecuteMode
    executor: Executor
    preview: PreviewAnswer | None
    validation: ValidationAnswer
    held_by: HeldBy | None
    held_detail: str | None
    approvals: list[ApprovalAnswer]
    message: str | None
    """From whoever rejected or cancelled it."""
    result: ResultAnswer | None
    error: ErrorAnswer | None
    stale_preview: PreviewAnswer | None
    """What the preview was before it last went stale."""
    replaces: str | None
    superseded_by: str | None
    follows: str | None
    followed_by: str | None
    not_before: datetime | None
    proposed_at: datetime
    updated_at: datetime


class ChangeAnswer(Answer):
    collection: str
    key: str
    kind: ChangeKind
    before: dict[str, Any] | None
    after: dict[str, Any] | None


class ConflictAnswer(Answer):
    action_id: str
    collection: str | None
    key: str | None
    reason: str
    column: str | None = None
    other_run_id: str | None = None
    """The run whose later work is in the way, where that went through the ledger."""
    now: dict[str, Any] | None = None


UndoOutcome = Literal["compensated", "already_compensated", "ready", "conflict", "not_attempted"]


class UndoAnswer(Answer):
    action_id: str
    resource: str
    outcome: UndoOutcome
    verified: bool
    restored_count: int
    changes: list[Count]
    """What undoing it does: rows that the action deleted are `inserted` here."""
    verification: str | None = None
    """For an action that is undone: what was checked, or else why `verified` is false."""


class RollbackReport(Answer):
    run_id: str
    status: RollbackStatus
    dry_run: bool
    restored_count: int
    conflicts: list[ConflictAnswer]
    actions: list[UndoAnswer]
    """In the order of undoing: last committed first."""
    notes: list[str] = []
    """Such as which tables it had to lock."""


class RunAnswer(Answer):
    run_id: str
    owner: str
    status: RunStatus
    opened_at: datetime
    action_count: int
    counts: dict[str, int]
    """How many of its actions have each status."""
    tier: Literal["journal", "archive", "removed"] = "journal"
    """Where its undo data is."""
    undoable_until: datetime | None = None


class PurgeAnswer(Answer):
    run_id: str
    status: Literal["purged"]


class PrincipalAnswer(Answer):
    name: str
    role: Role
    grants: list[Grant]
    stage: Stage
    token: str | None = None
    """Shown once, when it is made."""


class ResourceAnswer(Answer):
    name: str
    kind: str


class CircuitAnswer(Answer):
    resource: str
    state: Literal["closed", "open", "half_open"]
    faults: int
    probe_at: datetime | None


class ScriptAnswer(Answer):
    script: str


class FreezeAnswer(Answer):
    id: str
    by: str
    reason: str | None
    resource: str | None
    principal: str | None
    starts_at: datetime
    ends_at: datetime | None
    still_executing: list[str] = []
    """When it is declared: actions that were under way, and have not ended in the time allowed."""


class EventAnswer(Answer):
    position: int
    type: str
    stream: str
    version: int
    timestamp: datetime
    actor: str
    run_id: str | None
    action_id: str | None
    data: dict[str, Any]
