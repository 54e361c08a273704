"""How routes are declared. They hold no ledger, so all apps share the ones built at import."""

from codecs import BOM_UTF8
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute

from ...domain.errors import InvalidRequest

_PAGING = {"cursor", "limit"}
"""Accepted on every GET, so that a client can page any list, even one that comes whole."""


def router_for(tag: str, prefix: str = "/v1") -> APIRouter:
    """A handler's name is its operation's ID in the OpenAPI document, and so is public."""
    return APIRouter(
        prefix=prefix,
        tags=[tag],
        route_class=_Route,
        generate_unique_id_function=lambda route: route.name,
    )


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        """Refuse unknown parameters, or `rollback?dry_run=true` would roll back for real."""
        handle, taken = super().get_route_handler(), list(_query_names(self.dependant))
        known = {*taken, *_PAGING} if self.methods == {"GET"} else set(taken)

        async def strictly(request: Request) -> Response:
            if stray := next((name for name in request.query_params if name not in known), None):
                takes = ", ".join(taken) or ("a JSON body" if self.body_field else "none")
                raise InvalidRequest(
                    f"This route has no query parameter '{stray[:80]}'. It takes {takes}."
                )
            if not self.body_field and not _is_empty(await request.body()):
                raise InvalidRequest("This route takes no fields. Send it with no body.")
            return await handle(request)

        # Outside /v1 a body has no bound, and a probe may add what it likes to the query.
        return strictly if self.path.startswith("/v1/") else handle


def _query_names(dependant: Dependant) -> Iterator[str]:
    for dependency in dependant.dependencies:
        yield from _query_names(dependency)
    yield from (parameter.alias for parameter in dependant.query_params)


def _is_empty(body: bytes) -> bool:
    return body.translate(None, b" \t\r\n").removeprefix(BOM_UTF8) in (b"", b"{}", b"null")
