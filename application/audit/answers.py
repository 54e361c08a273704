"""What the audit routes answer."""

from datetime import date, datetime
from typing import Any, Literal

from ...domain.action import Status
from ...domain.audit.checking import Finding
from ...domain.effect import ChangeKind
from ...domain.run import RunStatus
from ..messages.answers import Answer, ApprovalAnswer, EventAnswer


class BlameAnswer(Answer):
    """One action's change to one item."""

    action_id: str
    run_id: str
    status: Status
    operation: str
    proposer: str
    reason: str | None
    approvals: list[ApprovalAnswer]
    proposed_at: datetime
    executed_at: datetime | None
    """None for an attempt, whose `before` and `after` are its preview's."""
    kind: ChangeKind
    before: dict[str, Any] | None
    after: dict[str, Any] | None
    undone: bool
    undone_at: datetime | None
    undone_by: str | None


class TimelineAnswer(EventAnswer):
    summary: str
    words: str | None
    """The reason or message that came with it, while the journal has that."""


class PastRunAnswer(Answer):
    run_id: str
    at: datetime
    owner: str
    status: RunStatus
    opened_at: datetime
    action_count: int
    counts: dict[str, int]
    actions: dict[str, Status]
    """Each action's ID and the status that it had then."""


class TotalsAnswer(Answer):
    """What happened on one day, in UTC, to the actions that one principal proposed."""

    day: date
    principal: str
    proposed: int
    blocked: int
    overridden: int
    rejected: int
    executed: int
    rolled_back: int
    approved: int
    """By a person."""
    mean_seconds_to_approval: float | None
    max_seconds_to_approval: float | None


class CheckpointAnswer(Answer):
    origin: str
    size: int
    root: str
    note: str
    """The signed note, which is what to keep."""


class KeyAnswer(Answer):
    key: str


class ProofAnswer(Answer):
    size: int
    root: str
    hashes: list[str]
    leaf_hash: str | None = None


class Verification(Answer):
    ok: bool
    events: int
    root: str
    signed_events: int
    """How many of the events a checkpoint that `key` signed vouches for."""
    checkpoints: int
    key: str | None
    key_supplied: bool
    """If not, the key came from the same place as the log, and proves less."""
    contents_checked: int
    """Entries and files, counted once for each event that names them."""
    contents_removed: int
    """Entries that have expired or were purged, as the log itself says."""
    finding_count: int
    findings: list[Finding]
    """The first hundred."""


class RebuildAnswer(Answer):
    events: int


MentionKind = Literal["statement", "reason", "message", "refused_call", "item", "other"]


class Mention(Answer):
    """Something that was not erased, and may name the item."""

    kind: MentionKind
    run_id: str | None
    action_id: str | None
    position: int | None
    """That of its event."""
    text: str
    """Its beginning or, for another item, the collection and the key."""


class ItemErasureAnswer(Answer):
    erasure_id: str | None
    """As the log has it. None for a dry run, and if nothing held the item."""
    dry_run: bool
    resource: str
    collection: str
    entry_count: int
    """The journal entries that held it."""
    run_ids: list[str]
    action_ids: list[str]
    cancelled: list[str]
    """Those among the actions that were waiting."""
    mentions: list[Mention]
    """The first 1,000."""
    mention_count: int
    unreadable_count: int
    """Entries that are damaged, and so could not be searched."""
