"""Fronts another MCP server. Listed reads pass through, and every other call is an action."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.metadata import version
from typing import Any

import anyio
import mcp
from mcp import types
from mcp.server.lowlevel import Server

from ...domain.errors import InvalidSettings, LedgerError, ResourceUnavailable
from ...infrastructure.settings.mcp import Wrapped, matches
from ..agent_tools.wording import about_refusal
from ..client.client import Client
from ..client.handlers import Handlers, require_caller_executed
from ..client.worker import Worker
from .guarded_calls import GuardedCalls
from .progress import Context, with_progress
from .results import error_result
from .roots import Roots
from .wrapped import WrappedServer

START_SECONDS = 120
"""A command such as `npx` may have to fetch the server first."""

_INSTRUCTIONS = (
    "Safety Ledger stands in front of these tools. A call that changes something may be held for "
    "a person: give the user its link, and repeat the call to get its result. A rejection is final."
)


def resource_for(client: Client, named: str | None) -> str:
    """The `caller://` resource on which the wrapped server's calls are recorded."""
    if named is not None:
        require_caller_executed(client, named)
        return named
    found = [it.name for it in client.resources() if it.kind == "caller"]
    if len(found) == 1:
        return found[0]
    if found:
        raise InvalidSettings(f"Say with --resource which this server is: {', '.join(found)}.")
    raise InvalidSettings(
        "The wrapped server needs a resource, and the agent a grant on it. An admin adds one with "
        "`safety-ledger resource add NAME caller://`."
    )


def environment_for(settings: Wrapped) -> dict[str, str]:
    """This process's environment, without anything that gives access to the ledger."""
    token = os.environ.get("SAFETY_LEDGER_TOKEN", "").strip()
    return {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith("SAFETY_LEDGER_")
        and not matches(name, settings.withhold)
        and not (token and token in value)
    }


@asynccontextmanager
async def proxy_server(
    client: Client,
    command: Sequence[str],
    resource: str,
    settings: Wrapped,
    run_id: str | None,
    *,
    offers_roots: bool,
) -> AsyncIterator[Server[Any]]:
    roots = Roots()
    started = mcp.StdioServerParameters(
        command=command[0], args=list(command[1:]), env=environment_for(settings)
    )
    async with AsyncExitStack() as stack:
        # The limit is for the start alone, so it is lifted once the server has answered.
        starting = stack.enter_context(anyio.move_on_after(START_SECONDS))
        try:
            session = await stack.enter_async_context(
                mcp.Client(
                    started,
                    cache=None,
                    validate_tool_results=False,
                    list_roots_callback=roots.answer if offers_roots else None,
                )
            )
        except (Exception, anyio.get_cancelled_exc_class()) as error:
            if not isinstance(error, Exception) and not starting.cancel_called:
                raise
            raise _did_not_start(command[0], first_error(error)) from None
        starting.deadline = float("inf")
        wrapped = WrappedServer(session, resource, settings, roots)
        handlers = Handlers(client, resource)
        handlers.by_tool |= await wrapped.handlers()
        await stack.enter_async_context(Worker(handlers))
        tasks = await stack.enter_async_context(anyio.create_task_group())
        yield _server(wrapped, GuardedCalls(client, wrapped, tasks, run_id), roots)
        tasks.cancel_scope.cancel()


def _server(wrapped: WrappedServer, guarded_calls: GuardedCalls, roots: Roots) -> Server[Any]:
    session = wrapped.session

    async def list_tools(_: Context, __: object) -> types.ListToolsResult:
        listed = [_as_offered(tool, wrapped.is_read(tool.name)) for tool in await wrapped.tools()]
        return types.ListToolsResult(tools=listed)

    async def call_tool(_: Context, call: types.CallToolRequestParams) -> types.CallToolResult:
        if wrapped.is_read(call.name):
            return await session.call_tool(call.name, call.arguments)
        try:
            return await guarded_calls.call(call.name, call.arguments or {})
        except LedgerError as error:
            return error_result(about_refusal(error))

    async def refresh_roots(ctx: Context, _: object) -> None:
        await roots.refresh(session, ctx)

    server = Server(
        f"safety-ledger:{wrapped.resource}",
        version=version("safety-ledger"),
        instructions="\n\n".join(filter(None, (session.instructions, _INSTRUCTIONS))),
        on_list_tools=list_tools,
        on_call_tool=with_progress(roots.before(session, call_tool)),
        **_passed_through(session, roots),
    )
    for method in ("notifications/initialized", "notifications/roots/list_changed"):
        server.add_notification_handler(method, types.NotificationParams, refresh_roots)
    return server


def _passed_through(session: mcp.Client, roots: Roots) -> dict[str, Any]:
    """Resources and prompts, which the protocol defines as reads."""

    def paged(fetch: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
        return lambda _, page: fetch(cursor=page.cursor if page else None)

    handlers: dict[str, Callable[..., Awaitable[Any]]] = {}
    if session.server_capabilities.resources:
        handlers["on_list_resources"] = paged(session.list_resources)
        handlers["on_list_resource_templates"] = paged(session.list_resource_templates)
        handlers["on_read_resource"] = roots.before(
            session, lambda _, it: session.read_resource(it.uri)
        )
    if session.server_capabilities.prompts:
        handlers["on_list_prompts"] = paged(session.list_prompts)
        handlers["on_get_prompt"] = roots.before(
            session, lambda _, it: session.get_prompt(it.name, it.arguments)
        )
    return handlers


def _as_offered(tool: types.Tool, is_read: bool) -> types.Tool:
    hints = tool.annotations or types.ToolAnnotations()
    if not is_read:
        hints = hints.model_copy(update={"read_only_hint": False})
    return tool.model_copy(update={"annotations": hints, "execution": None})


def first_error(error: BaseException) -> BaseException:
    return first_error(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _did_not_start(program: str, error: BaseException) -> LedgerError:
    why = getattr(error, "strerror", None) or str(error)
    if not isinstance(error, Exception):
        why = f"it did not answer in {START_SECONDS} seconds"
    return ResourceUnavailable(
        f"'{program}' did not start as an MCP server: {why.rstrip('.')}. Try it by itself."
    )
