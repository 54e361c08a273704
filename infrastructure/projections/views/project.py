"""Updates every view that is written in the same transaction as the events."""

from collections.abc import Sequence

from ....domain.action import Action
from ....domain.action_state import IN_FLIGHT
from ....domain.aggregate import Aggregate, Event
from ....domain.oversight.entries import entries_for
from ...database.writes import Writes
from ...eventstore.read_cache import CacheContents
from . import (
    actions,
    ageing,
    alarms,
    compensation_queue,
    directory,
    maker_work,
    queue,
    runs,
    tallies,
)


def project(
    writes: Writes, cached: CacheContents, aggregate: Aggregate, logged: Sequence[tuple[int, Event]]
) -> None:
    """`logged` has the aggregate's new events with their positions. A rebuild passes them all."""
    if isinstance(aggregate, Action):
        for view in (actions, compensation_queue, queue):
            view.project(writes, aggregate, logged)
        if aggregate.status not in ("approved", *IN_FLIGHT):  # It will not be loaded again soon.
            cached.forget(Action.stream(aggregate.id))
    else:
        for view in (alarms, directory, maker_work, runs):
            view.project(writes, aggregate, logged)
    ageing.project(writes, aggregate, logged)
    tallies.count(writes, cached, entries_for(aggregate, [event for _, event in logged]))
    cached.forget(aggregate.TOPIC)  # Queries over all aggregates of a type are cached under this.
