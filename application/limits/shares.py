"""Divides a process's threads and connections among principals, so that none starves the others.

Nobody is given another place while holding as many as are still free. One principal can therefore
fill half of the places, the next a quarter, and so on, and a newcomer finds one.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

from ...domain.aggregate import LEDGER
from ...domain.errors import RateLimited, ResourceUnavailable
from ...domain.principal import Caller
from ..settings import Limits

Lane = Literal["work", "wait", "mcp", "rollback", "freeze"]

RESERVED_THREADS = 20
_PRIORITIES: dict[Lane, int] = {"rollback": 1, "freeze": 2}
TOP_PRIORITY = max(_PRIORITIES.values())


class ResourceBusy(ResourceUnavailable):
    """The ledger's own connections to it are all in use, which is no fault of the resource."""


class OverShare(ResourceBusy, RateLimited):
    """The caller's own calls hold all that it may have. An approval stands, as after an outage."""

    code, http_status = RateLimited.code, RateLimited.http_status


class Holder(NamedTuple):
    """A principal's lanes are counted apart, so its work never stands in its rollback's way."""

    name: str
    lane: Lane = "work"
    priority: int = 0

    @classmethod
    def of(cls, caller: Caller, lane: Lane = "work") -> "Holder":
        if caller.role in ("reviewer", "admin"):
            return cls(caller.name, lane, _PRIORITIES.get(lane, 0))
        return cls(caller.name, "work" if lane == "freeze" else lane)

    @classmethod
    def unknown(cls, lane: Lane) -> "Holder":
        """For the one read of the store that finds out who is calling, or that it answers."""
        return cls("", lane, _PRIORITIES.get(lane, 0))


_THE_LEDGER = Holder(LEDGER)
_HOLDER = ContextVar("holder", default=_THE_LEDGER)


@contextmanager
def working_for(holder: Holder) -> Iterator[None]:
    """Whose share the connections that this block takes come out of."""
    token = _HOLDER.set(holder)
    try:
        yield
    finally:
        _HOLDER.reset(token)


def current_holder() -> Holder:
    return _HOLDER.get()


@dataclass(eq=False)
class _Waiter:
    holder: Holder
    since: float
    """When it came, or when its holder was last given a place or gave one back."""
    admitted: threading.Event = field(default_factory=threading.Event)


class Shares:
    def __init__(
        self, size: int, each: int | None, refusal: Callable[[int], Exception], reserved: int = 0
    ) -> None:
        """Each step of priority has `reserved` more places. With no `each`, anyone may fill it.

        `refusal` is told how many places the refused holder has.
        """
        self._size, self._each, self._refusal, self._reserved = size, each, refusal, reserved
        self._held, self._used = Counter[Holder](), 0
        self._waiters: list[_Waiter] = []
        self._lock = threading.Lock()

    @property
    def most(self) -> int:
        return self._size + self._reserved * TOP_PRIORITY

    @contextmanager
    def place(
        self, holder: Holder, seconds: float = 0, stalled_seconds: float | None = None
    ) -> Iterator[None]:
        """Waits up to `seconds`, and behind its own calls only while one ends that often."""
        self._take(holder, seconds, seconds if stalled_seconds is None else stalled_seconds)
        try:
            yield
        finally:
            self._give_back(holder)

    def _take(self, holder: Holder, seconds: float, stalled_seconds: float) -> None:
        with self._lock:
            if self._has_room_for(holder):
                self._count(holder, 1)
                return
            if not seconds:
                raise self._refusal(self._held[holder])
            self._waiters.append(waiter := _Waiter(holder, time.monotonic()))
        ends_at, left = waiter.since + seconds, min(seconds, stalled_seconds)
        try:
            while not waiter.admitted.wait(left):
                with self._lock:
                    now, held = time.monotonic(), self._held[holder]
                    left = min(ends_at, (waiter.since if held else now) + stalled_seconds) - now
                if left <= 0:
                    raise self._refusal(held)
        except BaseException:
            with self._lock:
                if not waiter.admitted.is_set():
                    self._waiters.remove(waiter)
                    raise
            self._give_back(holder)
            raise

    def _give_back(self, holder: Holder) -> None:
        with self._lock:
            self._count(holder, -1)
            while ready := [it for it in self._waiters if self._has_room_for(it.holder)]:
                waiter = min(ready, key=self._turn_of)
                self._waiters.remove(waiter)
                self._count(waiter.holder, 1)
                waiter.admitted.set()

    def _turn_of(self, waiter: _Waiter) -> tuple[int, int, float]:
        return -waiter.holder.priority, self._held[waiter.holder], waiter.since

    def _has_room_for(self, holder: Holder) -> bool:
        free = self._size + self._reserved * holder.priority - self._used
        return free > 0 if self._each is None else self._held[holder] < min(self._each, free)

    def _count(self, holder: Holder, change: int) -> None:
        self._used += change
        self._held[holder] += change
        if not self._held[holder]:
            del self._held[holder]
        now = time.monotonic()
        for waiter in self._waiters:
            if waiter.holder == holder:
                waiter.since = now


class ResourceShares(Shares):
    """Of the connections to one resource, or of the one turn to write to it."""

    def __init__(
        self, name: str, limits: Limits, size: int = 1, each: int = 1, reserved: int = 0
    ) -> None:
        super().__init__(size, each, partial(_no_room_at, name), reserved)
        self._longest = limits.lock_wait_seconds + limits.statement_seconds
        # Where all take turns, any second call has to queue, and that keeps nobody else waiting.
        self._stalled = limits.share_wait_seconds if size > 1 else None

    def taken(self) -> AbstractContextManager[None]:
        return self.place(current_holder(), self._longest, self._stalled)


def _no_room_at(resource: str, held: int) -> ResourceBusy:
    if not held:
        return ResourceBusy(f"'{resource}' is busy with others' calls. Try again.", retry_after=5)
    return OverShare(
        f"Your other calls hold your share of the connections to '{resource}', which is {held} "
        "now. Wait for them, and send fewer at a time.",
        retry_after=5,
    )


class CallShares:
    """The calls that a process has in progress. A wait holds a socket, and the rest a thread."""

    def __init__(self, limits: Limits) -> None:
        calls, waits = limits.calls_per_principal, limits.waits_per_principal
        self._calls = Shares(
            max(200, 4 * calls), calls, partial(_too_many, "calls"), RESERVED_THREADS
        )
        self._waits = Shares(max(800, 4 * waits), waits, partial(_too_many, "waits or streams"))

    @property
    def threads(self) -> int:
        """Enough that no admitted call waits for one, and some to look at and refuse the others."""
        return self._calls.most + 2 * RESERVED_THREADS

    def admitted(self, holder: Holder) -> AbstractContextManager[None]:
        """Never blocks. A refusal is not recorded, since a flood would then load the store."""
        return (self._waits if holder.lane in ("wait", "mcp") else self._calls).place(holder)


def _too_many(what: str, held: int) -> RateLimited:
    if not held:
        return RateLimited(f"This server has no room for more {what}. Try again.", retry_after=1)
    return RateLimited(
        f"You have as many {what} in progress as your share of this server allows, which is "
        f"{held:,} now. Send fewer at a time.",
        retry_after=1,
    )
