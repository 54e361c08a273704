"""The ASGI application that a server runs."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

from anyio.to_thread import current_default_thread_limiter
from fastapi import FastAPI

from ...application.ledger import Ledger
from .. import periodic_jobs
from ..console.site import add_console
from ..gateway.listener import Gateway
from ..http.app import create_api
from ..mcp.over_http import add_mcp


def create_app(ledger: Ledger, gateway: Gateway | None = None) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        current_default_thread_limiter().total_tokens = ledger.shares.threads
        relaying = gateway.running() if gateway else nullcontext()
        with periodic_jobs.running(ledger.periodic_jobs), relaying:
            async with mcp:
                yield

    app = create_api(ledger, lifespan=lifespan)
    mcp = add_mcp(app, ledger)
    add_console(app, ledger)
    return app
