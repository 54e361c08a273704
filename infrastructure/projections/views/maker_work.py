"""The runs on which a maker can take a step, so that the timer loads no others."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from ....domain.aggregate import Aggregate, Event
from ....domain.makers.coordination import WORKING, Coordination
from ....domain.makers.plan import UNSETTLED, Plan
from ....domain.makers.turn import Turn
from ...database.base import Database, marks, micros
from ...database.writes import Writes
from .ageing import note_written

# `awaited` is an action's ID, or empty for work that waits for nothing.

_DUE = f"""
SELECT DISTINCT work.run_id FROM maker_agenda AS work
LEFT JOIN actions ON actions.id = work.awaited
LEFT JOIN maker_pauses AS pause ON pause.run_id = work.run_id
WHERE work.kind = ? AND coalesce(pause.retry_at, 0) <= ?
    AND coalesce(actions.status, '') NOT IN ({marks(UNSETTLED)})
"""


def project(writes: Writes, aggregate: Aggregate, logged: Sequence[tuple[int, Event]]) -> None:
    match aggregate:
        case Plan():
            awaited = [aggregate.actions[at][-1] for at in aggregate.steps_that_are("proposed")]
            awaited += [""] if aggregate.steps_that_are("ready") else []
        case Coordination():
            awaited = [""] if aggregate.phase in WORKING else []
        case Turn():
            writes.execute("DELETE FROM maker_pauses WHERE run_id = ?", (aggregate.id,))
            if retry_at := aggregate.retry_at:
                writes.execute(
                    "INSERT INTO maker_pauses VALUES (?, ?)", (aggregate.id, micros(retry_at))
                )
            return
        case _:
            return
    key = (aggregate.id, aggregate.TOPIC)
    writes.execute("DELETE FROM maker_agenda WHERE run_id = ? AND kind = ?", key)
    for it in awaited:
        writes.execute("INSERT INTO maker_agenda VALUES (?, ?, ?)", (*key, it))
    for position, event in logged:
        if event.refs():
            note_written(writes, aggregate.id, micros(event.timestamp), position)


class SqlMakerWork:
    def __init__(self, db: Database) -> None:
        self._db = db

    def due(self, kind: Literal["plan", "coordination"], now: datetime) -> list[str]:
        return self._db.scalars(_DUE, kind, micros(now), *UNSETTLED)
