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
from ..client.reporting import report_done, report_raised, run_shielded
from .results import error_result, with_note
from .wrapped import ToolRefused, WrappedServer

log = logging.getLogger("safety_ledger")

UNCOLLECTED = 1_000
"""How many results are kept for a repeated call to collect."""
_TO_WAIT = (
    "It runs once when it is approved. Repeat this call with the same arguments to wait for its "
    "result: that does not run it twice."
)


@dataclass
class _Call:
    proposed: anyio.Event = field(default_factory=anyio.Event)
    done: anyio.Event = field(default_factory=anyio.Event)
    action: ActionAnswer | None = None
    claimed_at: datetime | None = None
    result: types.CallToolResult | None = None


class GuardedCalls:
    def __init__(
        self, client: Client, wrapped: WrappedServer, tasks: TaskGroup, run_id: str | None
    ) -> None:
        self._client, self._wrapped, self._tasks = client, wrapped, tasks
        self._proposer = Proposer(client, run_id)
        self._calls: dict[str, _Call] = {}

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> types.CallToolResult:
        key = fingerprint(tool, arguments)
        call = self._calls.get(key)
        if call is None:
            self._forget_oldest()
            call = self._calls[key] = _Call()
            self._tasks.start_soon(self._run, call, tool, arguments)
        was_done = call.done.is_set()
        await call.proposed.wait()
        with anyio.move_on_after(self._wrapped.settings.wait_seconds):
            await call.done.wait()
        if call.action and not call.done.is_set():
            action = await self._client.wait_async(call.action, 0)
            if action.status in ("pending", "executing") and not call.claimed_at:
                return self._about(action)
            await call.done.wait()  # Already decided, so wait however slow the tool is.
        if was_done and call.claimed_at and call.action:
            action = await self._client.wait_async(call.action, 0)
            if action.status in ("compensating", "compensated"):
                call.result, call.claimed_at = self._about(action), None
        if self._calls.get(key) is call:
            del self._calls[key]
        result = call.result or error_result("NO ANSWER. The proxy is stopping.")
        if was_done and call.claimed_at:
            when = f"{call.claimed_at:%FT%TZ}"
            return with_note(
                result, f"This is the result of your earlier call, which ran at {when}."
            )
        return result

    async def _run(self, call: _Call, tool: str, arguments: Mapping[str, Any]) -> None:
        try:
            call.result = await self._execute(call, tool, arguments)
        except LedgerError as error:
            told = isinstance(error.action, ActionAnswer)
            call.result = self._about(error.action) if told else error_result(about_refusal(error))
        except Exception as error:  # One call's fault must not end the others.
            log.exception("The call of '%s' broke off.", tool)
            call.result = error_result(f"UNKNOWN. The proxy met {type(error).__name__}.")
        finally:
            call.proposed.set()
            call.done.set()

    async def _execute(
        self, call: _Call, tool: str, arguments: Mapping[str, Any]
    ) -> types.CallToolResult:
        client, wrapped = self._client, self._wrapped
        check = await wrapped.checker(tool)
        check(dict(arguments))
        call.action = await asyncio.to_thread(
            self._proposer.propose, wrapped.resource, tool, arguments
        )
        call.proposed.set()
        action = call.action = await wait_and_claim_async(client, call.action, check, None)
        if action.result:  # Another proxy with this token made the call.
            kept = action.result.output
            return types.CallToolResult.model_validate(kept) if kept else self._about(action)
        call.claimed_at = action.updated_at
        try:
            result = await wrapped.change(tool, action.params or {})
        except BaseException as error:
            await run_shielded(report_raised, client, action.id, error, wrapped.harmless(tool))
            if not isinstance(error, Exception):
                raise
            outcome = self._about(await asyncio.to_thread(client.action, action.id))
            if isinstance(error, ToolRefused):
                return error.result.model_copy(
                    update={"content": [*error.result.content, *outcome.content]}
                )
            return outcome
        recorded = result.model_dump(mode="json", by_alias=True, exclude_none=True)
        await run_shielded(report_done, client, action.id, recorded)
        if action.replaces:
            return with_note(result, f"A person changed the arguments to {quoted(action.params)}.")
        return result

    def _about(self, action: ActionAnswer) -> types.CallToolResult:
        # Always an error: the tool has not given the result that its schema promises.
        return error_result(about_action(action, self._client.link(action), to_wait=_TO_WAIT))

    def _forget_oldest(self) -> None:
        done = [key for key, call in self._calls.items() if call.done.is_set()]
        for key in done[:-UNCOLLECTED]:
            del self._calls[key]
