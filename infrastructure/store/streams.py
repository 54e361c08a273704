"""Each aggregate's events: reading them, and adding to them."""

from typing import cast

from eventsourcing.persistence import EventStore

from ...domain.action import IN_FLIGHT, Action
from ...domain.aggregate import Aggregate, Event
from ...domain.refusal import Refusal
from ...domain.run import Run
from .mapper import EventMapper, state_of
from .memory import Head, Known, Memory
from .recorder import EventRecorder, add_event
from .writes import Writes

_EVENTS = "events"
_WANTED_SOON = ("approved", *IN_FLIGHT)


class Streams:
    def __init__(self, recorder: EventRecorder, memory: Memory) -> None:
        self._recorder, self._memory = recorder, memory
        self._events = EventStore[str](EventMapper(), recorder)

    def events(self, stream: str) -> tuple[Event, ...]:
        def fetch() -> tuple[Event, ...]:
            return cast(tuple[Event, ...], tuple(self._events.get(stream)))

        return self._memory.recall(stream, _EVENTS, fetch)

    def is_behind(self, aggregate: Aggregate, known: Known, *, trusting: bool) -> bool:
        """Whether someone has saved it since it was loaded.

        With `trusting` the store is not asked. Its unique key still refuses a version that is
        taken, but by breaking the whole transaction.
        """
        first = aggregate.pending[0]
        if answers := known.subjects.get(first.originator_id):
            return len(answers[_EVENTS]) + 1 != first.originator_version
        return not trusting and self._recorder.has(first.originator_id, first.originator_version)

    def append(self, writes: Writes, known: Known, aggregate: Aggregate) -> list[tuple[int, Event]]:
        """Returns its pending events with their positions."""
        logged, new = [], tuple(aggregate.pending)
        stream = new[0].originator_id
        for event in new:
            place = known.head.position + 1, stream, event.originator_version
            row = (*place, event.TOPIC, *subject_of(aggregate, event), state_of(event))
            known.head = Head(place[0], add_event(writes, row), known.head.rebuilt)
            logged.append((place[0], event))
        if isinstance(aggregate, Action) and aggregate.status not in _WANTED_SOON:
            known.forget(stream)
        elif new[0].originator_version == 1:
            known.learn(stream, _EVENTS, new)
        else:
            known.revise(stream, lambda _, events: events + new)
        known.forget(aggregate.TOPIC)
        return logged


def subject_of(aggregate: Aggregate, event: Event) -> tuple[str | None, str | None]:
    """The run and the action that an event belongs to."""
    match aggregate:
        case Action():
            return aggregate.run_id, aggregate.id
        case Run():
            return aggregate.id, None
        case Refusal():
            return aggregate.refused.run_id, aggregate.refused.action_id
    return getattr(event, "run_id", None), getattr(event, "action_id", None)
