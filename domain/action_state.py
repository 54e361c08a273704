"""What an action's events add up to. `action.py` has the rules for adding to them."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from . import action_events as events
from .aggregate import Aggregate, EffectRef, Event
from .effect import ChangeCount, summed

Status = Literal[
    "pending", "blocked", "approved", "rejected", "superseded", "expired", "cancelled",
    "executing", "executed", "failed", "unknown", "compensating", "compensated",
]  # fmt: skip

UNDECIDED: tuple[Status, ...] = ("pending", "blocked")
WAITING: tuple[Status, ...] = (*UNDECIDED, "approved")
IN_FLIGHT: tuple[Status, ...] = ("executing", "compensating")

OPINION_LOST_AFTER = timedelta(minutes=5)
"""After this long, the process that asked the model is presumed dead, and another asks."""


class Part(NamedTuple):
    """Changes that were really made: by the action, by an undo of it, or by a redo."""

    effect: EffectRef
    counts: tuple[ChangeCount, ...]
    inverted: bool = False
    """The changes that were made are the exact inverse of `effect`."""

    def inverse(self) -> "Part":
        return Part(self.effect, tuple(it.inverse() for it in self.counts), not self.inverted)


def counts_of(parts: tuple[Part, ...]) -> tuple[ChangeCount, ...]:
    return summed(count for part in parts for count in part.counts)


@dataclass
class ActionState(Aggregate):
    TOPIC = "action"

    status: Status = "pending"
    proposed: events.Proposed = field(init=False)
    validated: events.Validated = field(init=False)
    held: events.Held | None = None
    endorsements: tuple[events.Endorsed, ...] = ()
    approval: events.Approved | None = None
    claim: events.ExecutionStarted | events.CompensationStarted | events.RedoStarted | None = None
    recorded: events.Recorded | None = None
    doubt: str | None = None
    """Why a recorded action may not be its run's work."""
    executed: events.Executed | None = None
    executed_in: str | None = None
    """The attempt that committed."""
    compensated: events.Compensated | None = None
    standing: tuple[Part, ...] = ()
    """What is in effect of it, oldest first. A rollback reverses this."""
    undone: tuple[Part, ...] = ()
    """What its undos wrote, oldest first. A redo reverses this."""
    kept: tuple[Part, ...] = ()
    """What no rollback will reverse any more. For earlier actions it is still later work."""
    rewritten: events.Outcome | None = None
    """The outcome of its latest undo or redo."""
    rewritten_in: str | None = None
    """The attempt that made it."""
    undone_by: events.CompensationStarted | None = None
    undone_at: int | None = None
    """The sequence of its latest undo's marker."""
    sequence: int | None = None
    """The marker's sequence for its execution, or for the redo that followed a full undo."""
    last: Event = field(init=False)
    history: tuple[Event, ...] = field(default=(), repr=False)
    stale_preview: events.PreviewSummary | None = None
    """The preview before the latest time that it went stale."""
    times_stale: int = 0
    interruptions: int = 0
    owes_deferred_delete: bool = False
    deferred_delete_id: str | None = None
    awaits_handler: bool = False

    @property
    def run_id(self) -> str:
        return self.proposed.run_id

    @property
    def preview(self) -> events.PreviewSummary | None:
        return self.validated.preview

    @property
    def whole(self) -> tuple[Part, ...]:
        """What it did when it executed."""
        return (Part(self.executed.effect, self.executed.changes),) if self.executed else ()

    @property
    def is_partly_undone(self) -> bool:
        return self.compensated is None and bool(counts_of(self.undone))

    @property
    def was_redone(self) -> bool:
        return any(isinstance(event, events.Redone) for event in self.history)

    @property
    def unseen(self) -> bool:
        """Whether it was approved with no person looking at it."""
        return self.approval is not None and self.approval.automatic

    @property
    def unattended(self) -> bool:
        """Whether no person approved it, not even through an allowance."""
        return self.unseen and self.approval is not None and self.approval.allowance is None

    @property
    def due_at(self) -> datetime | None:
        """When the ledger should next look at this without being asked."""
        if self.status == "executed" and self.owes_deferred_delete:
            return self.last.timestamp
        if self.status == "pending" and self.validated.awaits_opinion:
            return self.validated.timestamp + OPINION_LOST_AFTER
        if self.status != "approved" or self.approval is None:
            return None
        if not self._ledger_starts_it:
            return self.approval.expires_at
        if isinstance(self.last, events.ExecutionInterrupted):
            return min(self.last.retry_at or self.approval.expires_at, self.approval.expires_at)
        return max(self.approval.timestamp, self.proposed.not_before or self.approval.timestamp)

    def runs_at_once(self, now: datetime) -> bool:
        """Whether it is approved, due, and for the ledger to execute without being asked."""
        due = self.proposed.not_before is None or self.proposed.not_before <= now
        return self._ledger_starts_it and self.status == "approved" and due

    @property
    def _ledger_starts_it(self) -> bool:
        return self.proposed.execute == "on_approval" and self.proposed.executor == "ledger"

    def _fold(self, event: Event) -> None:
        self.last, self.history = event, (*self.history, event)
        self.status = status_after(self.status, event)
        match event:
            case events.Proposed():
                self.proposed = event
            case events.Validated():
                self.validated, self.held, self.approval, self.endorsements = event, None, None, ()
            case events.Held():
                self.held, self.approval = event, None
            case events.Endorsed():
                self.endorsements += (event,)
            case events.Approved():
                self.approval, self.held = event, None
            case events.ExecutionStarted() | events.CompensationStarted():
                self.claim, self.awaits_handler = event, False
            case events.RedoStarted():
                self.claim = event
            case events.Recorded():
                self.recorded, self.doubt, self.executed_in = event, event.doubt, event.attempt
            case events.AttributionConfirmed():
                self.doubt = None
            case events.CompensationRequested():
                self.awaits_handler = True
            case events.DeferredDeleteSettled():
                self.owes_deferred_delete, self.deferred_delete_id = False, event.action_id
            case events.PreviewWentStale():
                self.approval, self.endorsements, self.stale_preview = None, (), self.preview
                self.times_stale += 1
            case events.ExecutionInterrupted():
                self.interruptions += 1
            case events.Executed():
                self.executed, self.owes_deferred_delete = event, self.proposed.has_sequel
                self.executed_in = self.claim.attempt if self.claim else self.executed_in
                self.standing, self.sequence = self.whole, event.sequence
            case events.Compensated() | events.PartlyCompensated():
                self.compensated = event if isinstance(event, events.Compensated) else None
                self.standing, self.undone = self._fold_rewrite(event, self.standing, self.undone)
                self.undone_at = event.sequence
                self.kept += (Part(event.kept.effect, event.kept.counts),) if event.kept else ()
                if isinstance(self.claim, events.CompensationStarted):
                    self.undone_by = self.claim
            case events.Redone():
                self.sequence = event.sequence if self.compensated else self.sequence
                self.undone, self.standing = self._fold_rewrite(event, self.undone, self.standing)
                self.compensated = None
            case events.CompensationLost():
                self.standing, self.undone, self.kept, self.compensated = self.whole, (), (), None
                self.rewritten = self.rewritten_in = None

    def _fold_rewrite(
        self, outcome: events.Outcome, side: tuple[Part, ...], other: tuple[Part, ...]
    ) -> tuple[tuple[Part, ...], tuple[Part, ...]]:
        """Note an undo or a redo of `side`, which is `standing` or `undone`.

        Returns what is left of `side`, and `other` with what was written added to it.
        """
        self.rewritten, self.rewritten_in = outcome, self.claim.attempt if self.claim else None
        left, written = outcome.left, outcome.written
        new = [Part(written.effect, written.counts)] if written else [it.inverse() for it in side]
        return (Part(left.effect, left.counts),) if left else (), (*other, *new)


def status_after(status: Status, event: Event) -> Status:
    if type(event) is events.Validated:
        return "blocked" if event.level == "blocked" else "pending"
    if type(event) is events.RedoRefused or type(event) is events.RewriteInterrupted:
        return event.status
    return _STATUS_AFTER.get(type(event), status)


_STATUS_AFTER: dict[type[Event], Status] = {
    events.Held: "pending",
    events.Approved: "approved",
    events.Rejected: "rejected",
    events.Cancelled: "cancelled",
    events.Superseded: "superseded",
    events.Expired: "expired",
    events.ExecutionStarted: "executing",
    events.Recorded: "executing",
    events.PreviewWentStale: "pending",
    events.ExecutionInterrupted: "approved",
    events.ExecutionFailed: "failed",
    events.OutcomeUnknown: "unknown",
    events.Executed: "executed",
    events.CompensationStarted: "compensating",
    events.Compensated: "compensated",
    events.PartlyCompensated: "executed",
    events.CompensationRefused: "executed",
    events.CompensationLost: "executed",
    events.RedoStarted: "compensating",
    events.Redone: "executed",
}
