"""Authenticates every call under /v1, admits it to its caller's share, and limits its body."""

from contextlib import ExitStack
from urllib.parse import unquote_to_bytes

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Receive, Scope, Send

from ...application.ledger import Ledger
from ...application.limits.shares import Holder, Lane, working_for
from ...domain.errors import InvalidRequest, LedgerError, Unauthenticated
from ...domain.principal import Caller
from .bodies import read_body, replaying
from .lanes import FOR_TOKENS, lane_of
from .problems import problem


def bearer_token(headers: Headers) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise Unauthenticated("Send a token, in the header `Authorization: Bearer TOKEN`.")
    return token.strip()


class AuthMiddleware:
    def __init__(self, app: ASGIApp, ledger: Ledger, without_token: Caller | None) -> None:
        self._app, self._ledger, self._without_token = app, ledger, without_token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "").removeprefix(scope.get("root_path", ""))
        if scope["type"] != "http" or not path.startswith("/v1/"):
            await self._app(scope, receive, send)
            return
        headers, lane = MutableHeaders(scope=scope), lane_of(scope["method"], path)
        with ExitStack() as share:
            try:
                # First, so that a stranger cannot make the server hold or parse a body.
                caller = scope.setdefault("state", {})["caller"] = await self._caller(headers, lane)
                if "\0" in path or b"\0" in unquote_to_bytes(scope["query_string"]):
                    raise InvalidRequest("The URL contains a NUL character. Remove it.")
                holder = Holder.of(caller, lane)
                share.enter_context(self._ledger.shares.admitted(holder))
                body = await read_body(headers, receive, self._ledger.limits)
            except LedgerError as error:
                await problem(error)(scope, receive, send)
                return
            # `curl -d` labels JSON as a form. No CSRF risk: browsers never add a bearer token.
            headers["content-type"] = "application/json"
            if body is not None:
                with working_for(holder):
                    await self._app(scope, replaying(body, receive), send)

    async def _caller(self, headers: Headers, lane: Lane) -> Caller:
        if self._without_token and "authorization" not in headers:
            return self._without_token
        authenticate, token = self._ledger.principals.authenticate, bearer_token(headers)
        if lane in ("freeze", "rollback"):  # These do not queue behind a flood of other tokens.
            with working_for(Holder.unknown(lane)):
                return await run_in_threadpool(authenticate, token)
        return await FOR_TOKENS.run(authenticate, token)
