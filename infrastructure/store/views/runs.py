"""Each run's owner and status."""

from collections.abc import Sequence

from ....domain.aggregate import Aggregate, Event
from ....domain.run import Run
from ..writes import Writes

DDL = """
CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    position BIGINT NOT NULL UNIQUE,
    owner TEXT NOT NULL,
    status TEXT NOT NULL
);
CREATE INDEX runs_by_owner ON runs (owner, position);
CREATE INDEX runs_by_status ON runs (status, position);
"""


def project(writes: Writes, aggregate: Aggregate, logged: Sequence[tuple[int, Event]]) -> None:
    if isinstance(aggregate, Run):
        writes.execute(
            "INSERT INTO runs VALUES (?, ?, ?, ?) "
            "ON CONFLICT (id) DO UPDATE SET status = excluded.status",
            (aggregate.id, logged[0][0], aggregate.opened.owner, aggregate.status),
        )
