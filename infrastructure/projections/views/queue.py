"""The actions that wait, with what they are ranked by. A row goes when its action is settled."""

from collections.abc import Sequence

from ....application.review.queue import Lane
from ....domain.action import Action, Status
from ....domain.action_events import CompensationStarted, Executed, ExecutionStarted
from ....domain.aggregate import Event
from ....domain.verdict import LEVELS, SEVERITIES, highest
from ...database.base import Database, micros
from ...database.writes import Writes

_LANES: dict[Status, Lane] = {
    "unknown": "unknown",
    "pending": "undecided",
    "blocked": "undecided",
    "approved": "approved",
}
_IN_NO_LANE = (ExecutionStarted, Executed, CompensationStarted)
"""After one of these there is no row to delete."""


def project(writes: Writes, action: Action, logged: Sequence[tuple[int, Event]]) -> None:
    proposed, verdict = action.proposed, action.validated
    earlier = action.history[: -len(logged)]
    if earlier and type(earlier[-1]) not in _IN_NO_LANE:
        writes.execute("DELETE FROM queue WHERE id = ?", (action.id,))
    if lane := _LANES.get(action.status):
        severity = highest(risk.severity for risk in verdict.risks)
        changes = action.preview.changes if action.preview else ()
        due = proposed.not_before if lane == "approved" else None
        writes.execute(
            "INSERT INTO queue VALUES (?, ?, ?, ?, ?, ?, ?)",
            (
                action.id,
                lane,
                proposed.proposer,
                LEVELS.index(verdict.level) * len(SEVERITIES) + SEVERITIES.index(severity),
                sum(count.destroyed for count in changes),
                sum(count.total for count in changes),
                micros(due or proposed.timestamp),
            ),
        )


class SqlQueue:
    def __init__(self, db: Database) -> None:
        self._db = db

    def ids(self, lane: Lane, proposer: str | None, start: int, size: int) -> list[str]:
        # Of those already approved, the one that runs next is the most pressing.
        worst = "" if lane == "approved" else "danger DESC, destroyed DESC, changed DESC, "
        rows = self._db.execute(
            "SELECT id FROM queue WHERE lane = ? AND proposer = coalesce(?, proposer) "
            f"ORDER BY {worst}since, id LIMIT ? OFFSET ?",
            (lane, proposer, size, start),
        )
        return [id for (id,) in rows]

    def sizes(self, proposer: str | None) -> dict[Lane, int]:
        sizes = "SELECT lane, count(*) FROM queue WHERE proposer = coalesce(?, proposer) GROUP BY 1"
        return dict(self._db.execute(sizes, (proposer,)))
