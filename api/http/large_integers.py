"""Sends integers that a double cannot hold as strings, to each caller that has not asked otherwise.

It works on the bytes that go out, so it covers every route, error and stream.
"""

import re

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...domain.errors import InvalidRequest
from ...domain.plain_data import quote_large_integers
from ..client.connection import LARGE_INTEGERS
from . import problems
from .resources import describe_resource

_FIRST_CLIENT = "python-httpx2/"
"""The User-Agent of release 0.1.0's Python client, which sends no header of its own."""
_SIXTEEN_DIGITS = re.compile(rb"[0-9]{16}")
_EVENT_DATA = re.compile(rb"^data: .*", re.MULTILINE)


class LargeIntegersMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "").removeprefix(scope.get("root_path", ""))
        form = _form_for(Headers(scope=scope)) if path.startswith("/v1/") else "numbers"
        if form == "numbers":
            await self._app(scope, receive, send)
        elif form == "strings":
            await self._app(scope, receive, _quoting(scope, send))
        else:
            refusal = InvalidRequest(f"The header {LARGE_INTEGERS} takes `numbers` or `strings`.")
            await problems.problem(refusal)(scope, receive, send)


def _form_for(headers: Headers) -> str:
    is_first_client = headers.get("user-agent", "").startswith(_FIRST_CLIENT)
    return headers.get(LARGE_INTEGERS, "numbers" if is_first_client else "strings").lower()


def _quoting(scope: Scope, send: Send) -> Send:
    """A JSON answer comes as one message, and a stream's message holds whole events."""
    start: Message = {}
    kind = ""

    async def send_quoted(message: Message) -> None:
        nonlocal start, kind
        if message["type"] == "http.response.start":
            kind = Headers(scope=message).get("content-type", "").partition(";")[0]
            # A description holds no values, and the bounds in its JSON Schemas must stay numbers.
            is_json = kind in ("application/json", problems.MEDIA_TYPE)
            if is_json and scope.get("endpoint") is not describe_resource:
                start = message  # Held back until the length is known.
                return
        elif start:
            if _SIXTEEN_DIGITS.search(message["body"]):
                message["body"] = await run_in_threadpool(_quoted, message["body"])
                MutableHeaders(scope=start)["content-length"] = str(len(message["body"]))
            await send(start)
        elif kind == "text/event-stream":
            message["body"] = _EVENT_DATA.sub(lambda line: _quoted(line[0]), message["body"])
        await send(message)

    return send_quoted


def _quoted(json: bytes) -> bytes:
    return quote_large_integers(json.decode()).encode()
