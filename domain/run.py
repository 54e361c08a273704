"""A run: one principal's actions toward one goal, and the unit of rollback.

Proposing an action adds no event to its run, so a run costs the same to load at any length.
"""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from .aggregate import Aggregate, Event, Ref, Stamp
from .errors import Forbidden, InvalidRequest, InvalidState, NotFound
from .merge import Take

OnConflict = Literal["stop", "skip", "skip_items"]
RollbackStatus = Literal["rolled_back", "partial", "conflict", "ready"]
RedoStatus = Literal["redone", "partial", "conflict", "ready"]
RunStatus = Literal["open", "rolling_back", "rolled_back", "partial", "expired", "purged"]


class Selection(BaseModel):
    """Which of a run's actions to undo. With nothing set, all of them."""

    model_config = ConfigDict(frozen=True)

    only: str | None = None
    after: str | None = None
    unattended_only: bool = False
    since: datetime | None = None
    until: datetime | None = None
    resource: str | None = None

    @property
    def is_whole_run(self) -> bool:
        return self == Selection()


class RunOpened(Event):
    TOPIC = "run.opened"
    owner: str


class AllowanceGiven(Event):
    """A reviewer lets the run's `approved`-level actions go ahead. It replaces any before it."""

    TOPIC = "run.allowance_given"
    items: int
    expires_at: datetime
    message: Ref | None


class AllowanceWithdrawn(Event):
    TOPIC = "run.allowance_withdrawn"
    message: Ref | None


class BoundGiven(Event):
    """An approval of one action that also covers the run's others of the same pattern."""

    TOPIC = "run.bound_given"
    action_id: str
    items: int
    starts_at: datetime
    expires_at: datetime
    pattern: Ref


class BoundWithdrawn(Event):
    TOPIC = "run.bound_withdrawn"
    action_id: str
    message: Ref | None


class RollbackStarted(Event):
    """From here until it ends, none of the run's actions can start executing."""

    TOPIC = "run.rollback_started"
    SCHEMA = 2
    attempt: str
    """Runs that are rolled back as one share it."""
    on_conflict: OnConflict
    selection: Selection
    resumes: bool
    is_redo: bool = False
    """It takes earlier rollbacks back."""
    confirmation: Ref | None = None
    """The digest that it must match and whether it has choices, for a worker that takes over."""
    choices: tuple[Ref, ...] = ()
    """When it resumes a rollback: the choices in that one's `ConflictsSettled`."""

    @classmethod
    def upcast(cls, fields: dict[str, Any], schema: int) -> dict[str, Any]:
        return fields  # Version 2 only adds fields that have defaults.


class ConflictsSettled(Event):
    """A reviewer's choices, for the rollback or the redo that is under way."""

    TOPIC = "run.conflicts_settled"
    counts: dict[Take, int]
    choices: tuple[Ref, ...]
    """Pages of the conflicts as they were shown, each with what was chosen."""


class RollbackWentAhead(Event):
    """The check passed, or its conflicts are to be skipped."""

    TOPIC = "run.rollback_went_ahead"
    closes_run: bool


class RollbackFinished(Event):
    TOPIC = "run.rollback_finished"
    status: RollbackStatus
    restored_count: int
    conflict_count: int
    report: Ref


class RedoFinished(Event):
    TOPIC = "run.redo_finished"
    status: RedoStatus
    restored_count: int
    conflict_count: int
    report: Ref
    reopens_run: bool
    """Nothing of the run is undone any more."""


class RollbackAbandoned(Event):
    TOPIC = "run.rollback_abandoned"
    code: str


class RunReopened(Event):
    """A change was recorded in it after it had been rolled back."""

    TOPIC = "run.reopened"


class ContentsCopied(Event):
    """The archive now has a second copy of what the journal holds for this run."""

    TOPIC = "run.contents_copied"


class ContentsArchived(Event):
    """The run's contents so far have left the journal, and are in the archive alone."""

    TOPIC = "run.contents_archived"


