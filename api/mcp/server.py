"""The ledger's own MCP tools. None of them approves, confirms or overrides."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from anyio import CapacityLimiter, to_thread
from mcp import types
from mcp.server.lowlevel import Server

from ...application.messages.answers import ActionAnswer
from ...domain.errors import LedgerError, NotFound, StalePreview
from ..agent_tools import read_tools, shapes
from ..agent_tools.changes import list_changes
from ..agent_tools.proposing import Proposer, take_alternative
from ..agent_tools.wording import about_action, about_refusal, about_rollback
from ..client.client import Client
from .progress import Context, with_progress
from .results import error_result, text_result

INSTRUCTIONS = (
    "Safety Ledger guards databases, folders and mailboxes. Read freely, and make every change "
    "with propose. When a change is held, give the user its link and wait_for_decision. A "
    "rejection is final. Never work around the ledger, and never approve by any other means."
)
CALLS_AT_ONCE = 100
_WENT_WRONG = ("blocked", "rejected", "expired", "failed", "unknown")


class Agent:
    """The tools, as one principal."""

    def __init__(self, client: Client, run_id: str | None = None) -> None:
        self.client, self._proposer = client, Proposer(client, run_id)

    def propose(self, asked: shapes.Propose) -> types.CallToolResult:
        return self._about(self._proposer.propose(**asked.model_dump()))

    async def wait(self, asked: shapes.WaitForDecision) -> types.CallToolResult:
        action = await self.client.wait_async(asked.action_id, 0)
        # A model that waits on a blocked action is waiting for an admin's override.
        for_override = action.status == "blocked" and action.validation.overridable
        return self._about(
            await self.client.wait_async(action, asked.seconds, for_override=for_override)
        )

    def take_alternative(self, asked: shapes.TakeAlternative) -> types.CallToolResult:
        action = self.client.action(asked.action_id)
        try:
            return self._about(take_alternative(self.client, action, asked))
        except StalePreview as error:
            afresh = self._told(self.client.action(action.id))
            return error_result(f"{about_refusal(error)}\n{afresh}")

    def cancel(self, asked: shapes.CancelAction) -> types.CallToolResult:
        return self._about(self.client.cancel(asked.action_id))

    def roll_back(self, asked: shapes.RollBackRun) -> types.CallToolResult:
        report = self.client.rollback(
            asked.run_id, dry_run=asked.dry_run, with_runs=asked.with_runs, digest=asked.digest
        )
        if report.status in ("rolled_back", "partial"):
            for run_id in (asked.run_id, *asked.with_runs):
                self._proposer.rolled_back(run_id)
        return text_result(
            about_rollback(report), is_error=report.status in ("conflict", "partial")
        )

    def _about(self, action: ActionAnswer) -> types.CallToolResult:
        return text_result(self._told(action), is_error=action.status in _WENT_WRONG)

    def _told(self, action: ActionAnswer) -> str:
        to_wait = "Call wait_for_decision with the action_id."
        return about_action(action, self.client.link(action), to_wait=to_wait)


@dataclass(frozen=True)
class _Tool:
    shape: type[shapes.Shape]
    hints: types.ToolAnnotations
    work: Callable[[Agent, Any], types.CallToolResult | Awaitable[types.CallToolResult]]

    def listed(self, name: str) -> types.Tool:
        description, schema = self.shape.described()
        return types.Tool(
            name=name, description=description, input_schema=schema, annotations=self.hints
        )


def _read_tool(shape: type[shapes.Shape], look: Callable[[Client, Any], str]) -> _Tool:
    return _Tool(shape, _READS, lambda agent, asked: text_result(look(agent.client, asked)))


def _writes(*, destructive: bool, idempotent: bool) -> types.ToolAnnotations:
    return types.ToolAnnotations(
        read_only_hint=False,
        destructive_hint=destructive,
        idempotent_hint=idempotent,
        open_world_hint=destructive,  # An action can be a call to any outside service.
    )


_READS = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)
_TOOLS = {
    "list_resources": _read_tool(shapes.ListResources, read_tools.list_resources),
    "describe_resource": _read_tool(shapes.DescribeResource, read_tools.describe_resource),
    "read": _read_tool(shapes.Read, read_tools.read),
    # A proposal may execute at once, so it is as destructive as what it proposes.
    "propose": _Tool(shapes.Propose, _writes(destructive=True, idempotent=False), Agent.propose),
    "wait_for_decision": _Tool(shapes.WaitForDecision, _READS, Agent.wait),
    "list_changes": _read_tool(shapes.ListChanges, list_changes),
    "take_alternative": _Tool(
        shapes.TakeAlternative, _writes(destructive=True, idempotent=True), Agent.take_alternative
    ),
    "cancel_action": _Tool(
        shapes.CancelAction, _writes(destructive=False, idempotent=True), Agent.cancel
    ),
    "roll_back_run": _Tool(
        shapes.RollBackRun, _writes(destructive=True, idempotent=True), Agent.roll_back
    ),
}


def ledger_server(
    agent_of: Callable[[Context], Agent], at_once: int = CALLS_AT_ONCE
) -> Server[Any]:
    # A separate limiter, so that slow tools cannot use up the HTTP routes' threads.
    threads = CapacityLimiter(at_once)
    listing = types.ListToolsResult(tools=[tool.listed(name) for name, tool in _TOOLS.items()])

    async def list_tools(_: Context, __: object) -> types.ListToolsResult:
        return listing

    async def call_tool(ctx: Context, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            return await _call(agent_of(ctx), call.name, call.arguments or {}, threads)
        except LedgerError as error:
            return error_result(about_refusal(error))

    return Server(
        "safety-ledger",
        version=version("safety-ledger"),
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=with_progress(call_tool),
    )


async def _call(
    agent: Agent, name: str, arguments: dict[str, Any], threads: CapacityLimiter
) -> types.CallToolResult:
    if name not in _TOOLS:
        raise NotFound(f"There is no tool '{name[:80]}'. There are: {', '.join(_TOOLS)}.")
    tool = _TOOLS[name]
    asked = tool.shape.checked(arguments)
    result = await to_thread.run_sync(tool.work, agent, asked, limiter=threads)
    return await result if inspect.isawaitable(result) else result
