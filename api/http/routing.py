"""How routes are declared. They hold no ledger, so all apps share the ones built at import."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from fastapi import APIRouter
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool


def router_for(tag: str, prefix: str = "/v1") -> APIRouter:
    """A handler's name is its operation's ID in the OpenAPI document, and so is public."""
    return APIRouter(
        prefix=prefix,
        tags=[tag],
        route_class=_Route,
        generate_unique_id_function=lambda route: route.name,
    )


class _Route(APIRoute):
    """FastAPI goes to a thread twice for a plain handler: to call it, and to check its answer."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        @wraps(endpoint)
        async def in_a_thread(**arguments: Any) -> Any:
            return await run_in_threadpool(endpoint, **arguments)

        is_plain = not inspect.iscoroutinefunction(endpoint)
        super().__init__(path, in_a_thread if is_plain else endpoint, **options)
