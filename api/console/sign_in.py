"""Signing in, by a token, a one-time link or the identity provider, and out."""

import logging
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from urllib.parse import quote, unquote

from starlette.responses import Response

from ...application.limits.shares import Holder
from ...application.ports.identity_provider import ProviderUnavailable
from ...application.review.sessions import LASTS
from ...application.review.single_sign_on import SingleSignOn, derived
from ...domain.errors import LedgerError, NotFound, Unauthenticated
from .auth import Pages
from .page_context import SESSION_COOKIE, PageContext, PublicContext, is_same, local_address

log = logging.getLogger(__name__)
pages = Pages()

START, CALLBACK = "/sign-in/oidc", "/sign-in/oidc/callback"
AT_THE_PROVIDER = timedelta(minutes=15)
LONGEST_ADDRESS = 1_500
"""Of the page to return to, which must fit in a cookie."""


@pages.get("/sign-in", public=True)
def form(ctx: PublicContext) -> Response:
    return _form(ctx, local_address(ctx.query("next")))


@pages.post("/sign-in", public=True)
def by_token(ctx: PublicContext) -> Response:
    token, wanted = ctx.field("token").strip(), local_address(ctx.field("next"))
    return _sign_in(ctx, ctx.ledger.sessions.begin, token, wanted)


@pages.get(START, public=True)
def to_the_provider(ctx: PublicContext) -> Response:
    secret, wanted = secrets.token_urlsafe(32), local_address(ctx.query("next"))
    try:
        with _single_sign_on(ctx) as sign_on:
            response = ctx.redirect(sign_on.address_for(secret, _site(ctx) + CALLBACK))
    except LedgerError as error:
        return _form(ctx, wanted, error)
    back = quote(wanted, safe="")
    value = f"{secret}.{back if len(back) <= LONGEST_ADDRESS else ''}"
    _set_cookie(ctx, response, _cookie_for(derived(secret, "state")), value, AT_THE_PROVIDER, START)
    return response


@pages.get(CALLBACK, public=True)
def from_the_provider(ctx: PublicContext) -> Response:
    state = ctx.query("state") or ""
    secret, _, back = ctx.request.cookies.get(_cookie_for(state), "").partition(".")
    wanted = local_address(unquote(back))
    if not secret or not is_same(state, derived(secret, "state")):
        lost = "That sign-in has expired, or was begun in another browser. Start again."
        return _form(ctx, "/", Unauthenticated(lost))
    try:
        if (code := ctx.query("code")) is None:
            said = ctx.query("error_description") or ctx.query("error") or "no reason given"
            raise Unauthenticated(f"The identity provider did not sign you in: {said[:200]}")
        with _single_sign_on(ctx) as sign_on:
            session = sign_on.finish(secret, _site(ctx) + CALLBACK, code)
        response = _entering(ctx, wanted)
        _set_cookie(ctx, response, SESSION_COOKIE, session, sign_on.session_lasts)
    except LedgerError as error:
        response = _form(ctx, wanted, error)
    response.delete_cookie(_cookie_for(state), START)
    return response


@pages.get("/sign-in/{code}", public=True)
def by_link(ctx: PublicContext, code: str) -> Response:
    return _sign_in(ctx, ctx.ledger.sessions.begin_by_link, code, "/")


@pages.post("/sign-out")
def sign_out(ctx: PageContext) -> Response:
    ctx.ledger.sessions.end(ctx.secret)
    response = ctx.redirect("/sign-in")
    response.delete_cookie(SESSION_COOKIE)
    return response


def _form(ctx: PublicContext, wanted: str, error: LedgerError | None = None) -> Response:
    if error and ctx.by_script:
        raise error
    return ctx.render(
        "sign_in.html",
        error.http_status if error else 200,
        next=wanted,
        error=error and error.detail,
        sign_on=ctx.ledger.single_sign_on,
        # Its cookie must be set on the host that the provider sends the browser back to.
        start=f"{ctx.ledger.console_url or ''}{START}?next={quote(wanted, safe='')}",
    )


def _sign_in(ctx: PublicContext, begin: Callable[[str], str], proof: str, wanted: str) -> Response:
    try:
        secret = begin(proof)
    except Unauthenticated as error:
        return _form(ctx, wanted, error)
    response = _entering(ctx, wanted)
    ctx.set_cookie(response, SESSION_COOKIE, secret, int(LASTS["session"].total_seconds()))
    return response


def _entering(ctx: PublicContext, wanted: str) -> Response:
    if earlier := ctx.request.cookies.get(SESSION_COOKIE):
        ctx.ledger.sessions.end(earlier)
    return ctx.redirect(wanted)


@contextmanager
def _single_sign_on(ctx: PublicContext) -> Iterator[SingleSignOn]:
    """Strangers have one share among them, so a provider that hangs cannot use up the threads."""
    if ctx.ledger.single_sign_on is None:
        raise NotFound("This ledger has no [console.oidc] in its settings. Sign in with a token.")
    try:
        with ctx.ledger.shares.admitted(Holder.unknown("work")):
            yield ctx.ledger.single_sign_on
    except ProviderUnavailable as error:
        log.warning("%s", error.detail)
        raise


def _site(ctx: PublicContext) -> str:
    return ctx.ledger.console_url or str(ctx.request.base_url).rstrip("/")


def _cookie_for(state: str) -> str:
    """One for each attempt, so that several tabs can sign in at once."""
    return f"sl_sign_in_{state[:12]}"


def _set_cookie(
    ctx: PublicContext, response: Response, name: str, value: str, lasts: timedelta, path: str = "/"
) -> None:
    """For the provider's redirects, which have no Origin header to show that TLS is in use."""
    secure, seconds = _site(ctx).startswith("https:"), int(lasts.total_seconds())
    response.set_cookie(
        name, value, seconds, path=path, secure=secure, httponly=True, samesite="lax"
    )
