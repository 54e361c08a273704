"""A resource's circuit, from its first fault until it works again.

A healthy resource has no outage, so the breaker costs it one look-up and no event.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from ..aggregate import Aggregate, Event, Stamp
from .settings import Breaker

CircuitState = Literal["closed", "open", "half_open"]


class FaultCounted(Event):
    TOPIC = "circuit.fault_counted"
    resource: str
    executing: bool


class FaultsCleared(Event):
    """It worked again before the circuit opened."""

    TOPIC = "circuit.faults_cleared"
    resource: str


class CircuitOpened(Event):
    TOPIC = "circuit.opened"
    resource: str
    detail: str
    probe_at: datetime


class ProbeSent(Event):
    TOPIC = "circuit.probe_sent"
    resource: str
    attempt: str


class ProbeWasted(Event):
    """The probe failed for another reason, such as bad SQL, so it proved nothing."""

    TOPIC = "circuit.probe_wasted"
    resource: str


class CircuitClosed(Event):
    TOPIC = "circuit.closed"
    resource: str
    detail: str


@dataclass
class Outage(Aggregate):
    TOPIC = "circuit"

    resource: str = ""
    faults: tuple[FaultCounted, ...] = ()
    probe_at: datetime | None = None
    probe: str | None = None
    """The attempt that is probing, unless its worker has died."""
    openings: int = 0
    over: bool = False

    def state(self, now: datetime) -> CircuitState:
        if self.over or self.probe_at is None:
            return "closed"
        return "open" if now < self.probe_at else "half_open"

    def is_tested_by(self, *, executing: bool) -> bool:
        """If only executions failed, a successful preview proves nothing, so it is no probe."""
        return executing or not all(fault.executing for fault in self.faults)

    def count_fault(self, stamp: Stamp, settings: Breaker, *, executing: bool) -> None:
        self._record(FaultCounted(**self._next(stamp), resource=self.resource, executing=executing))
        earliest = stamp.at - timedelta(seconds=settings.within_seconds)
        lately = sum(fault.timestamp >= earliest for fault in self.faults)
        if self.openings:
            self._open(stamp, settings, "The probe met a fault.")
        elif settings.faults is not None and lately >= settings.faults:
            self._open(stamp, settings, f"Faults in a row: {lately}.")

    def send_probe(self, stamp: Stamp, attempt: str) -> None:
        self._record(ProbeSent(**self._next(stamp), resource=self.resource, attempt=attempt))

    def waste_probe(self, stamp: Stamp) -> None:
        self._record(ProbeWasted(**self._next(stamp), resource=self.resource))

    def end(self, stamp: Stamp, detail: str) -> None:
        if self.openings:
            self._record(CircuitClosed(**self._next(stamp), resource=self.resource, detail=detail))
        else:
            self._record(FaultsCleared(**self._next(stamp), resource=self.resource))

    def _open(self, stamp: Stamp, settings: Breaker, detail: str) -> None:
        doubled = settings.open_seconds * 2 ** min(self.openings, 30)
        seconds = max(min(doubled, settings.max_open_seconds), settings.open_seconds)
        self._record(
            CircuitOpened(
                **self._next(stamp),
                resource=self.resource,
                detail=detail,
                probe_at=stamp.at + timedelta(seconds=seconds),
            )
        )

    def _fold(self, event: Event) -> None:
        match event:
            case FaultCounted():
                self.resource, self.faults = event.resource, (*self.faults, event)
            case CircuitOpened():
                self.probe_at, self.probe, self.openings = event.probe_at, None, self.openings + 1
            case ProbeSent():
                self.probe = event.attempt
            case ProbeWasted():
                self.probe = None
            case CircuitClosed() | FaultsCleared():
                self.over = True
