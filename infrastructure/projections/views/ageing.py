"""How old each run's and each refusal's contents are, and which tier they are in."""

from collections.abc import Sequence
from datetime import datetime

from ....application.ports.retention import Age, Tier
from ....domain import action_events as events
from ....domain.action import Action
from ....domain.aggregate import Aggregate, Event
from ....domain.audit.item_erasure import ItemErased, ItemErasures
from ....domain.refusal import Refusal, Refused
from ....domain.run import (
    ContentsArchived,
    ContentsCopied,
    ContentsRemoved,
    RedoFinished,
    RollbackFinished,
    Run,
)
from ...database.base import Database, marks, micros, moment_at
from ...database.writes import Insert, Writes

# `written` and `moved` are the positions of the last event that added contents and the last that
# moved them. The later one gives the tier, in whatever order a rebuild meets the two.

_ACTIVITY = (events.Proposed, events.Approved, events.Executed, events.OutcomeUnknown)
_MOVES: dict[type[Event], Tier] = {
    ContentsCopied: "copied",
    ContentsArchived: "archive",
    ContentsRemoved: "removed",
}
_KEEPING_THE_LATER = """(run_id) DO UPDATE SET
    active_at = CASE WHEN excluded.active_at > run_ages.active_at
        THEN excluded.active_at ELSE run_ages.active_at END,
    written = CASE WHEN excluded.written > run_ages.written
        THEN excluded.written ELSE run_ages.written END,
    tier = CASE WHEN excluded.written > run_ages.moved THEN 'journal' ELSE run_ages.tier END
"""
_WRITTEN = Insert(
    "run_ages",
    5,
    _KEEPING_THE_LATER,
    lambda old, new: (old[0], max(old[1], new[1]), max(old[2], new[2]), *old[3:]),
)
_MOVED = """
INSERT INTO run_ages VALUES (?, 0, 0, ?, ?) ON CONFLICT (run_id) DO UPDATE SET
    moved = excluded.moved,
    tier = CASE WHEN excluded.moved > run_ages.written THEN excluded.tier ELSE 'journal' END
"""


def project(writes: Writes, aggregate: Aggregate, logged: Sequence[tuple[int, Event]]) -> None:
    match aggregate:
        case Action():
            times = [event.timestamp for _, event in logged if type(event) in _ACTIVITY]
            if logged[0][1] is aggregate.proposed and aggregate.proposed.not_before:
                times.append(aggregate.proposed.not_before)
            for at, event in reversed(logged):
                if type(event) in _ACTIVITY or event.refs():
                    note_written(writes, aggregate.run_id, micros(max(times)) if times else 0, at)
                    break
        case Run():
            for at, event in logged:
                if isinstance(event, RollbackFinished | RedoFinished):
                    note_written(writes, aggregate.id, 0, at)
                elif tier := _MOVES.get(type(event)):
                    writes.execute(_MOVED, (aggregate.id, at, tier))
        case ItemErasures():
            for at, event in logged:
                if isinstance(event, ItemErased) and event.run_id is not None:
                    note_written(writes, event.run_id, 0, at)
        case Refusal(refused=it) if isinstance(logged[-1][1], Refused):
            writes.execute(
                "INSERT INTO refusal_ages VALUES (?, ?, ?)",
                (aggregate.id, it.run_id, micros(it.timestamp)),
            )
        case Refusal():
            writes.execute("DELETE FROM refusal_ages WHERE id = ?", (aggregate.id,))


def note_written(writes: Writes, run_id: str, active_at: int, position: int) -> None:
    """Record that the event at `position` added contents to the run."""
    writes.insert(_WRITTEN, run_id, (run_id, active_at, position, 0, "journal"))


class SqlAges:
    def __init__(self, db: Database) -> None:
        self._db = db

    def of_run(self, run_id: str) -> Age | None:
        rows = self._db.execute(
            "SELECT active_at, tier, written FROM run_ages WHERE run_id = ?", (run_id,)
        )
        return Age(moment_at(rows[0][0]), *rows[0][1:]) if rows else None

    def runs_idle_since(self, moment: datetime, tiers: Sequence[Tier]) -> list[str]:
        idle = f"SELECT run_id FROM run_ages WHERE tier IN ({marks(tiers)}) AND active_at <= ?"
        return self._db.scalars(idle, *tiers, micros(moment))

    def refusals_before(self, moment: datetime) -> list[str]:
        return self._db.scalars("SELECT id FROM refusal_ages WHERE refused_at <= ?", micros(moment))

    def refusals_in(self, run_id: str) -> list[str]:
        return self._db.scalars("SELECT id FROM refusal_ages WHERE run_id = ?", run_id)
