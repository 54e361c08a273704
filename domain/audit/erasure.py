"""The erasure of what a person wrote outside any run, which neither expires nor is purged."""

from dataclasses import dataclass

from ..aggregate import Aggregate, Event, Stamp
from ..freeze import FreezeDeclared, FreezeLifted
from ..oversight.rating import Rated
from ..oversight.standing import ComplaintMade, Reviewed
from ..principal import StageChanged

ERASABLE = (FreezeDeclared, FreezeLifted, Rated, ComplaintMade, Reviewed, StageChanged)
"""No rule reads the messages of these events, so they can be erased."""


class ErasureRecorded(Event):
    TOPIC = "erasure.recorded"
    event_position: int


@dataclass
class Erasure(Aggregate):
    """Its ID is that event's position, so there is at most one for each."""

    TOPIC = "erasure"

    def record(self, stamp: Stamp) -> None:
        self._record(ErasureRecorded(**self._next(stamp), event_position=int(self.id)))

    def _fold(self, event: Event) -> None:
        """It has no state beyond existing."""
