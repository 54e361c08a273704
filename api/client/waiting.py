"""Waits for a decision by long polling."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import Any

import httpx2

from ...application.messages.answers import ActionAnswer
from ...domain.errors import RateLimited, StoreUnavailable
from .connection import Connection, segment
from .parsing import parse

POLL_SECONDS = 20.0
"""Below the idle limits of common gateways, and the time that a server takes to shut down."""
OUTAGE_SECONDS = 300.0
OUTAGE_PAUSE_SECONDS = 1.0


def is_due(action: ActionAnswer) -> bool:
    return action.not_before is None or action.not_before <= datetime.now(UTC)


def is_waiting(action: ActionAnswer, *, for_override: bool = False) -> bool:
    """Whether the next step is someone else's: a person's decision, or an execution."""
    if action.status == "approved":
        return action.executor == "ledger" and action.execute == "on_approval" and is_due(action)
    return action.status in ("pending", "executing") or (
        for_override and action.status == "blocked"
    )


class _Wait:
    """The state of one wait, shared by the sync and async loops."""

    def __init__(
        self, action: ActionAnswer | str, timeout: float | None, for_override: bool
    ) -> None:
        self._id = action if isinstance(action, str) else action.id
        self._for_override, self._heard_at = for_override, time.monotonic()
        self._ends_at = self._heard_at + (float("inf") if timeout is None else timeout)
        self._reached = not isinstance(action, str)

    def request(self) -> dict[str, Any]:
        seconds = max(0, min(POLL_SECONDS, self._ends_at - time.monotonic()))
        return {
            "url": f"/v1/actions/{segment(self._id)}/wait",
            "params": {"seconds": f"{seconds:.3f}", "for_override": self._for_override},
            # Detects a connection that was dropped silently.
            "timeout": seconds + 30,
        }

    def outcome(self, answer: Any) -> ActionAnswer | None:
        action = parse(ActionAnswer, answer)
        self._heard_at, self._reached = time.monotonic(), True
        if action.superseded_by:
            self._id = action.superseded_by
            return None
        waiting = is_waiting(action, for_override=self._for_override)
        return None if waiting and self._heard_at < self._ends_at else action

    def raise_if_final(self, failure: StoreUnavailable | RateLimited) -> None:
        """Keep waiting through a restart or a rate limit, unless the ledger was never reached."""
        if not self._reached or time.monotonic() >= min(
            self._ends_at, self._heard_at + OUTAGE_SECONDS
        ):
            raise failure


class WaitingCalls(Connection):
    def wait(
        self,
        action: ActionAnswer | str,
        timeout: float | None = None,
        *,
        for_override: bool = False,
    ) -> ActionAnswer:
        """The action once it is decided and, if the ledger executes it, has run.

        After `timeout` seconds it is returned as it stands. If a person edited it, this returns
        the action that took its place. A blocked action counts as decided, unless `for_override`.
        """
        wait = _Wait(action, timeout, for_override)
        while True:
            try:
                if outcome := wait.outcome(self._poll(wait.request())):
                    return outcome
            except (StoreUnavailable, RateLimited) as failure:
                wait.raise_if_final(failure)
                time.sleep(OUTAGE_PAUSE_SECONDS)

    async def wait_async(
        self,
        action: ActionAnswer | str,
        timeout: float | None = None,
        *,
        for_override: bool = False,
    ) -> ActionAnswer:
        """As `wait`. It holds no thread, and can be cancelled."""
        import asyncio

        wait = _Wait(action, timeout, for_override)
        async with self._async_poller() as poll:
            while True:
                try:
                    if outcome := wait.outcome(await poll(wait.request())):
                        return outcome
                except (StoreUnavailable, RateLimited) as failure:
                    wait.raise_if_final(failure)
                    await asyncio.sleep(OUTAGE_PAUSE_SECONDS)

    def _poll(self, request: dict[str, Any]) -> Any:
        try:
            return self._read(self._http.get(**request))
        except httpx2.TransportError as error:
            raise self._no_answer(error) from error

    @asynccontextmanager
    async def _async_poller(self) -> AsyncIterator[Callable[[dict[str, Any]], Awaitable[Any]]]:
        import asyncio

        transport = self._transport
        if transport is not None and not isinstance(transport, httpx2.AsyncBaseTransport):
            yield lambda request: asyncio.to_thread(self._poll, request)
            return

        async def poll(request: dict[str, Any]) -> Any:
            try:
                return self._read(await http.get(**request))
            except httpx2.TransportError as error:
                raise self._no_answer(error) from error

        # One per wait: an async client is bound to an event loop, which `self` may outlive.
        async with httpx2.AsyncClient(
            base_url=self.url, headers=self._http.headers, transport=transport
        ) as http:
            yield poll
