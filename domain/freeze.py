"""A freeze stops proposals and executions: everywhere, on one resource, or by one principal."""

from dataclasses import dataclass, field
from datetime import datetime

from .aggregate import Aggregate, Event, Ref, Stamp
from .errors import InvalidRequest


class FreezeDeclared(Event):
    TOPIC = "freeze.declared"
    resource: str | None
    principal: str | None
    starts_at: datetime
    ends_at: datetime | None
    reason: Ref


class FreezeLifted(Event):
    TOPIC = "freeze.lifted"
    reason: Ref


@dataclass
class Freeze(Aggregate):
    TOPIC = "freeze"

    declared: FreezeDeclared = field(init=False)
    lifting: FreezeLifted | None = None

    @property
    def lifted(self) -> bool:
        return self.lifting is not None

    def declare(
        self,
        stamp: Stamp,
        reason: Ref,
        *,
        resource: str | None = None,
        principal: str | None = None,
        starts_at: datetime | None = None,
        ends_at: datetime | None = None,
    ) -> None:
        if ends_at is not None and ends_at <= max(stamp.at, starts_at or stamp.at):
            raise InvalidRequest("A freeze must end in the future, and after it starts.")
        self._record(
            FreezeDeclared(
                **self._next(stamp),
                resource=resource,
                principal=principal,
                starts_at=starts_at or stamp.at,
                ends_at=ends_at,
                reason=reason,
            )
        )

    def lift(self, stamp: Stamp, reason: Ref) -> None:
        self._record(FreezeLifted(**self._next(stamp), reason=reason))

    def has_started(self, now: datetime) -> bool:
        """An immediate freeze holds even on a server whose clock is behind."""
        return self.declared.starts_at <= max(now, self.declared.timestamp)

    def stops(self, resource: str, principal: str, now: datetime) -> bool:
        it = self.declared
        return (
            not self.lifted
            and self.has_started(now)
            and (it.ends_at is None or now < it.ends_at)
            and it.resource in (None, resource)
            and it.principal in (None, principal)
        )

    def _fold(self, event: Event) -> None:
        match event:
            case FreezeDeclared():
                self.declared = event
            case FreezeLifted():
                self.lifting = event
