"""Reads a request's body within its bounds, before anything parses it."""

import json
from itertools import accumulate

from starlette.datastructures import Headers
from starlette.types import Message, Receive

from ...application.settings import Limits
from ...domain.errors import TooLarge
from ...domain.plain_data import MAX_NESTING

_ADVICE = "Split the work into smaller calls."
_NOT_BRACKETS = bytes(range(256)).translate(None, b"[]{}")


async def read_body(headers: Headers, receive: Receive, limits: Limits) -> bytes | None:
    """None if the caller hung up."""
    declared = headers.get("content-length", "")
    _require_size(int(declared[:18]) if declared.isdecimal() else 0, limits)
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        _require_size(len(body), limits)
        if not message.get("more_body"):
            if _has_more_values(whole := bytes(body), limits.body_values):
                raise TooLarge(f"The body holds over {limits.body_values:,} values. {_ADVICE}")
            if _would_exhaust_the_stack(whole):
                raise TooLarge(f"The body is nested more than {MAX_NESTING} levels deep.")
            return whole
    return None


def replaying(body: bytes, receive: Receive) -> Receive:
    """A `receive` that gives the application the body that was already read."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


def _require_size(size: int, limits: Limits) -> None:
    if size > limits.body_bytes:
        raise TooLarge(f"The body is over {limits.body_bytes:,} bytes. {_ADVICE}")


def _has_more_values(text: bytes, most: int) -> bool:
    """Counted without parsing, since `[{},{},…]` parses to over twenty times its size."""
    if _openings(text) <= most:
        return False
    # A value has at most two strings, its name and itself, and so at most four quotes.
    unescaped = _without_escapes(text)
    return unescaped.count(b'"') > 4 * most or _openings(_outside_strings(unescaped)) > most


def _would_exhaust_the_stack(text: bytes) -> bool:
    """The parser recurses, and any finalizer that runs at the recursion limit fails."""
    most = 2 * MAX_NESTING  # The exact limit is checked once it is parsed.
    if text.count(b"[") + text.count(b"{") <= most:
        return False
    brackets = _outside_strings(_without_escapes(text)).translate(None, _NOT_BRACKETS)
    return any(depth > most for depth in accumulate(1 if it in b"[{" else -1 for it in brackets))


def _without_escapes(text: bytes) -> bytes:
    if not (encoding := json.detect_encoding(text)).startswith("utf-8"):
        text = text.decode(encoding, "replace").encode()
    return text.replace(b"\\\\", b"").replace(b'\\"', b"")


def _outside_strings(unescaped: bytes) -> bytes:
    return b"".join(unescaped.split(b'"')[::2])


def _openings(text: bytes) -> int:
    """An upper bound on the values: each follows a comma or an opening bracket."""
    return text.count(b",") + text.count(b"[") + text.count(b"{")
