"""What callers get back. The HTTP routes and the client share these shapes."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, model_validator

from ...domain.action import Status
from ...domain.action_events import ExecuteMode, Executor
from ...domain.bound import Footprint
from ...domain.effect import ChangeKind, Reversibility
from ...domain.grants import Grant
from ...domain.merge import Take
from ...domain.principal import Role, Stage
from ...domain.routing import HeldBy
from ...domain.run import RedoStatus, RollbackStatus, RunStatus
from ...domain.schema_change import SchemaChange
from ...domain.verdict import Alternative, Level, Risk

T = TypeVar("T")


class Answer(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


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
    schema_changes: list[SchemaChange] = []
    footprints: list[Footprint] | None = None
    """What an approval with a bound would let the statement change. None if it can have none."""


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
    up_to_items: int | None = None
    bound_of: str | None = None
    """The action that was approved with that bound. If it is another, this one is automatic."""

    @property
    def in_words(self) -> str:
        if self.bound_of and self.automatic:
            return f"Covered by {self.by}'s approval of action {self.bound_of}"
        if self.allowance:
            return f"Allowed by {self.by}, with the rest of the run"
        if self.automatic:
            return "Needed no approval"
        bound = f", for up to {self.up_to_items:,} items" if self.up_to_items else ""
        return f"{'Overridden' if self.override else 'Approved'} by {self.by}{bound}"


BoundStatus = Literal["active", "spent", "expired", "withdrawn"]


class BoundAnswer(Answer):
    action_id: str
    """The action that was approved with it."""
    run_id: str
    by: str
    up_to_items: int
    spent: int
    starts_at: datetime
    expires_at: datetime
    status: BoundStatus
    footprints: list[Footprint]


class ResultAnswer(Answer):
    affected_count: int
    changes: list[Count]
    executed_at: datetime
    output: Any = None
    """What a tool returned, or the rows that a database's statements did."""
    left_count: int | None = None
    """For an action that is partly undone, how many of its items are still in effect."""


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
    via_gateway: bool = False
    """It is a client's transaction, which commits only while that client waits for it."""
    intended: Count | None = None
    """For a delete that has no preview, such as one that a foreign key stops: what it names."""
    state: str | None = None
    """Send it as `seen`, and a decision is refused if the action has moved on."""
    recorded: bool = False
    """It was seen after it happened, and nobody approved it."""
    would_be_held: bool = False
    """Of a recorded action: by its verdict, or because it destroyed what cannot be restored."""
    attribution_doubt: str | None = None
    """Why a recorded action may not be its run's work. A rollback asks about each of its items."""

    @property
    def verdict_in_words(self) -> str:
        """A recorded action's level would read as a decision, and none was made."""
        if not self.recorded:
            return self.validation.validation_level
        return "recorded, would have been held" if self.would_be_held else "recorded"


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
    """The item as it stands. None if it is not there, or the conflict is about no one item."""
    before: dict[str, Any] | None = None
    """The state that would be restored."""
    after: dict[str, Any] | None = None
    """The state that the action left or, in a redo, that the rollback left."""
    choices: list[Take] = []
    """What a resolution can take for it."""


UndoOutcome = Literal["compensated", "already_compensated", "ready", "conflict", "not_attempted"]
RedoOutcome = Literal["redone", "already_redone", "ready", "conflict", "not_attempted"]


class RewriteAnswer(Answer):
    action_id: str
    resource: str
    outcome: str
    verified: bool
    restored_count: int
    changes: list[Count]
    """What undoing it does: rows that the action deleted are `inserted` here."""
    verification: str | None = None
    """For an action that is undone: what was checked, or else why `verified` is false."""
    run_id: str | None = None
    left_count: int = 0


class UndoAnswer(RewriteAnswer):
    outcome: UndoOutcome


class RedoAnswer(RewriteAnswer):
    outcome: RedoOutcome


class UnavailableAnswer(Answer):
    """A resource that a fault kept out of a rollback. It needs no choice, only another try."""

    resource: str
    detail: str
    action_ids: list[str]


class RewriteReport(Answer):
    run_id: str
    """The first of `run_ids`."""
    status: str
    dry_run: bool
    restored_count: int
    conflicts: list[ConflictAnswer]
    """The first 1,000, and at least the first 100 of each action."""
    actions: Sequence[RewriteAnswer]
    notes: list[str] = []
    """Such as which tables it had to lock."""
    run_ids: list[str] = []
    conflict_count: int = 0
    conflicts_cursor: str | None = None
    """For `GET /v1/rollbacks/conflicts`, which lists them all."""
    left_count: int = 0
    """The items that are still not restored or, for a dry run, would not be."""
    restorable_count: int = 0
    """Of those, the ones that have no conflict, and that `skip_items` would restore."""
    kept_count: int = 0
    """The items for which a reviewer chose to keep the later work."""
    runs_in_the_way: list[str] = []
    """Other runs that would have to go too. Pass them as `with_runs`."""
    digest: str | None = None
    """Names the actions that are left and their conflicts."""
    unavailable: list[UnavailableAnswer] = []

    @model_validator(mode="before")
    @classmethod
    def _count_conflicts(cls, fields: Any) -> Any:
        """Release 0.1.0 stored its reports with no count."""
        if isinstance(fields, dict) and "conflict_count" not in fields:
            return {**fields, "conflict_count": len(fields.get("conflicts", ()))}
        return fields


class RollbackReport(RewriteReport):
    status: RollbackStatus
    actions: list[UndoAnswer]
    """In the order of undoing: last committed first."""


class RedoReport(RewriteReport):
    status: RedoStatus
    actions: list[RedoAnswer]
    """First committed first."""


class RunChange(Count):
    resource: str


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
    changes: list[RunChange] = []
    """What its actions changed when they executed."""
    state: str | None = None
    """Send it as `seen`, and a decision is refused if its allowance has changed."""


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
    state: str | None = None
    """Send it as `seen`, and a decision is refused if its grants have changed."""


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
