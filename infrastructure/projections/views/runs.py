"""Each run's owner and status."""

from collections.abc import Sequence

from ....domain.aggregate import Aggregate, Event
from ....domain.run import Run
from ...database.writes import Writes


def project(writes: Writes, aggregate: Aggregate, logged: Sequence[tuple[int, Event]]) -> None:
    if isinstance(aggregate, Run):
        writes.execute(
            "INSERT INTO runs VALUES (?, ?, ?, ?) "
            "ON CONFLICT (id) DO UPDATE SET status = excluded.status",
            (aggregate.id, logged[0][0], aggregate.opened.owner, aggregate.status),
        )
