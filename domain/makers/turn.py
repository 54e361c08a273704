"""A worker's lease on a run, so that two servers never ask a model the same thing."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from ..aggregate import Aggregate, Event, Stamp

_LONGEST_PAUSE_SECONDS = 900


class TurnTaken(Event):
    TOPIC = "turn.taken"
    run_id: str
    attempt: str


class TurnEnded(Event):
    TOPIC = "turn.ended"
    run_id: str
    code: str | None
    """The code of the transient error that ended the lease, such as a freeze."""
    retry_at: datetime | None


@dataclass
class Turn(Aggregate):
    TOPIC = "turn"

    attempt: str | None = None
    obstacle: str | None = None
    retry_at: datetime | None = None
    setbacks: int = 0

    def take(self, stamp: Stamp, attempt: str) -> None:
        self._record(TurnTaken(**self._next(stamp), run_id=self.id, attempt=attempt))

    def end(self, stamp: Stamp, obstacle: str | None) -> None:
        pause = timedelta(seconds=min(2 * 4 ** min(self.setbacks, 9), _LONGEST_PAUSE_SECONDS))
        retry_at = stamp.at + pause if obstacle else None
        self._record(
            TurnEnded(**self._next(stamp), run_id=self.id, code=obstacle, retry_at=retry_at)
        )

    def _fold(self, event: Event) -> None:
        match event:
            case TurnTaken():
                self.attempt = event.attempt
            case TurnEnded():
                self.attempt, self.obstacle, self.retry_at = None, event.code, event.retry_at
                self.setbacks = self.setbacks + 1 if event.code else 0
