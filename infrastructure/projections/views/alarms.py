"""Triggers that have fired, outages that are not over, and drills."""

from collections.abc import Sequence

from ....domain.aggregate import Aggregate, Event
from ....domain.oversight.alarm import Alarm
from ....domain.oversight.drill import Drill
from ....domain.oversight.outage import Outage
from ...database.base import micros
from ...database.writes import Writes


def project(writes: Writes, aggregate: Aggregate, logged: Sequence[tuple[int, Event]]) -> None:
    id, position = aggregate.id, logged[0][0]
    match aggregate:
        case Alarm(fired=it, due_at=due_at):
            due = micros(due_at) if due_at else None
            writes.execute(
                "INSERT INTO alarms VALUES (?, ?, ?, ?, ?, ?) "
                "ON CONFLICT (id) DO UPDATE SET due_at = excluded.due_at",
                (id, position, it.principal, it.trigger, micros(it.timestamp), due),
            )
        case Outage(over=True):
            writes.execute("DELETE FROM outages WHERE id = ?", (id,))
        case Outage(resource=resource):
            writes.execute(
                "INSERT INTO outages VALUES (?, ?) ON CONFLICT DO NOTHING", (id, resource)
            )
        case Drill():
            writes.execute("INSERT INTO drills VALUES (?, ?)", (id, position))
