"""Signing in, by a token or a one-time link, and out."""

from collections.abc import Callable

from starlette.responses import Response

from ...application.review.sessions import LASTS
from ...domain.errors import Unauthenticated
from .auth import Pages
from .page_context import SESSION_COOKIE, PageContext, PublicContext, local_address

pages = Pages()


@pages.get("/sign-in", public=True)
def form(ctx: PublicContext) -> Response:
    return ctx.render("sign_in.html", next=local_address(ctx.query("next")), error=None)


@pages.post("/sign-in", public=True)
def by_token(ctx: PublicContext) -> Response:
    token, wanted = ctx.field("token").strip(), local_address(ctx.field("next"))
    return _sign_in(ctx, ctx.ledger.sessions.begin, token, wanted)


@pages.get("/sign-in/{code}", public=True)
def by_link(ctx: PublicContext, code: str) -> Response:
    return _sign_in(ctx, ctx.ledger.sessions.begin_by_link, code, "/")


@pages.post("/sign-out")
def sign_out(ctx: PageContext) -> Response:
    ctx.ledger.sessions.end(ctx.secret)
    response = ctx.redirect("/sign-in")
    response.delete_cookie(SESSION_COOKIE)
    return response


def _sign_in(ctx: PublicContext, begin: Callable[[str], str], proof: str, wanted: str) -> Response:
    try:
        secret = begin(proof)
    except Unauthenticated as error:
        return ctx.render("sign_in.html", 401, next=wanted, error=error.detail)
    if earlier := ctx.request.cookies.get(SESSION_COOKIE):
        ctx.ledger.sessions.end(earlier)
    response = ctx.redirect(wanted)
    ctx.set_cookie(response, SESSION_COOKIE, secret, int(LASTS["session"].total_seconds()))
    return response
