"""A circuit breaker for each resource, kept in the ledger so that every server obeys it.

Rollback and recovery do not ask it: restoring data is always worth a try.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from uuid import uuid4

from ...domain.errors import CircuitOpen, LedgerError, ResourceUnavailable
from ...domain.oversight.outage import Outage
from ...domain.oversight.settings import Breaker
from ...domain.principal import Caller
from ..common.retries import retry_on_conflict
from ..limits.shares import ResourceBusy
from ..messages.answers import CircuitAnswer
from ..ports.clock import Clock
from ..ports.oversight_views import OversightViews
from ..ports.resource import InDoubt, Unknowable
from ..ports.store import Store, VersionConflict


def _is_fault(error: Exception) -> bool:
    """A failure of the resource itself, unlike bad SQL, a stale preview or a full pool."""
    failed = isinstance(error, ResourceUnavailable | InDoubt | Unknowable)
    return failed and not isinstance(error, ResourceBusy)


def _ignoring_errors() -> AbstractContextManager[None]:
    """For bookkeeping after a call: a `LedgerError` would wrongly say that nothing changed."""
    return suppress(LedgerError)


@dataclass(frozen=True)
class CircuitBreakers:
    store: Store
    clock: Clock
    settings: Breaker
    oversight_views: OversightViews

    @contextmanager
    def around(self, resource: str, *, executing: bool = False) -> Iterator[None]:
        """Raises `CircuitOpen`, or lets the block call the resource and notes how that went."""
        if self.settings.faults is None:
            yield
            return
        leases, stamp = ExitStack(), self.clock.stamp
        try:
            outage, probe = retry_on_conflict(lambda: self._admit(resource, executing, leases))
            try:
                yield
            except Exception as error:
                if _is_fault(error):
                    with _ignoring_errors():
                        retry_on_conflict(lambda: self._count_fault(resource, probe, executing))
                elif probe:
                    self._change(resource, probe, lambda it: it.waste_probe(stamp()))
                raise
            if outage and outage.is_tested_by(executing=executing):
                self._change(resource, probe, lambda it: it.end(stamp(), "The probe succeeded."))
        finally:
            with _ignoring_errors():
                leases.close()

    def all(self, caller: Caller) -> list[CircuitAnswer]:
        now, answers = self.clock.now(), []
        for name in self.store.views.resources():
            if not (caller.is_agent or caller.is_limited) or caller.access(name, now).grants:
                it = self._outage(name) or Outage("")
                answers.append(
                    CircuitAnswer(
                        resource=name,
                        state=it.state(now),
                        faults=len(it.faults),
                        probe_at=it.probe_at,
                    )
                )
        return answers

    def end_outage(self, resource: str, actor: str) -> list[Outage]:
        """End any outage, for the caller to save together with the resource's new URL."""
        outage = self._outage(resource)
        if outage:
            outage.end(self.clock.stamp(actor), "The resource was added again.")
        return [outage] if outage else []

    def _admit(
        self, resource: str, executing: bool, leases: ExitStack
    ) -> tuple[Outage | None, str | None]:
        """The outage, if any, and this call's attempt, if it is the probe."""
        outage, now = self._outage(resource), self.clock.now()
        if outage is None or outage.probe_at is None:
            return outage, None
        if outage.state(now) == "open":
            seconds = math.ceil((outage.probe_at - now).total_seconds())
            raise CircuitOpen(
                f"'{resource}' keeps failing, so the ledger has stopped calling it. Try again in "
                f"{seconds} seconds.",
                retry_after=seconds,
            )
        if not outage.is_tested_by(executing=executing):
            return outage, None
        if outage.probe and self.store.leases.is_live(outage.probe):
            raise CircuitOpen(
                f"'{resource}' was failing, and one call is finding out whether it is back. Try "
                "again shortly.",
                retry_after=1,
            )
        attempt = leases.enter_context(self.store.leases.attempt())
        outage.send_probe(self.clock.stamp(), attempt)
        self.store.save(outage)
        return outage, attempt

    def _count_fault(self, resource: str, probe: str | None, executing: bool) -> None:
        def still_none() -> None:
            if self.oversight_views.outage(resource) not in (None, outage.id):
                raise VersionConflict(resource)

        outage = self._outage(resource) or Outage(str(uuid4()), resource=resource)
        # Calls that were under way when it opened add nothing to what is known.
        if outage.state(self.clock.now()) != "open" and outage.probe in (None, probe):
            outage.count_fault(self.clock.stamp(), self.settings, executing=executing)
            self.store.save(outage, guard=still_none)

    def _change(self, resource: str, probe: str | None, act: Callable[[Outage], None]) -> None:
        def change() -> None:
            outage = self._outage(resource)
            # Once it has opened, only the probe decides.
            if outage and (not outage.openings or (probe and outage.probe == probe)):
                act(outage)
                self.store.save(outage)

        with _ignoring_errors():
            retry_on_conflict(change)

    def _outage(self, resource: str) -> Outage | None:
        id = self.oversight_views.outage(resource)
        outage = self.store.load(Outage, id) if id else None
        return outage if outage and not outage.over else None
