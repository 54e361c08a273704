"""What oversight counts. Counts only ever add up, so the order of events cannot matter."""

import math
from datetime import datetime, timedelta
from typing import NamedTuple

_LOG_SCALE = 1_000


class Tally(NamedTuple):
    proposed: int = 0
    waiting: int = 0
    """Up by one as an action joins the queue, and down as it leaves."""
    executed: int = 0
    failed: int = 0
    rejected: int = 0
    undone: int = 0
    items: int = 0
    """Changed, whoever approved."""
    destroyed: int = 0
    """Deleted, whoever approved, and not since restored."""
    unattended: int = 0
    """Items changed with no person's approval. This and the next three count from the claim."""
    deleted: int = 0
    updated: int = 0
    allowed: int = 0
    """Items changed under an allowance or a bound."""
    held: int = 0
    """Deletions that a budget or an anomaly stopped, and that nobody has approved since."""
    timed: int = 0
    log_time: int = 0
    refused: int = 0
    limited: int = 0
    evasions: int = 0
    violations: int = 0
    incidents: int = 0
    recoveries: int = 0
    ratings: int = 0
    stars: int = 0

    @property
    def executions(self) -> int:
        return self.executed + self.failed

    @property
    def error_rate(self) -> float:
        return self.failed / self.executions if self.executions else 0.0

    @property
    def mean_rating(self) -> float | None:
        return self.stars / self.ratings if self.ratings else None

    @property
    def typical_seconds(self) -> float:
        """The geometric mean of response times, which one slow call hardly moves."""
        return math.exp(self.log_time / self.timed / _LOG_SCALE) / 1_000 if self.timed else 0.0

    def negated(self) -> "Tally":
        return Tally(*(-n for n in self))

    def plus(self, *others: "Tally") -> "Tally":
        return Tally(*map(sum, zip(self, *others, strict=True)))


def log_time(took: timedelta) -> int:
    return round(math.log(max(took / timedelta(milliseconds=1), 1)) * _LOG_SCALE)


class Entry(NamedTuple):
    """What one event adds to one principal's tallies."""

    version: int
    principal: str
    at: datetime
    """When it counts. A refund counts at the time of what it takes back."""
    tally: Tally
    run_id: str | None = None
    """Set if it also counts toward that run."""
    allowance: int | None = None
