"""The views that are written with the events."""

from collections.abc import Sequence
from typing import Protocol

from ....domain.action import Action
from ....domain.aggregate import Aggregate, Event
from ....domain.oversight.entries import entries_for
from ..memory import Known
from ..writes import Writes
from . import (
    actions,
    ageing,
    alarms,
    compensation_queue,
    directory,
    maker_agenda,
    queue,
    runs,
    tallies,
)

Logged = Sequence[tuple[int, Event]]


class View(Protocol):
    DDL: str

    def project(self, writes: Writes, aggregate: Aggregate, logged: Logged) -> None: ...


_OF_ACTIONS: tuple[View, ...] = (actions, compensation_queue, queue)
_OF_THE_REST: tuple[View, ...] = (alarms, directory, maker_agenda, runs)

DDL = (*(view.DDL for view in (*_OF_ACTIONS, *_OF_THE_REST)), ageing.DDL, tallies.DDL)


def project(writes: Writes, known: Known, aggregate: Aggregate, logged: Logged) -> None:
    """Take in new events, with their positions. The aggregate has already folded them.

    To rebuild the views, give this each aggregate once, with all of that one's events.
    """
    for view in _OF_ACTIONS if isinstance(aggregate, Action) else _OF_THE_REST:
        view.project(writes, aggregate, logged)
    ageing.project(writes, aggregate, logged)
    tallies.count(writes, known, entries_for(aggregate, [event for _, event in logged]))
