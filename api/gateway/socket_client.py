"""A client's socket, as whole messages in and buffered bytes out."""

import select
import socket
import ssl
import time
from contextlib import suppress

from ...application.ports.gateway import ClientError, ClientGone, Message, SessionEnded
from . import protocol

_CHUNK = 2**16


class SocketClient:
    def __init__(self, connection: socket.socket, message_bytes: int, send_seconds: float) -> None:
        self._socket, self._message_bytes, self._send_seconds = (
            connection,
            message_bytes,
            send_seconds,
        )
        self._received, self._unsent = bytearray(), bytearray()
        self.cancel_key = b""
        self.has_cancelled = False
        """Set from another thread, since PostgreSQL ignores a cancel while its session is idle."""

    @property
    def is_encrypted(self) -> bool:
        return isinstance(self._socket, ssl.SSLSocket)

    def receive(self, seconds: float | None = None) -> Message:
        return protocol.message_from(*self.receive_typed(self._message_bytes, seconds))

    def receive_typed(self, most: int, seconds: float | None) -> tuple[int, bytes]:
        deadline = None if seconds is None else time.monotonic() + seconds
        if not self._received:
            self._fill(1, deadline)
            self.has_cancelled = False
        return self._received[0], self._body(1, most, deadline)

    def receive_untyped(self, most: int, seconds: float) -> bytes:
        """The first messages of a connection have no type."""
        return self._body(0, most, time.monotonic() + seconds)

    def send(self, messages: bytes | bytearray) -> None:
        self._unsent += messages
        if len(self._unsent) >= _CHUNK:
            self.flush()

    def send_error(self, error: ClientError) -> None:
        severity = "FATAL" if isinstance(error, SessionEnded) else "ERROR"
        self.send(protocol.report(severity, error.sqlstate, error.message, error.hint))

    def flush(self) -> None:
        """A client that stops reading is gone, since its transaction may hold locks."""
        unsent, self._unsent = self._unsent, bytearray()
        try:
            self._socket.settimeout(self._send_seconds)
            self._socket.sendall(unsent)
        except OSError:
            raise ClientGone from None

    def start_tls(self, context: ssl.SSLContext, seconds: float) -> None:
        if self._received:  # Anyone on the way could have put that there.
            raise protocol.malformed("it came in the clear after a request for TLS")
        self.send(b"S")
        self.flush()
        try:
            self._socket.settimeout(seconds)
            self._socket = context.wrap_socket(self._socket, server_side=True)
        except OSError:
            raise ClientGone from None

    def is_gone(self) -> bool:
        """Buffers what the client has sent meanwhile, since a disconnect comes after that."""
        poll = select.poll()
        poll.register(self._socket, select.POLLIN)
        try:
            while len(self._received) < self._message_bytes and poll.poll(0):
                self._fill(len(self._received) + 1, time.monotonic() + 0.01)
        except TimeoutError:
            pass
        except ClientGone:
            return True
        return self._received.endswith(protocol.framed(b"X", b""))

    def hang_up(self) -> None:
        """Called from another thread. It ends reading, so the session can still send an error."""
        with suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RD)

    def close(self) -> None:
        self._socket.close()

    def _body(self, start: int, most: int, deadline: float | None) -> bytes:
        self._fill(start + 4, deadline)
        length = int.from_bytes(self._received[start : start + 4])
        if length < 4:
            raise protocol.malformed("its length is too small")
        if length > most:
            raise SessionEnded("54000", f"A message can have at most {most:,} bytes.")
        self._fill(start + length, deadline)
        body = bytes(self._received[start + 4 : start + length])
        del self._received[: start + length]
        return body

    def _fill(self, size: int, deadline: float | None) -> None:
        while len(self._received) < size:
            left = None if deadline is None else deadline - time.monotonic()
            if left is not None and left <= 0:
                raise TimeoutError
            try:
                self._socket.settimeout(left)
                data = self._socket.recv(_CHUNK)
            except TimeoutError:
                raise
            except OSError:
                raise ClientGone from None
            if not data:
                raise ClientGone
            self._received += data
