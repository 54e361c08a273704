"""Searches a mailbox, within a caller's scope."""

import re
from contextlib import suppress
from email import message_from_bytes
from typing import Any

from ....application.ports.resource import InScope
from ....application.settings import Limits
from ..sql.results import bounded_result
from .messages import COLUMNS, Message
from .move_history import MoveHistory
from .operations import Read
from .selection import choose
from .server import Server

MOST_ROWS = 1_000
BODY_BYTES = 2**18


def read(
    server: Server, history: MoveHistory, query: Read, in_scope: InScope, limits: Limits
) -> dict[str, Any]:
    most = min(query.max_results, limits.query_rows, MOST_ROWS)
    chosen = choose(server, history, query, most, query.offset, in_scope)

    def body(message: Message) -> list[str]:
        return [_text(server, message)[query.body_offset :]] if query.body else []

    rows = ([str(it.place), *it[:-1], *body(it)] for it in chosen.messages)
    result = bounded_result(["key", *COLUMNS[:-1], *["body"] * query.body], rows, most, limits)
    more = not query.latest and query.offset + len(result["rows"]) < chosen.matched
    return result | {"truncated": more, "matched": chosen.matched, "notes": chosen.notes}


def _text(server: Server, message: Message) -> str:
    """Its plain text or, failing that, its HTML."""
    parts = list(message_from_bytes(server.source(message, BODY_BYTES)).walk())
    for wanted in ("text/plain", "text/html"):
        for part in parts:
            data = part.get_payload(decode=True)
            is_body = part.get_content_disposition() != "attachment"
            if part.get_content_type() == wanted and is_body and isinstance(data, bytes):
                text = data.decode(errors="replace")
                with suppress(LookupError, ValueError):
                    text = data.decode(part.get_content_charset("utf-8"))
                return re.sub("[\0\ud800-\udfff]", "\ufffd", text)
    return ""
