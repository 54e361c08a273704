"""MCP at /mcp. It keeps no sessions, so any server can take any request.

The SDK is slow to import, so it is loaded on the first request with an agent's token.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

import anyio
from anyio.abc import TaskGroup, TaskStatus
from fastapi import FastAPI, Request
from starlette.concurrency import run_in_threadpool
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from ...application.ledger import Ledger
from ...application.limits.shares import Holder
from ...domain.errors import Forbidden, LedgerError, Unauthenticated
from ...domain.principal import Caller
from ..http.auth import bearer_token
from ..http.bodies import read_body, replaying
from ..http.lanes import FOR_TOKENS
from ..http.problems import problem
from .principal import require_agent

if TYPE_CHECKING:
    from .progress import Context
    from .server import Agent


def add_mcp(app: FastAPI, ledger: Ledger) -> AbstractAsyncContextManager[None]:
    """The application's lifespan enters what this returns."""
    endpoint = _Endpoint(ledger)
    app.router.routes += [Route(path, endpoint) for path in ("/mcp", "/mcp/")]
    return endpoint.running()


class _Sdk(NamedTuple):
    plain: ASGIApp
    streaming: ASGIApp
    """It answers with events, since one JSON document has no room for progress."""


class _Endpoint:
    _tasks: TaskGroup

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._starting = ledger, asyncio.Lock()
        self._sdk: _Sdk | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with anyio.create_task_group() as self._tasks:
            yield
            self._tasks.cancel_scope.cancel()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        with ExitStack() as share:
            try:
                caller, request.state.token = await self._agent_and_token(request)
                # This bounds the open requests. What a tool then calls is admitted like any call.
                share.enter_context(self._ledger.shares.admitted(Holder.of(caller, "mcp")))
                body = await read_body(request.headers, receive, self._ledger.limits)
            except LedgerError as error:
                await problem(error)(scope, receive, send)
                return
            if body is not None:
                await self._answer(request, body, receive, send)

    async def _answer(self, request: Request, body: bytes, receive: Receive, send: Send) -> None:
        async with self._starting:
            sdk = self._sdk = self._sdk or await self._tasks.start(self._serve)
        can_stream = "text/event-stream" in request.headers.get("accept", "")
        serve = sdk.streaming if can_stream and b'"progressToken"' in body else sdk.plain
        await serve(request.scope, replaying(body, receive), send)

    async def _agent_and_token(self, request: Request) -> tuple[Caller, str]:
        # The protocol requires this check. Any Host is safe: browsers never add a bearer token.
        origin = request.headers.get("origin")
        if origin is not None and origin.partition("://")[2] != request.headers.get("host"):
            raise Forbidden("A page on another site cannot call MCP.")
        token = bearer_token(request.headers)
        caller = await FOR_TOKENS.run(self._ledger.principals.authenticate, token)
        require_agent(caller.name, caller.role)
        return caller, token

    async def _serve(self, task_status: TaskStatus[_Sdk]) -> None:
        await run_in_threadpool(import_module, ".server", __package__)
        from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

        from .routes import AsyncInProcess
        from .server import Agent, ledger_server

        routes = await run_in_threadpool(AsyncInProcess, self._ledger)

        def agent_of(ctx: "Context") -> "Agent":
            if not isinstance(ctx.request, Request):
                raise Unauthenticated("This call came with no HTTP request, and so with no token.")
            return Agent(routes.client_at(str(ctx.request.base_url), ctx.request.state.token))

        manager = partial(
            StreamableHTTPSessionManager,
            ledger_server(agent_of, self._ledger.shares.threads),
            stateless=True,
            json_cancel_on_disconnect=True,
            max_request_body_size=self._ledger.limits.body_bytes,
        )
        plain, streaming = manager(json_response=True), manager(json_response=False)
        async with plain.run(), streaming.run():
            task_status.started(_Sdk(plain.handle_request, streaming.handle_request))
            await anyio.sleep_forever()
