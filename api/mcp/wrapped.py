"""The MCP server behind the proxy: its tools, their schemas and their inverses."""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import mcp
from mcp import types

from ...application.tools.messages import CompensationRequest
from ...domain.errors import InvalidOperation, InvalidSettings, ResourceUnavailable
from ...infrastructure.mcp_settings import PLACEHOLDER, Wrapped, matches
from ...infrastructure.resources.tools.arguments import validate
from ..client.claiming import Check
from ..client.errors import NothingChanged
from ..client.handlers import Handler
from ..client.reporting import Harmless

MOST_PAGES = 1_000
_STOPPED = "The wrapped server has stopped answering. Ask the user to restart this MCP server."


class ToolRefused(Exception):
    """The tool answered with an error, which does not say how far it got."""

    def __init__(self, result: types.CallToolResult) -> None:
        super().__init__(_text_of(result))
        self.result = result


class WrappedServer:
    def __init__(self, session: mcp.Client, resource: str, settings: Wrapped) -> None:
        self.session, self.resource, self.settings = session, resource, settings
        self._tools: dict[str, types.Tool] = {}

    def is_read(self, tool: str) -> bool:
        return matches(tool, self.settings.reads)

    def harmless(self, tool: str) -> Harmless:
        return (ToolRefused,) if matches(tool, self.settings.errors_change_nothing) else ()

    async def tools(self) -> list[types.Tool]:
        found, cursor = list[types.Tool](), None
        for _ in range(MOST_PAGES):
            page = await self.session.list_tools(cursor=cursor)
            found += page.tools
            if not (cursor := page.next_cursor):
                break
        self._tools = {tool.name: tool for tool in found}
        return found

    async def checker(self, tool: str) -> Check:
        """So that nobody is asked to approve a call that the server would turn away."""
        try:
            await self.tools()
        except mcp.MCPError as error:
            raise ResourceUnavailable(_STOPPED) from error
        if tool not in self._tools:
            raise InvalidOperation(f"There is no tool '{tool[:80]}'.")
        return partial(_check, self._tools[tool])

    async def change(self, tool: str, arguments: Mapping[str, Any]) -> types.CallToolResult:
        try:
            await self.session.list_tools()
        except mcp.MCPError as error:  # It ended during the wait, so this is known not to have run.
            raise NothingChanged(_STOPPED) from error
        # The client's own `call_tool` can send a call again, and this must be sent once.
        result = await self.session.session.call_tool(tool, dict(arguments))
        if result.is_error:
            raise ToolRefused(result)
        return result

    async def handlers(self) -> dict[str, Handler]:
        """A tool is called compensable on the strength of these, so each must exist."""
        await self.tools()
        inverses = self.settings.inverses
        for name in (*inverses, *(inverse.tool for inverse in inverses.values())):
            if name not in self._tools:
                raise InvalidSettings(
                    f"mcp.wrap.{self.resource}.inverses names '{name}', which the wrapped server "
                    f"lacks. It has: {', '.join(sorted(self._tools))}."
                )
        for tool, inverse in inverses.items():
            if wrong := inverse.needs - set(self._tools[tool].input_schema.get("properties", ())):
                raise InvalidSettings(
                    f"The inverse of '{tool}' uses {{{min(wrong)}}}, which is not one of its "
                    "arguments. A part of its result is written {result.NAME}."
                )
        return {tool: Handler(self._undo, self.harmless(it.tool)) for tool, it in inverses.items()}

    async def _undo(self, call: CompensationRequest) -> None:
        inverse = self.settings.inverses[call.tool]
        values = {**call.arguments, "result": _value_of(call.result)}
        arguments = _filled(inverse.arguments, values)
        try:
            _check(self._tools[inverse.tool], arguments)
        except InvalidOperation as error:
            raise NothingChanged(error.detail) from None
        await self.change(inverse.tool, arguments)


def _check(tool: types.Tool, arguments: dict[str, Any]) -> None:
    try:
        validate(tool.name, tool.input_schema, arguments)
    except InvalidOperation:
        raise
    except Exception:
        return  # A schema in an older dialect. The server still checks for itself.


def _text_of(result: types.CallToolResult) -> str:
    return "\n".join(it.text for it in result.content if isinstance(it, types.TextContent))


def _value_of(recorded: Any) -> Any:
    """The structured result, or else the text, as JSON if that is what it is."""
    if recorded is None:
        return None
    result = types.CallToolResult.model_validate(recorded)
    if result.structured_content is not None:
        return result.structured_content
    with suppress(ValueError):
        return json.loads(_text_of(result))
    return _text_of(result)


def _filled(template: Any, values: Mapping[str, Any]) -> Any:
    """A string that is just a placeholder takes the value's type."""
    if isinstance(template, dict):
        return {name: _filled(member, values) for name, member in template.items()}
    if isinstance(template, list):
        return [_filled(member, values) for member in template]
    if not isinstance(template, str):
        return template
    if whole := PLACEHOLDER.fullmatch(template):
        return _part(whole[1], values)
    return PLACEHOLDER.sub(lambda it: _as_text(_part(it[1], values)), template)


def _part(path: str, value: Any) -> Any:
    for step in path.split("."):
        if isinstance(value, list) and step.isdecimal():
            value = value[int(step)] if int(step) < len(value) else None
        else:
            value = value.get(step) if isinstance(value, Mapping) else None
    if value is None:  # Without its ID, a delete might mean everything.
        raise NothingChanged(f"The inverse needs {{{path}}}, which this call does not have.")
    return value


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
