"""Triggers that have fired, outages that are not over, and drills."""

from collections.abc import Sequence

from ....domain.aggregate import Aggregate, Event
from ....domain.oversight.alarm import Alarm
from ....domain.oversight.drill import Drill
from ....domain.oversight.outage import Outage
from ..database import micros
from ..writes import Writes

DDL = """
CREATE TABLE alarms (
    id TEXT PRIMARY KEY,
    position BIGINT NOT NULL UNIQUE,
    principal TEXT NOT NULL,
    kind TEXT NOT NULL,
    fired_at BIGINT NOT NULL,
    due_at BIGINT
);
CREATE INDEX alarms_by_principal ON alarms (principal, kind, position);
CREATE INDEX alarms_by_due ON alarms (due_at) WHERE due_at IS NOT NULL;
CREATE TABLE outages (id TEXT PRIMARY KEY, resource TEXT NOT NULL);
CREATE TABLE drills (id TEXT PRIMARY KEY, position BIGINT NOT NULL UNIQUE);
"""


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
