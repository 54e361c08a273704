"""Tells a client that its call is still alive, so that it does not time out."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count
from typing import Any, TypeVar

import anyio
from mcp.server.context import ServerRequestContext

T = TypeVar("T")
Params = TypeVar("Params")
Context = ServerRequestContext[Any, Any]

EVERY_SECONDS = 5.0


def with_progress(
    handler: Callable[[Context, Params], Awaitable[T]],
) -> Callable[[Context, Params], Awaitable[T]]:
    """Nothing is sent unless the request has a progress token."""

    async def handle(ctx: Context, params: Params) -> T:
        reporting = asyncio.create_task(_report(ctx))
        try:
            return await handler(ctx, params)
        finally:
            reporting.cancel()

    return handle


async def _report(ctx: Context) -> None:
    with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):  # The client has left.
        for beat in count(1):
            await anyio.sleep(EVERY_SECONDS)
            await ctx.session.report_progress(beat * EVERY_SECONDS, message="Still waiting.")
