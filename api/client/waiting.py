"""Waits for a decision. The server holds each request open, and answers when there is news."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import Any

import httpx2

from ...application.messages.answers import ActionAnswer
from ...domain.errors import StoreUnavailable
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
    """What to ask next and when to stop, for both ways of asking."""

    def __init__(
        self, action: ActionAnswer | str, timeout: float | None, for_override: bool
    ) -> None:
        self._id = action if isinstance(action, str) else action.id
        self._for_override, self._heard_at = for_override, time.monotonic()
        self._ends_at = self._heard_at + (float("inf") if timeout is None else timeout)
        self._reached = not isinstance(action, str)

    def question(self) -> dict[str, Any]:
        seconds = max(0, min(POLL_SECONDS, self._ends_at - time.monotonic()))
        return {
            "url": f"/v1/actions/{segment(self._id)}/wait",
            "params": {"seconds": f"{seconds:.3f}", "for_override": self._for_override},
            # A connection can die without a word, and this is how that is noticed.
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

    def outlast(self, silence: StoreUnavailable) -> None:
        """A decision can take longer than a restart of the ledger. A wrong URL fails at once."""
        if not self._reached or time.monotonic() >= min(
            self._ends_at, self._heard_at + OUTAGE_SECONDS
        ):
            raise silence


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
                if outcome := wait.outcome(self._ask(wait.question())):
                    return outcome
            except StoreUnavailable as silence:
                wait.outlast(silence)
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
        async with self._asking() as ask:
            while True:
                try:
                    if outcome := wait.outcome(await ask(wait.question())):
                        return outcome
                except StoreUnavailable as silence:
                    wait.outlast(silence)
                    await asyncio.sleep(OUTAGE_PAUSE_SECONDS)

    def _ask(self, question: dict[str, Any]) -> Any:
        try:
            return self._read(self._http.get(**question))
        except httpx2.TransportError as error:
            raise self._silence(error) from error

    @asynccontextmanager
    async def _asking(self) -> AsyncIterator[Callable[[dict[str, Any]], Awaitable[Any]]]:
        import asyncio

        transport = self._transport
        if transport is not None and not isinstance(transport, httpx2.AsyncBaseTransport):
            yield lambda question: asyncio.to_thread(self._ask, question)
            return

        async def ask(question: dict[str, Any]) -> Any:
            try:
                return self._read(await http.get(**question))
            except httpx2.TransportError as error:
                raise self._silence(error) from error

        # Its connections belong to one event loop, and the client may outlive that.
        async with httpx2.AsyncClient(
            base_url=self.url, headers=self._http.headers, transport=transport
        ) as http:
            yield ask
