"""The MCP server behind the proxy: its tools, and the calls that are made to it."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import mcp
from mcp import types

from ...application.tools.messages import CompensationRequest
from ...domain.errors import InvalidOperation, LedgerError, ResourceUnavailable
from ...infrastructure.resources.tools.arguments import validate
from ...infrastructure.settings.mcp import Wrapped, matches
from ..client.claiming import Check
from ..client.errors import NothingChanged
from ..client.handlers import Handler
from ..client.reporting import Harmless
from .inverses import arguments_for, require_workable
from .results import error_result, text_of
from .roots import Roots

MOST_PAGES = 1_000
_STOPPED = "The wrapped server has stopped answering. Ask the user to restart this MCP server."
_WANTS_INPUT = "The tool asked the client for input that the proxy cannot give it."


class ToolRefused(Exception):
    """The tool answered with an error, which does not say how far it got."""

    def __init__(self, result: types.CallToolResult) -> None:
        super().__init__(text_of(result))
        self.result = result


class WrappedServer:
    def __init__(self, session: mcp.Client, resource: str, settings: Wrapped, roots: Roots) -> None:
        self.session, self.resource, self.settings = session, resource, settings
        self._roots = roots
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
        """An argument check, so that nobody reviews a call that the server would refuse."""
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
        except mcp.MCPError as error:  # The server exited before the call was sent.
            raise NothingChanged(_STOPPED) from error
        # The client's own `call_tool` can send a call again, and this must be sent once.
        send = partial(
            self.session.session.call_tool, tool, dict(arguments), allow_input_required=True
        )
        result = await send()
        if isinstance(result, types.InputRequiredResult):  # It goes on once it has the roots.
            result = await send(
                input_responses=await self._roots_for(result), request_state=result.request_state
            )
        if not isinstance(result, types.CallToolResult):
            raise ToolRefused(error_result(_WANTS_INPUT))
        if result.is_error:
            raise ToolRefused(result)
        return result

    async def handlers(self) -> dict[str, Handler]:
        await self.tools()
        inverses = self.settings.inverses
        for tool, inverse in inverses.items():
            require_workable(tool, inverse, self._tools)
        return {tool: Handler(self._undo, self.harmless(it.tool)) for tool, it in inverses.items()}

    async def _roots_for(self, asking: types.InputRequiredResult) -> types.InputResponses:
        asked = asking.input_requests or {}
        if asked and all(isinstance(it, types.ListRootsRequest) for it in asked.values()):
            roots = await self._roots.answer()
            if isinstance(roots, types.ListRootsResult):
                return dict.fromkeys(asked, roots)
        raise ToolRefused(error_result(_WANTS_INPUT))

    async def _undo(self, call: CompensationRequest) -> None:
        inverse = self.settings.inverses[call.tool]
        arguments = arguments_for(inverse, call)
        try:
            (await self.checker(inverse.tool))(arguments)
        except LedgerError as error:
            raise NothingChanged(error.detail) from None
        await self.change(inverse.tool, arguments)


def _check(tool: types.Tool, arguments: dict[str, Any]) -> None:
    try:
        validate(tool.name, tool.input_schema, arguments)
    except InvalidOperation:
        raise
    except Exception:
        return  # A schema in an older dialect. The server still checks for itself.
