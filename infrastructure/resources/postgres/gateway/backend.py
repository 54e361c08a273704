"""Sends queued messages to the server, and passes its answers on to the client.

Each exchange ends with a Sync. Inside a transaction block that commits nothing, and it makes the
server report its state and its changed settings before anything more is sent.
"""

import json
import math
import struct
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import psycopg

from .....application.ports.gateway import REFUSED, Bind, Client, CopyData, SessionEnded
from ..session.connection import Connection
from . import messages
from .channel import Channel
from .messages import OWN

_HEAD = struct.Struct("!BI").unpack_from
_ROW, _COPIED = ord("D"), ord("d")
_MOST_QUEUED_BYTES = 2**20
_GRACE_SECONDS = 10
_MUST_STAY = {"client_encoding": "UTF8", "standard_conforming_strings": "on"}
"""The gateway reads statements by these."""

EVERYTHING = b"123CDINTnst"


@dataclass(slots=True)
class Request:
    message: bytes
    """Empty if the gateway answers it itself."""
    ends: bytes
    """The kinds of message that end its answer, or else the gateway's whole answer."""
    hides: bytes = b""
    """The kinds that the client is not sent."""
    on_message: Callable[[bytes], None] | None = None
    """Gets each of those, or of any kind but a row."""
    if_skipped: Callable[[], None] | None = None
    """Called if it fails, or one before it does."""


class StatementError(Exception):
    """The server's ErrorResponse. The client has not been sent it yet."""

    def __init__(self, fields: dict[bytes, bytes]) -> None:
        self.fields = fields


