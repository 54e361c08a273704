"""Which of its caller's shares a request comes out of, and threads for what has no share."""

import re
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from anyio import CapacityLimiter, to_thread
from anyio.lowlevel import RunVar

from ...application.limits.shares import Lane

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

LOOKUPS_AT_ONCE = 16

# The console's addresses are here too, with the pages that lead to its switch and its button.
_LANES: dict[Lane, re.Pattern[str]] = {
    "freeze": re.compile(
        r"POST (/v1)?/freeze|POST /v1/agents/[^/]+/pause|POST /agents/[^/]+/pause"
    ),
    "rollback": re.compile(
        r"POST /v1/runs/.+/rollback|POST /v1/rollbacks|POST /rollback(/check)?"
        r"|GET /(runs(/.+)?|rollback/report|freezes)?",
        re.DOTALL,
    ),
    "wait": re.compile(r"GET /v1/actions/[^/]+/wait|GET /v1/audit/stream"),
}
_LOOKUPS = RunVar[CapacityLimiter]("lookups")


def lane_of(method: str, path: str) -> Lane:
    route = f"{method} {path}"
    return next((lane for lane, routes in _LANES.items() if routes.fullmatch(route)), "work")


async def look_up(read: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """A brief read of the store, for a token or a wait. Any number take no thread from a call."""
    if (threads := _LOOKUPS.get(None)) is None:
        _LOOKUPS.set(threads := CapacityLimiter(LOOKUPS_AT_ONCE))
    return await to_thread.run_sync(read, *arguments, limiter=threads)
