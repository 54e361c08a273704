"""Passes the client's roots, which bound where a server works, on to the wrapped server.

Either side can speak either form of the protocol. With the older handshake, a server asks for roots
when it likes, and is told when they change. Since 2026-07-28, it answers a request by asking for
them, and the request comes again with them.
"""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import anyio
import mcp
from mcp import types
from mcp.types import CLIENT_CAPABILITIES_META_KEY
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from .progress import Context

T = TypeVar("T")
Answer = types.ListRootsResult | types.ErrorData

_KEY = "roots"
_WAIT_SECONDS = 50
"""For a client's roots. The SDKs give up on a request after 60."""
_ASKS_AGAIN_SECONDS = 2
_TAKES_UP_SECONDS = 0.2
_NONE = types.ErrorData(code=types.METHOD_NOT_FOUND, message="The client has given no roots.")


def may_have_roots(first_message: bytes) -> bool:
    """False only if the client's first message has capabilities, and roots are not among them."""
    try:
        params = json.loads(first_message)["params"]
        if "capabilities" in params:
            return params["capabilities"].get("roots") is not None
        return params["_meta"][CLIENT_CAPABILITIES_META_KEY].get("roots") is not None
    except (ValueError, LookupError, TypeError, AttributeError):
        return True


class Roots:
    def __init__(self) -> None:
        self._answer: Answer | None = None
        self._known, self._taken = anyio.Event(), anyio.Event()
        self._was_asked = False
        self._passing_on = anyio.Lock()

    async def answer(self, context: object = None) -> Answer:
        """For the wrapped server, which may ask before the client has been asked."""
        self._was_asked = True
        with anyio.move_on_after(_WAIT_SECONDS):
            await self._known.wait()
        self._taken.set()
        return self._answer or _NONE

    def before(
        self, session: mcp.Client, handler: Callable[[Context, Any], Awaitable[T]]
    ) -> Callable[[Context, Any], Awaitable[T | types.InputRequiredResult]]:
        """The handler runs only once the wrapped server can have the client's present roots."""

        async def handle(ctx: Context, params: Any) -> T | types.InputRequiredResult:
            if _has_roots(ctx) and ctx.protocol_version in MODERN_PROTOCOL_VERSIONS:
                given = (params.input_responses or {}).get(_KEY)
                if not isinstance(given, types.ListRootsResult):
                    return types.InputRequiredResult(
                        input_requests={_KEY: types.ListRootsRequest()}
                    )
                async with self._passing_on:
                    await self._pass_on(session, given)
            else:
                await self.refresh(session, ctx)
            return await handler(ctx, params)

        return handle

    async def refresh(self, session: mcp.Client, ctx: Context) -> None:
        """Ask a client that has the older handshake."""
        async with self._passing_on:
            answer: Answer = _NONE
            if _has_roots(ctx):
                with suppress(mcp.MCPError), anyio.move_on_after(_WAIT_SECONDS):
                    request = types.ListRootsRequest()
                    answer = await ctx.session.send_request(request, types.ListRootsResult)
            if self._answer is None or answer is not _NONE:  # A failure does not lift the bounds.
                await self._pass_on(session, answer)

    async def _pass_on(self, session: mcp.Client, answer: Answer) -> None:
        if answer == self._answer:
            return
        self._answer, has_older = answer, self._taken.is_set()
        self._taken = anyio.Event()
        self._known.set()
        if session.protocol_version in MODERN_PROTOCOL_VERSIONS or answer is _NONE:
            return
        if has_older:
            with suppress(mcp.MCPError):
                await session.session.send_notification(types.RootsListChangedNotification())
        if self._was_asked:
            # The protocol has no way to learn when a server has acted on its roots.
            with anyio.move_on_after(_ASKS_AGAIN_SECONDS):
                await self._taken.wait()
            await anyio.sleep(_TAKES_UP_SECONDS)


def _has_roots(ctx: Context) -> bool:
    declared = ctx.session.client_capabilities
    return declared is not None and declared.roots is not None
