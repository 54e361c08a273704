"""Erases the words of one event that belongs to no run. The event stays, and the log verifies."""

from dataclasses import dataclass
from functools import partial

from ...domain.aggregate import Aggregate, Event, Stamp
from ...domain.audit.erasure import ERASABLE, Erasure
from ...domain.errors import InvalidRequest, NotFound
from ...domain.principal import Caller
from ...domain.refusal import Refusal, Refused
from ..access.calls import CallRecorder
from ..common.retries import retry_on_conflict
from ..ports.clock import Clock
from ..ports.retention import Tiers
from ..ports.store import EventFilter, Store, Window
from .ports import AuditViews


@dataclass(frozen=True)
class Erasures:
    store: Store
    clock: Clock
    calls: CallRecorder
    views: AuditViews
    tiers: Tiers

    def erase_words(self, caller: Caller, position: int) -> Event:
        """Returns the event. A repeat changes nothing."""

        def record_and_erase() -> None:
            if record := self._record_of_erasure(event, position, self.clock.stamp(caller.name)):
                self.store.save(record, along_with=partial(self.tiers.erase, None, event.refs()))

        with self.calls.recording(caller, "forget"):
            caller.require(to="erase an event's words")
            event = self._erasable_at(position)
            retry_on_conflict(record_and_erase)
        self.tiers.tidy()
        return event

    def _erasable_at(self, position: int) -> Event:
        if not 0 < position <= self.views.size():
            raise NotFound(
                f"There is no event {position}. `safety-ledger audit events` lists them."
            )
        [logged] = self.store.views.events(EventFilter(), Window(position - 1, 1))
        if isinstance(logged.event, (*ERASABLE, Refused)) and logged.event.refs():
            return logged.event
        advice = " Purge its run instead." if logged.run_id else ""
        raise InvalidRequest(
            f"Event {position} is {logged.event.TOPIC}, with no words that can go alone.{advice}"
        )

    def _record_of_erasure(self, event: Event, position: int, stamp: Stamp) -> Aggregate | None:
        """The aggregate to save, or None if the erasure is on the record already."""
        if isinstance(event, Refused):
            refusal = self.store.load(Refusal, event.originator_id.partition(":")[2])
            if refusal is None or refusal.version > event.originator_version:
                return None
            refusal.remove_contents(stamp)
            return refusal
        if self.store.load(Erasure, str(position)):
            return None
        erasure = Erasure(str(position))
        erasure.record(stamp)
        return erasure
