"""Reads a client's messages, in version 3 of PostgreSQL's protocol, and writes the gateway's."""

import struct
from collections.abc import Callable

from ...application.ports.gateway import (
    Bind,
    ClientGone,
    Close,
    CopyData,
    Describe,
    Execute,
    Message,
    Parse,
    Query,
    SessionEnded,
    Signal,
)

VERSION_3, CANCEL, WANTS_TLS, WANTS_GSS = 3, 80877102, 80877103, 80877104
_SIGNALS: dict[int, Signal] = {ord("S"): "sync", ord("H"): "flush", ord("c"): "copy done"}


def malformed(what: str) -> SessionEnded:
    return SessionEnded("08P01", f"The message is malformed: {what}. Nothing was committed.")


class Fields:
    """A message's body. Every fault in it is `malformed`."""

    def __init__(self, body: bytes) -> None:
        self._body, self._at = body, 0

    def take(self, count: int) -> bytes:
        if not 0 <= count <= len(self._body) - self._at:
            raise malformed("it ends too early")
        self._at += count
        return self._body[self._at - count : self._at]

    def number(self, size: int, *, signed: bool = False) -> int:
        return int.from_bytes(self.take(size), signed=signed)

    def numbers(self, code: str) -> tuple[int, ...]:
        shape = f"!{self.number(2)}{code}"
        return struct.unpack(shape, self.take(struct.calcsize(shape)))

    def name(self) -> bytes:
        return self.take(self._body.find(b"\0", self._at) + 1 - self._at or -1)[:-1]

    def text(self) -> str:
        try:
            return self.name().decode()
        except UnicodeDecodeError:
            raise malformed("its text is not UTF-8") from None

    def value(self) -> bytes | None:
        size = self.number(4, signed=True)
        return None if size == -1 else self.take(size)

    def is_portal(self) -> bool:
        if (kind := self.take(1)) not in (b"P", b"S"):
            raise malformed("it names neither a statement nor a portal")
        return kind == b"P"

    def end(self) -> None:
        if self._at != len(self._body):
            raise malformed("it goes on past its end")


def _bind(it: Fields) -> Bind:
    portal, statement, formats = it.name(), it.name(), it.numbers("H")
    values = [it.value() for _ in range(it.number(2))]
    return Bind(portal, statement, formats, values, it.numbers("H"))


_READERS: dict[int, Callable[[Fields], Message]] = {
    ord("Q"): lambda it: Query(it.text()),
    ord("P"): lambda it: Parse(it.name(), it.text(), it.numbers("I")),
    ord("B"): _bind,
    ord("D"): lambda it: Describe(it.is_portal(), it.name()),
    ord("C"): lambda it: Close(it.is_portal(), it.name()),
    ord("E"): lambda it: Execute(it.name(), max(it.number(4, signed=True), 0)),
}


def message_from(kind: int, body: bytes) -> Message:
    if kind == ord("d"):
        return CopyData(body)
    if kind == ord("X"):
        raise ClientGone
    if kind in b"fF":
        return "copy failed" if kind == ord("f") else "function call"
    fields = Fields(body)
    if kind not in _SIGNALS and kind not in _READERS:
        raise malformed(f"there is no message of type {kind}")
    message = _SIGNALS.get(kind) or _READERS[kind](fields)
    fields.end()
    return message


def startup_parameters(fields: Fields) -> dict[str, str]:
    parameters = {}
    while name := fields.text():
        parameters[name] = fields.text()
    fields.end()
    return parameters


def framed(kind: bytes, body: bytes) -> bytes:
    return kind + (len(body) + 4).to_bytes(4) + body


def strings(*texts: str) -> bytes:
    return b"".join(it.replace("\0", "").encode(errors="replace") + b"\0" for it in texts)


def report(severity: str, sqlstate: str, message: str, hint: str = "") -> bytes:
    """An error or a notice."""
    fields = [f"S{severity}", f"V{severity}", f"C{sqlstate}", f"M{message}"]
    fields += [f"H{hint}"] if hint else []
    return framed(b"N" if severity == "NOTICE" else b"E", strings(*fields, ""))
