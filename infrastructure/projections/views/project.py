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

_OF_ACTIONS = (actions, compensation_queue, queue)
_OF_THE_REST = (alarms, directory, maker_work, runs)


def project(
    writes: Writes, cached: CacheContents, aggregate: Aggregate, logged: Sequence[tuple[int, Event]]
) -> None:
    """`logged` has the aggregate's new events with their positions. A rebuild passes them all."""
    for view in _OF_ACTIONS if isinstance(aggregate, Action) else _OF_THE_REST:
        view.project(writes, aggregate, logged)
    ageing.project(writes, aggregate, logged)
    tallies.count(writes, cached, entries_for(aggregate, [event for _, event in logged]))
    cached.forget(aggregate.TOPIC)  # Queries over all aggregates of a type are cached under this.
    if isinstance(aggregate, Action) and aggregate.status not in ("approved", *IN_FLIGHT):
        cached.forget(Action.stream(aggregate.id))  # It would only push out what is read again.
