"""The messages that are sent to the server, and the few of its own that are read or rewritten."""

import struct
from collections.abc import Sequence

from .....application.ports.gateway import Bind

OWN = b"safety_ledger"
"""The name of the ledger's statement and portal, which leaves a client's unnamed ones alone."""


def framed(kind: bytes, body: bytes = b"") -> bytes:
    return kind + (len(body) + 4).to_bytes(4) + body


SYNC, FLUSH, COPY_DONE = framed(b"S"), framed(b"H"), framed(b"c")
COPY_FAILED = framed(b"f", b"the client gave up\0")
PARSED, BOUND, NO_DATA, EMPTY = framed(b"1"), framed(b"2"), framed(b"n"), framed(b"I")


def parse(name: bytes, text: str, types: Sequence[int] = ()) -> bytes:
    return framed(b"P", b"%s\0%s\0%s" % (name, text.encode(), _listed("I", types)))


def bind(it: Bind) -> bytes:
    values = (
        b"\xff" * 4 if value is None else len(value).to_bytes(4) + value for value in it.values
    )
    parts = (
        it.portal,
        b"\0",
        it.statement,
        b"\0",
        _listed("H", it.formats),
        len(it.values).to_bytes(2),
        *values,
        _listed("H", it.result_formats),
    )
    return framed(b"B", b"".join(parts))


def describe(is_portal: bool, name: bytes) -> bytes:
    return framed(b"D", (b"P" if is_portal else b"S") + name + b"\0")


def close(is_portal: bool, name: bytes) -> bytes:
    return framed(b"C", (b"P" if is_portal else b"S") + name + b"\0")


def execute(portal: bytes, most_rows: int = 0) -> bytes:
    return framed(b"E", portal + b"\0" + most_rows.to_bytes(4))


def completed(tag: str) -> bytes:
    return framed(b"C", tag.encode() + b"\0")


def parameter_status(name: str, value: str) -> bytes:
    return framed(b"S", f"{name}\0{value}\0".encode())


def fields_of(error: bytes) -> dict[bytes, bytes]:
    """Of a whole ErrorResponse, by their codes."""
    return {field[:1]: field[1:] for field in error[5:].split(b"\0") if field}


def error_of(fields: dict[bytes, bytes]) -> bytes:
    return framed(b"E", b"".join(code + value + b"\0" for code, value in fields.items()) + b"\0")


def _listed(code: str, numbers: Sequence[int]) -> bytes:
    return struct.pack(f"!H{len(numbers)}{code}", len(numbers), *numbers)
