"""The time, which tests and the demo can replace."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from ...domain.aggregate import LEDGER, Stamp


def utc_now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class Clock:
    source: Callable[[], datetime] = utc_now

    def now(self) -> datetime:
        return self.source()

    def stamp(self, actor: str = LEDGER) -> Stamp:
        return Stamp(actor, self.now())