class ContentsRemoved(Event):
    TOPIC = "run.contents_removed"
    cause: Literal["expired", "purged"]


@dataclass
class Run(Aggregate):
    TOPIC = "run"

    opened: RunOpened = field(init=False)
    rollback: RollbackStarted | None = None
    """The rollback under way."""
    went_ahead: bool = False
    """Whether that rollback may already have changed something."""
    confirmation: Ref | None = None
    choices: tuple[Ref, ...] = ()
    is_closing: bool = False
    """That rollback covers the whole run."""
    closed: bool = False
    fully_undone: bool = False
    removed: ContentsRemoved | None = None
    allowance: AllowanceGiven | None = None
    allowance_withdrawn: bool = False
    bounds: tuple[BoundGiven, ...] = ()
    withdrawn_bounds: tuple[BoundGiven, ...] = ()

    @property
    def status(self) -> RunStatus:
        if self.rollback:
            return "rolling_back"
        if self.closed:
            return "rolled_back" if self.fully_undone else "partial"
        return self.removed.cause if self.removed else "open"

    @property
    def allowance_state(self) -> str:
        """What a decision's `seen` is compared with. Only giving or withdrawing one changes it."""
        given = self.allowance.originator_version if self.allowance else 0
        return f"{given}{'w' if self.allowance_withdrawn else ''}"

    def open(self, stamp: Stamp, owner: str) -> None:
        self._record(RunOpened(**self._next(stamp), owner=owner))

    def require_open(self) -> None:
        if self.removed:
            raise InvalidState(f"The run '{self.id}' is {self.removed.cause}. Start a new run.")
        if self.closed:
            raise InvalidState(f"The run '{self.id}' was rolled back. Start a new run.")
        if self.rollback:
            raise InvalidState(f"The run '{self.id}' is being rolled back.", retry_after=5)

    def reopen(self, stamp: Stamp) -> None:
        if self.closed and not (self.removed or self.rollback):
            self._record(RunReopened(**self._next(stamp)))

    def require_owned_by(self, principal: str) -> None:
        if self.opened.owner != principal:
            raise Forbidden(f"The run '{self.id}' is another principal's. Choose another ID.")

    def require_open_for(self, principal: str) -> None:
        self.require_owned_by(principal)
        self.require_open()

    def allow(self, stamp: Stamp, items: int, expires_at: datetime, message: Ref | None) -> None:
        self.require_open()
        if expires_at <= stamp.at:
            raise InvalidRequest("An allowance must expire in the future.")
        self._record(
            AllowanceGiven(**self._next(stamp), items=items, expires_at=expires_at, message=message)
        )

    def withdraw_allowance(self, stamp: Stamp, message: Ref | None) -> None:
        if self.allowance is None:
            raise InvalidState(f"The run '{self.id}' has no allowance.")
        if not self.allowance_withdrawn:
            self._record(AllowanceWithdrawn(**self._next(stamp), message=message))

    def allowance_at(self, now: datetime) -> AllowanceGiven | None:
        it = self.allowance
        return it if it and not self.allowance_withdrawn and now < it.expires_at else None

    def give_bound(
        self,
        stamp: Stamp,
        action_id: str,
        items: int,
        period: tuple[datetime, datetime],
        pattern: Ref,
    ) -> int:
        """Returns the version under which its items are counted. It replaces the action's last."""
        self.require_open()
        starts_at, expires_at = period
        self._record(
            BoundGiven(
                **self._next(stamp),
                action_id=action_id,
                items=items,
                starts_at=starts_at,
                expires_at=expires_at,
                pattern=pattern,
            )
        )
        return self.version

    def withdraw_bound(self, stamp: Stamp, action_id: str, message: Ref | None) -> None:
        if self.bound_of(action_id) not in self.withdrawn_bounds:
            self._record(BoundWithdrawn(**self._next(stamp), action_id=action_id, message=message))

    def bound_of(self, action_id: str) -> BoundGiven:
        for it in self.bounds:
            if it.action_id == action_id:
                return it
        raise NotFound(f"Action {action_id} was not approved with a bound.")

    def bounds_at(self, now: datetime) -> list[BoundGiven]:
        current = (it for it in self.bounds if it.starts_at <= now < it.expires_at)
        return [it for it in current if it not in self.withdrawn_bounds]

    def start_rollback(
        self,
        stamp: Stamp,
        attempt: str,
        on_conflict: OnConflict,
        selection: Selection,
        *,
        is_redo: bool = False,
        confirmation: Ref | None = None,
        choices: tuple[Ref, ...] = (),
    ) -> None:
        self._record(
            RollbackStarted(
                **self._next(stamp),
                attempt=attempt,
                on_conflict=on_conflict,
                selection=selection,
                resumes=self.rollback is not None,
                is_redo=is_redo,
                confirmation=confirmation,
                choices=choices,
            )
        )

    def settle_conflicts(
        self, stamp: Stamp, counts: dict[Take, int], choices: tuple[Ref, ...]
    ) -> None:
        self._record(ConflictsSettled(**self._next(stamp), counts=counts, choices=choices))

    def go_ahead(self, stamp: Stamp, *, closes_run: bool) -> None:
        self._record(RollbackWentAhead(**self._next(stamp), closes_run=closes_run))

    def finish_rollback(
        self, stamp: Stamp, status: RollbackStatus, restored: int, conflicts: int, report: Ref
    ) -> None:
        self._record(
            RollbackFinished(
                **self._next(stamp),
                status=status,
                restored_count=restored,
                conflict_count=conflicts,
                report=report,
            )
        )

    def finish_redo(
        self,
        stamp: Stamp,
        status: RedoStatus,
        restored: int,
        conflicts: int,
        report: Ref,
        *,
        reopens_run: bool,
    ) -> None:
        self._record(
            RedoFinished(
                **self._next(stamp),
                status=status,
                restored_count=restored,
                conflict_count=conflicts,
                report=report,
                reopens_run=reopens_run,
            )
        )

    def abandon_rollback(self, stamp: Stamp, code: str) -> None:
        self._record(RollbackAbandoned(**self._next(stamp), code=code))

    def note_copied(self, stamp: Stamp) -> None:
        self._record(ContentsCopied(**self._next(stamp)))

    def note_archived(self, stamp: Stamp) -> None:
        self._record(ContentsArchived(**self._next(stamp)))

    def remove_contents(self, stamp: Stamp, cause: Literal["expired", "purged"]) -> None:
        if self.rollback:
            raise InvalidState(f"The run '{self.id}' is being rolled back.", retry_after=5)
        self._record(ContentsRemoved(**self._next(stamp), cause=cause))

    def _fold(self, event: Event) -> None:
        match event:
            case RunOpened():
                self.opened = event
            case AllowanceGiven():
                self.allowance, self.allowance_withdrawn = event, False
            case AllowanceWithdrawn():
                self.allowance_withdrawn = True
            case BoundGiven():
                others = (it for it in self.bounds if it.action_id != event.action_id)
                self.bounds = (*others, event)
            case BoundWithdrawn():
                self.withdrawn_bounds += (self.bound_of(event.action_id),)
            case RollbackStarted():
                self.rollback, self.is_closing = event, event.selection.is_whole_run
                self.confirmation, self.choices = event.confirmation, event.choices
            case ConflictsSettled():
                self.choices = event.choices
            case RollbackWentAhead():
                self.went_ahead, self.closed = True, self.closed or event.closes_run
                self.is_closing, self.confirmation = event.closes_run, None
                self.fully_undone &= not (self.rollback and self.rollback.is_redo)
            case RollbackFinished():
                if self.is_closing:
                    self.fully_undone = event.status == "rolled_back"
                self.rollback, self.went_ahead = None, False
            case RedoFinished():
                self.closed &= not event.reopens_run
                self.rollback, self.went_ahead = None, False
            case RunReopened():
                self.closed = self.fully_undone = False
            case RollbackAbandoned():
                self.rollback, self.went_ahead = None, False
            case ContentsRemoved():
                self.removed = self.removed or event
