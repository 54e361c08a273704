"""Actions that a rollback has asked a tool's handler to compensate."""

from collections.abc import Sequence

from ....domain.action import Action
from ....domain.action_events import CompensationRequested
from ....domain.aggregate import Event
from ...database.base import Database
from ...database.writes import Writes


def project(writes: Writes, action: Action, logged: Sequence[tuple[int, Event]]) -> None:
    if action.proposed.executor != "caller":
        return
    if CompensationRequested not in map(type, action.history):
        return
    asked = [at for at, event in logged if isinstance(event, CompensationRequested)]
    if action.awaits_handler and asked:
        writes.execute(
            "INSERT INTO compensation_queue VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
            (action.id, action.proposed.resource, asked[-1]),
        )
    elif action.executed and not action.awaits_handler:
        writes.execute("DELETE FROM compensation_queue WHERE action_id = ?", (action.id,))


class SqlCompensationQueue:
    def __init__(self, db: Database) -> None:
        self._db = db

    def awaiting_handler(self, resource: str) -> list[str]:
        waiting = "SELECT action_id FROM compensation_queue WHERE resource = ? ORDER BY position"
        return self._db.scalars(waiting, resource)
