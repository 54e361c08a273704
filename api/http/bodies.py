"""Reads a request's body within its bounds, before anything parses it."""

import json

from starlette.datastructures import Headers
from starlette.types import Message, Receive

from ...application.settings import Limits
from ...domain.errors import TooLarge

_ADVICE = "Split the work into smaller calls."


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
    if not (encoding := json.detect_encoding(text)).startswith("utf-8"):
        text = text.decode(encoding, "replace").encode()
    # A value has at most two strings, its name and itself, and so at most four quotes.
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    if unescaped.count(b'"') > 4 * most:
        return True
    return _openings(b"".join(unescaped.split(b'"')[::2])) > most


def _openings(text: bytes) -> int:
    """An upper bound on the values: each follows a comma or an opening bracket."""
    return text.count(b",") + text.count(b"[") + text.count(b"{")
