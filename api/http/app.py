"""The routes under /v1 and /healthz, as an ASGI application."""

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
    rollbacks,
    runs,
    tools,
    waiting,
)
from .action_watcher import ActionWatcher
from .auth import AuthMiddleware
from .document import DocumentedApi
from .large_integers import LargeIntegersMiddleware
from .problems import answer_errors_as_problems

AREAS = (
    actions, waiting, tools, oversight, makers, runs, rollbacks, resources, principals, freezes,
    audit, health,
)  # fmt: skip


def create_api(
    ledger: Ledger,
    *,
    without_token: Caller | None = None,
    lifespan: Lifespan[FastAPI] | None = None,
) -> FastAPI:
    """`without_token` is for the command line working on a home directly, never for a socket."""
    app = routes_alone(lifespan)
    app.state.ledger, app.state.watch = ledger, ActionWatcher(ledger.store.views)
    app.add_middleware(LargeIntegersMiddleware)
    app.add_middleware(AuthMiddleware, ledger=ledger, without_token=without_token)
    answer_errors_as_problems(app)
    return app


def routes_alone(lifespan: Lifespan[FastAPI] | None = None) -> FastAPI:
    """With no ledger behind them, which is enough for the OpenAPI document."""
    # The interactive pages load their scripts from another host.
    app = DocumentedApi(lifespan=lifespan, docs_url=None, redoc_url=None)
    for area in AREAS:
        app.router.routes += area.router.routes  # `include_router` would build each one again.
    return app
