"""Tools for a `ToolNode`: the ledger's own, and guarded functions."""

import asyncio
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langgraph.prebuilt import ToolRuntime

from ...application.messages.answers import ActionAnswer
from ...domain.errors import LedgerError
from ..agent_tools import proposing, read_tools, shapes
from ..agent_tools.changes import list_changes
from ..agent_tools.wording import about_action, about_refusal, quoted
from ..client.client import Client
from ..client.guarded import Guarded
from .pausing import decided, once
from .replay_keys import replay_key

Runtime = ToolRuntime[Any, Any]

_IDENTITY = ("resource", "operation", "params")


def ledger_tools(client: Client, *, messages_key: str = "messages") -> list[BaseTool]:
    """Tools to look at resources and at changes, to propose, and to take an alternative."""

    def propose(asked: shapes.Change, runtime: Runtime) -> str:
        def same(args: Mapping[str, Any]) -> bool:
            return all(args.get(name) == getattr(asked, name) for name in _IDENTITY)

        key = replay_key(runtime, "propose", same, messages_key)
        identity = [key, *(getattr(asked, name) for name in _IDENTITY)]
        return outcome(once(partial(client.propose, **asked.model_dump()), identity))

    def take_alternative(asked: shapes.TakeAlternative, _: Runtime) -> str:
        # An action is replaced once at most, so a second pass finds what the first made.
        action = client.action(asked.action_id)
        if action.status != "superseded":
            action = proposing.take_alternative(client, action, asked)
        return outcome(action)

    def outcome(action: ActionAnswer) -> str:
        action = decided(client, action)
        if action.status not in ("executed", "approved"):
            raise ToolException(_about(client, action))
        return _about(client, action)

    def look(function: Callable[[Client, Any], str]) -> Callable[[Any, Runtime], str]:
        return lambda asked, _: function(client, asked)

    return [
        _tool("list_resources", shapes.ListResources, look(read_tools.list_resources)),
        _tool("describe_resource", shapes.DescribeResource, look(read_tools.describe_resource)),
        _tool("read", shapes.Read, look(read_tools.read)),
        _tool("propose", shapes.Change, propose),
        _tool("take_alternative", shapes.TakeAlternative, take_alternative),
        _tool("list_changes", shapes.ListChanges, look(list_changes)),
    ]


def guarded_tool(
    function: Callable[..., Any],
    /,
    *,
    unrecorded: Mapping[str, Any] | None = None,
    messages_key: str = "messages",
) -> BaseTool:
    """A function from `Toolbox.guard`, as a tool that interrupts the graph instead of waiting."""
    tool = getattr(function, "guarded", None)
    if not isinstance(tool, Guarded):
        raise TypeError("Decorate the function with `Toolbox.guard` first.")
    given = dict(unrecorded or {})
    if inspect.ismethod(function):
        given[next(iter(tool.arguments.signature.parameters))] = function.__self__
    local = tool.arguments.local(given)

    def approved(runtime: Runtime, args: dict[str, Any]) -> ActionAnswer:
        bound = tool.arguments.joined(args, local)
        params, _ = tool.arguments.split(bound.args, bound.kwargs)
        key = replay_key(runtime, tool.name, lambda other: other == args, messages_key)
        # Keyed by the model's arguments, since a default may differ in the next process.
        identity = [key, tool.resource, tool.name, args]
        return decided(tool.client, once(partial(tool.propose, params), identity))

    def call(ledger_runtime: Runtime, **args: Any) -> Any:
        if tool.is_async:
            return asyncio.run(call_async(ledger_runtime, **args))
        with _as_tool_errors(tool.client):
            action = approved(ledger_runtime, args)
            return _with_edit(action, tool.finish(action, local, None))

    async def call_async(ledger_runtime: Runtime, **args: Any) -> Any:
        with _as_tool_errors(tool.client):
            action = await asyncio.to_thread(approved, ledger_runtime, args)
            return _with_edit(action, await tool.finish_async(action, local, None))

    return StructuredTool(
        name=tool.name,
        description=inspect.getdoc(tool.function) or tool.name,
        args_schema=tool.arguments.schema(),
        func=call,
        coroutine=call_async if tool.is_async else None,
        handle_tool_error=True,
    )


def _tool(name: str, shape: type[shapes.Shape], work: Callable[[Any, Runtime], str]) -> BaseTool:
    def call(ledger_runtime: Runtime, **args: Any) -> str:
        with _as_tool_errors():
            return work(shape.checked(args), ledger_runtime)

    description, schema = shape.described()
    return StructuredTool(
        name=name, description=description, args_schema=schema, func=call, handle_tool_error=True
    )


@contextmanager
def _as_tool_errors(client: Client | None = None) -> Iterator[None]:
    """Pass refusals to the model. An outage stops the graph, which can safely be resumed."""
    try:
        yield
    except LedgerError as error:
        if error.http_status >= 500:
            raise
        if client and isinstance(error.action, ActionAnswer):
            refusal = f"{about_refusal(error)}\n" if error.code == "STALE_PREVIEW" else ""
            raise ToolException(refusal + _about(client, error.action)) from error
        raise ToolException(about_refusal(error)) from error


def _about(client: Client, action: ActionAnswer) -> str:
    return about_action(action, client.link(action), to_wait="Do not propose it again.")


def _with_edit(action: ActionAnswer, result: Any) -> Any:
    if action.replaces is None:
        return result
    return f"A person changed the arguments to {quoted(action.params)}. Result: {result}"
