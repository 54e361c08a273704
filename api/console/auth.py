"""Authentication, CSRF checks, shares, size limits and error pages for every console request."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import TypeVar
from urllib.parse import parse_qsl, unquote_to_bytes, urlencode, urlsplit

from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import ImmutableMultiDict
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from ...application.limits.shares import Holder, working_for
from ...domain.errors import Forbidden, InvalidRequest, LedgerError, TooLarge, Unauthenticated
from ...domain.plain_data import explain
from ..http.lanes import lane_of
from .page_context import SESSION_COOKIE, PageContext, PublicContext, is_same, local_address

log = logging.getLogger(__name__)

H = TypeVar("H", bound=Callable[..., Response])

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
FORM_BYTES, PUBLIC_FORM_BYTES = 4 * 2**20, 16 * 2**10


@dataclass
class Pages:
    """A handler takes a `PageContext`, or a `PublicContext`, and then the path's parameters."""

    routes: list[Route] = field(default_factory=list)

    def get(self, path: str, *, public: bool = False) -> Callable[[H], H]:
        return lambda handler: self._add("GET", path, handler, public)

    def post(self, path: str, *, public: bool = False) -> Callable[[H], H]:
        return lambda handler: self._add("POST", path, handler, public)

    def _add(self, method: str, path: str, handler: H, public: bool) -> H:
        async def endpoint(request: Request) -> ASGIApp:
            request.scope["route"] = route  # For the log and the metrics.
            limit = PUBLIC_FORM_BYTES if public else FORM_BYTES
            try:
                body = await _body(request, limit)
            except ClientDisconnect:
                return Response(status_code=400)

            async def answer(scope: Scope, receive: Receive, send: Send) -> None:
                with ExitStack() as share:  # Held until a download has been sent.
                    response = await run_in_threadpool(
                        _answer, request, body, handler, public, share
                    )
                    response.headers.update(HEADERS)
                    await response(scope, receive, send)

            return answer

        route = Route(path, endpoint, methods=[method], include_in_schema=False)
        self.routes.append(route)
        return handler


async def _body(request: Request, limit: int) -> bytes | None:
    """None if the body is over the limit."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            return None
    return bytes(body)


def _answer(
    request: Request,
    body: bytes | None,
    handler: Callable[..., Response],
    public: bool,
    share: ExitStack,
) -> Response:
    fields = parse_qsl((body or b"").decode(errors="replace"), keep_blank_values=True)
    who = PublicContext(request, request.app.state.ledger, ImmutableMultiDict(fields))
    try:
        if body is None:
            raise TooLarge("The form is too large. Decide fewer things at a time.")
        sent = request.scope["raw_path"] + request.scope["query_string"] + body
        if b"\0" in unquote_to_bytes(sent):
            raise InvalidRequest("The address or the form contains a NUL character. Remove it.")
        if request.method == "POST" and not _is_from_this_site(request):
            raise Forbidden("This form was sent from another site, so nothing was done.")
        if public:
            return handler(who, **request.path_params)
        lane = lane_of(request.method, request.scope["path"])
        with working_for(Holder.unknown(lane)):
            ctx = _signed_in(who)
        holder = Holder.of(ctx.caller, lane)
        share.enter_context(ctx.ledger.shares.admitted(holder))
        who = ctx
        with working_for(holder):
            return handler(ctx, **request.path_params)
    except ValidationError as error:
        return _refused(who, InvalidRequest(f"{explain(error)}."))
    except LedgerError as error:
        return _refused(who, error)
    except Exception:
        log.exception("A page of the console failed.")
        return _refused(who, LedgerError("The ledger met an internal error. Its log has more."))


def _is_from_this_site(request: Request) -> bool:
    """A client that sends neither header is no browser, and so has nobody's cookie."""
    if site := request.headers.get("sec-fetch-site"):
        return site in ("same-origin", "none")
    origin = request.headers.get("origin")
    with suppress(ValueError):
        return origin is None or urlsplit(origin).netloc == request.headers.get("host")
    return False


def _came_from(request: Request) -> str:
    """The page that a form was on."""
    with suppress(ValueError):
        page = urlsplit(request.headers.get("referer", ""))
        return local_address(page.path + (f"?{page.query}" if page.query else ""))
    return "/"


def _signed_in(who: PublicContext) -> PageContext:
    secret = who.request.cookies.get(SESSION_COOKIE, "")
    caller = who.request.state.caller = who.ledger.sessions.caller(secret)
    ctx = PageContext(who.request, who.ledger, who.form, caller, secret)
    if who.request.method == "POST" and not is_same(who.field("csrf"), ctx.csrf):
        raise Forbidden("This form is from another session. Reload the page, and try again.")
    return ctx


def _refused(who: PublicContext, error: LedgerError) -> Response:
    if who.by_script:
        return JSONResponse({"code": error.code, "detail": error.detail}, error.http_status)
    if isinstance(error, Unauthenticated):
        wanted = who.url() if who.request.method == "GET" else _came_from(who.request)
        return who.redirect(
            "/sign-in" + ("" if wanted == "/" else f"?{urlencode({'next': wanted})}")
        )
    if isinstance(who, PageContext):
        with suppress(LedgerError):  # The page's layout needs the store, which may be down.
            return who.page("refused.html", error.http_status, error=error)
    return who.render("refused_outside.html", error.http_status, error=error)
