"""The ASGI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from anyio.to_thread import current_default_thread_limiter
from fastapi import FastAPI
from starlette.types import Lifespan

from ...application.ledger import Ledger
from ...domain.principal import Caller
from . import (
    actions,
    audit,
    freezes,
    health,
    makers,
    oversight,
    principals,
    resources,
    runs,
    timer,
    tools,
    waiting,
)
from .document import DocumentedApi
from .doorway import Doorway
from .problems import answer_errors_as_problems
from .watching import Watch

AREAS = (
    actions, waiting, tools, oversight, makers, runs, resources, principals, freezes, audit, health
)  # fmt: skip

CALLS_AT_ONCE = 200
"""Calls wait for locks and for each other, so they need more threads than there are cores."""


def create_app(ledger: Ledger) -> FastAPI:
    """All that a server serves: the routes, the console and MCP, with the chores on a timer."""
    from ..console.site import add_console
    from ..mcp.over_http import add_mcp

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        current_default_thread_limiter().total_tokens = CALLS_AT_ONCE
        with timer.running(ledger.chores):
            async with mcp:
                yield

    app = create_api(ledger, lifespan=lifespan)
    mcp = add_mcp(app, ledger)
    add_console(app, ledger)
    return app


def create_api(
    ledger: Ledger,
    *,
    without_token: Caller | None = None,
    lifespan: Lifespan[FastAPI] | None = None,
) -> FastAPI:
    """`without_token` is for the command line working on a home directly, never for a socket."""
    app = routes_alone(lifespan)
    app.state.ledger, app.state.watch = ledger, Watch(ledger.services.store.views)
    app.add_middleware(Doorway, ledger=ledger, without_token=without_token)
    answer_errors_as_problems(app)
    return app


def routes_alone(lifespan: Lifespan[FastAPI] | None = None) -> FastAPI:
    """With no ledger behind them, which is enough for the OpenAPI document."""
    # The interactive pages load their scripts from another host.
    app = DocumentedApi(lifespan=lifespan, docs_url=None, redoc_url=None)
    for area in AREAS:
        app.router.routes += area.router.routes  # `include_router` would build each one again.
    return app
