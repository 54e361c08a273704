"""Carries each guarded call of a wrapped server from its proposal to its report.

A call outlives the request that began it, because a person takes longer than an MCP client will
wait. A repeat joins the call that is under way, or collects the result that nobody has had yet.
"""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import anyio
from anyio.abc import TaskGroup
from mcp import types

from ...application.messages.answers import ActionAnswer
from ...domain.errors import LedgerError
from ..agent_tools.proposing import Proposer, fingerprint
from ..agent_tools.wording import about_action, about_refusal, quoted
from ..client.claiming import wait_and_claim_async
from ..client.client import Client
from ..client.reporting import report_done, report_raised, to_the_end
from .results import noted, said
from .wrapped import ToolRefused, WrappedServer

log = logging.getLogger("safety_ledger")

UNCOLLECTED = 1_000
_TO_WAIT = (
    "It runs once when it is approved. Repeat this call with the same arguments to wait for its "
    "result: that does not run it twice."
)


@dataclass
class _Flight:
    proposed: anyio.Event = field(default_factory=anyio.Event)
    landed: anyio.Event = field(default_factory=anyio.Event)
    action: ActionAnswer | None = None
    claimed_at: datetime | None = None
    result: types.CallToolResult | None = None


class GuardedCalls:
    def __init__(
        self, client: Client, wrapped: WrappedServer, tasks: TaskGroup, run_id: str | None
    ) -> None:
        self._client, self._wrapped, self._tasks = client, wrapped, tasks
        self._proposer = Proposer(client, run_id)
        self._guarded_calls: dict[str, _Flight] = {}

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> types.CallToolResult:
        key = fingerprint(tool, arguments)
        flight = self._guarded_calls.get(key)
        if flight is None:
            self._forget_oldest()
            flight = self._guarded_calls[key] = _Flight()
            self._tasks.start_soon(self._fly, flight, tool, arguments)
        waited_for_us = flight.landed.is_set()
        await flight.proposed.wait()
        with anyio.move_on_after(self._wrapped.settings.wait_seconds):
            await flight.landed.wait()
        if flight.action and not flight.landed.is_set():
            action = await self._client.wait_async(flight.action, 0)
            if action.status in ("pending", "executing") and not flight.claimed_at:
                return self._about(action)
            await flight.landed.wait()  # It is decided, and a slow tool is not a held one.
        if waited_for_us and flight.claimed_at and flight.action:
            action = await self._client.wait_async(flight.action, 0)
            if action.status in ("compensating", "compensated"):
                flight.result, flight.claimed_at = self._about(action), None
        if self._guarded_calls.get(key) is flight:
            del self._guarded_calls[key]
        result = flight.result or said("NO ANSWER. The proxy is stopping.", is_error=True)
        if waited_for_us and flight.claimed_at:
            when = f"{flight.claimed_at:%FT%TZ}"
            return noted(result, f"This is the result of your earlier call, which ran at {when}.")
        return result

    async def _fly(self, flight: _Flight, tool: str, arguments: Mapping[str, Any]) -> None:
        try:
            flight.result = await self._carry(flight, tool, arguments)
        except LedgerError as error:
            told = isinstance(error.action, ActionAnswer)
            flight.result = (
                self._about(error.action) if told else said(about_refusal(error), is_error=True)
            )
        except Exception as error:  # One call's fault must not end the others.
            log.exception("The call of '%s' broke off.", tool)
            flight.result = said(f"UNKNOWN. The proxy met {type(error).__name__}.", is_error=True)
        finally:
            flight.proposed.set()
            flight.landed.set()

    async def _carry(
        self, flight: _Flight, tool: str, arguments: Mapping[str, Any]
    ) -> types.CallToolResult:
        client, wrapped = self._client, self._wrapped
        check = await wrapped.checker(tool)
        check(dict(arguments))
        flight.action = await asyncio.to_thread(
            self._proposer.propose, wrapped.resource, tool, arguments
        )
        flight.proposed.set()
        action = flight.action = await wait_and_claim_async(client, flight.action, check, None)
        if action.result:  # Another proxy with this token made the call.
            kept = action.result.output
            return types.CallToolResult.model_validate(kept) if kept else self._about(action)
        flight.claimed_at = action.updated_at
        try:
            result = await wrapped.change(tool, action.params or {})
        except BaseException as error:
            await to_the_end(report_raised, client, action.id, error, wrapped.harmless(tool))
            if not isinstance(error, Exception):
                raise
            outcome = self._about(await asyncio.to_thread(client.action, action.id))
            if isinstance(error, ToolRefused):
                return error.result.model_copy(
                    update={"content": [*error.result.content, *outcome.content]}
                )
            return outcome
        recorded = result.model_dump(mode="json", by_alias=True, exclude_none=True)
        await to_the_end(report_done, client, action.id, recorded)
        if action.replaces:
            return noted(result, f"A person changed the arguments to {quoted(action.params)}.")
        return result

    def _about(self, action: ActionAnswer) -> types.CallToolResult:
        # Always an error: the tool has not given the result that its schema promises.
        return said(
            about_action(action, self._client.link(action), to_wait=_TO_WAIT), is_error=True
        )

    def _forget_oldest(self) -> None:
        landed = [key for key, flight in self._guarded_calls.items() if flight.landed.is_set()]
        for key in landed[:-UNCOLLECTED]:
            del self._guarded_calls[key]
