"""One firing of a trigger, and the rollback that it may owe."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from pydantic import BaseModel, ConfigDict

from ..aggregate import Aggregate, Event, Stamp
from ..run import RollbackStatus
from .settings import Response, TriggerName

LONGEST_PAUSE_SECONDS = 3_600


class RunUndone(BaseModel):
    model_config = ConfigDict(frozen=True)

    run_id: str
    status: RollbackStatus
    restored_count: int


class TriggerFired(Event):
    """Where the response is to pause or roll back, the same commit freezes the agent."""

    TOPIC = "trigger.fired"
    principal: str
    trigger: TriggerName
    response: Response
    detail: str
    since: datetime
    """The start of the period that it judged."""
    run_ids: tuple[str, ...]


class ResponseBegun(Event):
    TOPIC = "trigger.response_begun"
    principal: str
    attempt: str
    run_ids: tuple[str, ...]
    """Includes runs that acted just before the pause took effect."""


class ResponseDeferred(Event):
    TOPIC = "trigger.response_deferred"
    principal: str
    code: str
    retry_at: datetime


class TriggerHandled(Event):
    TOPIC = "trigger.handled"
    principal: str
    rollbacks: tuple[RunUndone, ...]


@dataclass
class Alarm(Aggregate):
    TOPIC = "trigger"

    fired: TriggerFired = field(init=False)
    run_ids: tuple[str, ...] = ()
    attempt: str | None = None
    """The response under way, unless its worker has died."""
    attempts: int = 0
    due_at: datetime | None = None
    """When its rollback should next be tried. None if there is none to do."""
    handled: TriggerHandled | None = None

    def fire(
        self,
        stamp: Stamp,
        agent: str,
        trigger: TriggerName,
        response: Response,
        detail: str,
        since: datetime,
        run_ids: Sequence[str],
    ) -> None:
        self._record(
            TriggerFired(
                **self._next(stamp),
                principal=agent,
                trigger=trigger,
                response=response,
                detail=detail,
                since=since,
                run_ids=tuple(run_ids),
            )
        )

    def begin(self, stamp: Stamp, attempt: str, run_ids: Sequence[str]) -> None:
        agent, runs = self.fired.principal, tuple(run_ids)
        self._record(
            ResponseBegun(**self._next(stamp), principal=agent, attempt=attempt, run_ids=runs)
        )

    def defer(self, stamp: Stamp, code: str) -> None:
        at = stamp.at + timedelta(seconds=min(2**self.attempts, LONGEST_PAUSE_SECONDS))
        agent = self.fired.principal
        self._record(ResponseDeferred(**self._next(stamp), principal=agent, code=code, retry_at=at))

    def finish(self, stamp: Stamp, rollbacks: Sequence[RunUndone]) -> None:
        agent, done = self.fired.principal, tuple(rollbacks)
        self._record(TriggerHandled(**self._next(stamp), principal=agent, rollbacks=done))

    def _fold(self, event: Event) -> None:
        match event:
            case TriggerFired():
                self.fired, self.run_ids = event, event.run_ids
                self.due_at = event.timestamp if event.response == "roll_back" else None
            case ResponseBegun():
                self.attempt, self.run_ids = event.attempt, event.run_ids
                self.attempts += 1
            case ResponseDeferred():
                self.attempt, self.due_at = None, event.retry_at
            case TriggerHandled():
                self.attempt, self.due_at, self.handled = None, None, event
