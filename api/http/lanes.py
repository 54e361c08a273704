"""Which of its caller's shares a request comes out of, and threads for what has no share."""

import re
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from anyio import CapacityLimiter, to_thread
from anyio.lowlevel import RunVar

from ...application.limits.shares import Lane

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

# The console's routes are here too, with the pages that lead to a freeze or a rollback.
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


def lane_of(method: str, path: str) -> Lane:
    route = f"{method} {path}"
    return next((lane for lane, routes in _LANES.items() if routes.fullmatch(route)), "work")


class ThreadPool:
    """For brief reads of the store, so that they never use up the threads that serve calls."""

    def __init__(self, count: int) -> None:
        self._count, self._of_this_loop = count, RunVar[CapacityLimiter]("readers")

    async def run(self, read: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        if (threads := self._of_this_loop.get(None)) is None:
            self._of_this_loop.set(threads := CapacityLimiter(self._count))
        return await to_thread.run_sync(read, *arguments, limiter=threads)


FOR_TOKENS, FOR_WAITS = ThreadPool(8), ThreadPool(4)
