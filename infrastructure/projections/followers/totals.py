"""What each principal's actions came to on each day, in UTC."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from ....application.ports.store import LoggedEvent
from ....domain import action_events as events
from ...database.base import Database, marks, micros

COUNTS = ("proposed", "blocked", "overridden", "rejected", "executed", "rolled_back", "approved")
SUMS = (*COUNTS, "waited")


_ADD = (
    f"INSERT INTO totals VALUES (?, ?, {marks(SUMS)}, ?) ON CONFLICT (day, principal) DO UPDATE "
    f"SET {', '.join(f'{name} = totals.{name} + excluded.{name}' for name in SUMS)}, "
    "longest_wait = CASE WHEN excluded.longest_wait > totals.longest_wait "
    "THEN excluded.longest_wait ELSE totals.longest_wait END"
)
_COUNTED_AS = {
    events.Proposed: "proposed",
    events.Rejected: "rejected",
    events.Executed: "executed",
    events.Compensated: "rolled_back",
}


class Tally:
    def __init__(self) -> None:
        self._days: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)

    def count(self, proposer: str, history: Sequence[LoggedEvent], after: int) -> None:
        """Add those of one action's events that are after this position."""
        first = history[0].event
        # A recorded action's verdict came too late to block it.
        asked_at, was_blocked = (
            first.timestamp,
            isinstance(first, events.Proposed) and first.recorded,
        )
        for logged in history:
            event = logged.event
            blocks = isinstance(event, events.Validated) and event.level == "blocked"
            if logged.position > after:
                day = event.timestamp.date().isoformat(), proposer
                if name := _COUNTED_AS.get(type(event)):
                    self._days[day][name] += 1
                elif blocks and not was_blocked:
                    self._days[day]["blocked"] += 1
                elif isinstance(event, events.Approved) and not event.automatic:
                    wait = max(0, micros(event.timestamp) - micros(asked_at))
                    counts = self._days[day]
                    counts.update(approved=1, overridden=int(event.override), waited=wait)
                    counts["longest_wait"] = max(counts["longest_wait"], wait)
            was_blocked = was_blocked or blocks
            if isinstance(event, events.PreviewWentStale):  # The wait for approval restarts.
                asked_at = event.timestamp

    def write(self, db: Database) -> None:
        names = (*SUMS, "longest_wait")
        rows = [(*day, *(counts[name] for name in names)) for day, counts in self._days.items()]
        db.execute_many(_ADD, rows)
