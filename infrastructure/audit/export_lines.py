"""The lines of an export in JSON Lines: a header, events, and journal entries."""

import json
from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Any

from ...domain.audit.record import Record, compact_json

FORMAT = "safety-ledger-export/1"

_HEAD = ("position", "stream", "version", "type", "run_id", "action_id")


def line(fields: dict[str, Any]) -> bytes:
    return compact_json(fields).encode() + b"\n"


def event_line(record: Record) -> bytes:
    """The state is JSON if writing that again yields the stored bytes, and otherwise base64."""
    fields: dict[str, Any] = dict(zip(_HEAD, record, strict=False))
    with suppress(ValueError):
        event = json.loads(record.state)
        if compact_json(event).encode() == record.state:
            return line({**fields, "event": event, "hash": record.hash.hex()})
    return line({**fields, "stored": b64encode(record.state).decode(), "hash": record.hash.hex()})


def record_in(fields: dict[str, Any]) -> Record:
    """Raises `ValueError`, `KeyError` or `TypeError`."""
    if len(fields) != len(_HEAD) + 2 or type(fields["position"]) is not int:
        raise ValueError("It has fields that its hash does not cover.")
    if "event" in fields:
        state = compact_json(fields["event"]).encode(errors="surrogatepass")
    else:
        state = b64decode(fields["stored"], validate=True)
    return Record._make([*(fields[name] for name in _HEAD), state, bytes.fromhex(fields["hash"])])


def entry_line(ref: str, salt: bytes, body: bytes) -> bytes:
    try:
        return line({"entry": ref, "salt": salt.hex(), "text": body.decode()})
    except UnicodeDecodeError:
        return line({"entry": ref, "salt": salt.hex(), "base64": b64encode(body).decode()})


def entry_in(fields: dict[str, Any]) -> tuple[str, bytes, bytes]:
    """Raises `ValueError`, `KeyError` or `TypeError`."""
    if len(fields) != 3:
        raise ValueError("It has fields that its hash does not cover.")
    text = "text" in fields
    body = str.encode(fields["text"]) if text else b64decode(fields["base64"], validate=True)
    return str(fields["entry"]), bytes.fromhex(fields["salt"]), body


def replacement_line(ref: str, replacements: list[str]) -> bytes:
    return line({"replaced": ref, "by": replacements})


def replacement_in(fields: dict[str, Any]) -> tuple[str, list[str]]:
    """Raises `ValueError`, `KeyError` or `TypeError`."""
    if len(fields) != 2:
        raise ValueError("It has fields that no event covers.")
    return str(fields["replaced"]), list(map(str, fields["by"]))