class Backend:
    def __init__(self, db: Connection, client: Client, statement_seconds: float) -> None:
        self._db, self._client, self._channel = db, client, Channel(db)
        self._seconds, self._deadline = statement_seconds, 0.0
        self._queue, self._queued_bytes = deque[Request](), 0
        self._held = b""
        self.status = b"I"
        self.latest = math.inf
        """No statement, and no wait for a COPY's rows, goes on past this time."""
        self.changed_settings: set[str] = set()
        """Those of which the client has been told a new value in this transaction."""
        self.ever_changed: set[str] = set()
        self._told: dict[str, str] = {}
        self._reported: dict[str, str] = {}

    @property
    def is_full(self) -> bool:
        return self._queued_bytes > _MOST_QUEUED_BYTES

    def queue(self, request: Request) -> None:
        self._queue.append(request)
        self._queued_bytes += len(request.message) + 100

    def queue_own(self, sql: str, on_answer: Callable[[Any], None] | None = None) -> None:
        """A statement that the client does not see. Any answer is one cell of JSON."""

        def read(message: bytes) -> None:
            if on_answer and message[0] == _ROW:
                on_answer(json.loads(message[11:]))

        self.queue(Request(_own(sql), b"C", EVERYTHING, read))
        self.queue(Request(_CLOSE_OWN, b"3", EVERYTHING))

    def tell(self, answer: bytes) -> None:
        """Send the client a message now. The last CommandComplete waits, as a commit may fail."""
        if self._held:
            self._client.send(self._held)
            self._held = b""
        if answer[:1] == b"C":
            self._held = answer
        else:
            self._client.send(answer)

    def tell_setting(self, name: str, value: str) -> None:
        self._told[name] = value
        self.tell(messages.parameter_status(name, value))

    def take_back_completion(self) -> None:
        self._held = b""

    def exchange(self, *, copy_in_seconds: float | None = None) -> None:
        """Raises `StatementError`, or `TimeoutError` for a statement that had to be cancelled."""
        queue, self._queue, self._queued_bytes = self._queue, deque(), 0
        try:
            self._answer_own(queue)
            if queue:
                self._exchange(queue, copy_in_seconds)
        except ConnectionError:
            raise SessionEnded("08006", "The connection to the database was lost.") from None
        finally:
            for request in reversed(queue):
                if request.if_skipped:
                    request.if_skipped()

    def _exchange(self, queue: deque[Request], copy_in_seconds: float | None) -> None:
        # The server passes over a Sync while it takes rows in, so that one has to come later.
        is_synced, is_late = copy_in_seconds is None, False
        self._deadline = min(time.monotonic() + self._seconds, self.latest)
        ending = messages.SYNC if is_synced else messages.FLUSH
        self._write(b"".join([*(it.message for it in queue), ending]))
        error: dict[bytes, bytes] | None = None
        while True:
            try:
                message = self._next_message(queue[0] if queue and error is None else None)
            except TimeoutError:
                self._cancel(is_again=is_late)
                is_late = True
                continue
            kind = message[:1]
            if kind == b"Z":
                self.status = message[5:]
                self._pass_on_settings()
                break
            if kind == b"E":
                error = self._error_in(message)
            elif kind == b"S":
                self._note_setting(message)
            elif kind == b"N" and not (queue and kind in queue[0].hides):
                self._client.send(message)
                self._client.flush()
            elif queue:
                self._take(message, queue)
            if not is_synced and (kind in b"EG" or not queue):
                end = self._copy_in(copy_in_seconds) if kind == b"G" else b""
                self._write(end + messages.SYNC)
                is_synced = True
        if is_late and error:
            raise TimeoutError
        if error:
            raise StatementError(error)

    def _take(self, message: bytes, queue: deque[Request]) -> None:
        request, kind = queue[0], message[:1]
        if request.on_message:
            request.on_message(message)
        if kind not in request.hides:
            self.tell(message)
        if kind in request.ends:
            queue.popleft()
            self._answer_own(queue)

    def _answer_own(self, queue: deque[Request]) -> None:
        while queue and not queue[0].message:
            self.tell(queue.popleft().ends)

    def _next_message(self, request: Request | None) -> bytes:
        """Rows on the way to it go straight to the client, in pieces of whatever has arrived."""
        received, relays = self._channel.received, request is not None and b"D" not in request.hides
        while True:
            at, size = 0, len(received)
            while at + 5 <= size:
                kind, length = _HEAD(received, at)
                if not (relays and (kind == _ROW or kind == _COPIED)):  # noqa: SIM109
                    break
                at += length + 1
            if at:
                self._relay(at)
            elif size >= 5 and size > length:
                message = bytes(received[: length + 1])
                del received[: length + 1]
                return message
            else:
                self._channel.read(self._deadline)

    def _relay(self, count: int) -> None:
        """The last row may not have arrived whole, and may be far too large to wait for."""
        received = self._channel.received
        self.tell(b"")
        while True:
            self._client.send(part := received[:count])
            del received[:count]
            if not (count := count - len(part)):
                return
            try:
                self._channel.read(self._deadline + _GRACE_SECONDS)
            except TimeoutError:
                raise ConnectionResetError from None

    def _copy_in(self, idle_seconds: float | None) -> bytes:
        """Returns the message that ends it."""
        self._client.flush()
        rows = bytearray()
        while (left := self._deadline - time.monotonic()) > 0:
            try:
                message = self._client.receive(min(idle_seconds or left, left))
            except TimeoutError:
                break
            if isinstance(message, CopyData):
                rows += messages.framed(b"d", message.data)
                if len(rows) >= _MOST_QUEUED_BYTES // 16:
                    self._write(bytes(rows))
                    rows.clear()
            elif message in ("copy done", "copy failed"):
                ending = messages.COPY_DONE if message == "copy done" else messages.COPY_FAILED
                return bytes(rows) + ending
            elif message not in ("sync", "flush"):
                raise SessionEnded("08P01", "Only rows can be sent during a COPY.")
        raise SessionEnded("57014", "The COPY took too long, so nothing was committed.")

    def _write(self, data: bytes) -> None:
        try:
            self._channel.write(data, self._deadline + _GRACE_SECONDS)
        except TimeoutError:
            raise ConnectionResetError from None

    def _cancel(self, *, is_again: bool) -> None:
        if is_again:
            raise SessionEnded("57014", "The statement ran too long, and could not be cancelled.")
        with suppress(psycopg.Error):
            self._db.cancel_safe(timeout=_GRACE_SECONDS)
        self._deadline = time.monotonic() + _GRACE_SECONDS

    def _error_in(self, message: bytes) -> dict[bytes, bytes]:
        fields = messages.fields_of(message)
        if fields.get(b"V") in (b"FATAL", b"PANIC"):
            raise SessionEnded(fields[b"C"].decode(), fields[b"M"].decode(errors="replace"))
        return fields

    def _note_setting(self, message: bytes) -> None:
        name, value, _ = message[5:].decode(errors="replace").split("\0")
        if _MUST_STAY.get(name, value) != value:
            raise SessionEnded(
                REFUSED,
                f"Nothing was committed. Through the gateway, {name} stays {_MUST_STAY[name]}.",
            )
        self._reported[name] = value

    def _pass_on_settings(self) -> None:
        """Only net changes. Version 13 reports each SET, and capture makes several for each row."""
        while self._reported:
            name, value = self._reported.popitem()
            if value != self._told.get(name, self._db.info.parameter_status(name)):
                self._told[name] = value
                self.changed_settings.add(name)
                self.ever_changed.add(name)
                self._client.send(messages.parameter_status(name, value))


_CLOSE_OWN = messages.close(False, OWN)


@lru_cache(maxsize=64)
def _own(sql: str) -> bytes:
    """A failure leaves the statement and its portal behind, so they are closed first too."""
    closing = messages.close(True, OWN) + _CLOSE_OWN
    bound = messages.parse(OWN, sql) + messages.bind(Bind(OWN, OWN, (), (), ()))
    return closing + bound + messages.execute(OWN)
