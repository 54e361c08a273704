"""The bytes of a connection that libpq has opened, read and written between libpq's own calls.

libpq thus does the signing in and the TLS, with every option that the resource's URL has. Where
there is TLS, `PQsslStruct` gives its OpenSSL session.
"""

import ctypes
import os
import select
import sys
import time
from functools import cache

import psycopg

from ..session.connection import Connection

_CHUNK = 2**18
_SSL_WANTS_MORE = (2, 3)


class Channel:
    """Raises `ConnectionError` once the server has gone."""

    def __init__(self, db: Connection) -> None:
        self._fd, self._poll = db.fileno(), select.poll()
        self._poll.register(self._fd, select.POLLIN)
        self._tls = _Tls(db) if db.pgconn.ssl_in_use else None
        self.received = bytearray()

    def write(self, data: bytes, deadline: float) -> None:
        """It reads meanwhile, or each side could wait for the other. Raises `TimeoutError`."""
        while data := data[self._write_some(data[:_CHUNK]) :]:
            self._poll.modify(self._fd, select.POLLIN | select.POLLOUT)
            try:
                self._wait(deadline)
            finally:
                self._poll.modify(self._fd, select.POLLIN)
            self._read_some()

    def read(self, deadline: float) -> None:
        """Add to `received`. Raises `TimeoutError`."""
        while True:
            if not (self._tls and self._tls.has_more()):
                self._wait(deadline)
            if self._read_some():
                return

    def _wait(self, deadline: float) -> None:
        left = deadline - time.monotonic()
        if left <= 0 or not self._poll.poll(left * 1000):
            raise TimeoutError

    def _write_some(self, data: bytes) -> int:
        try:
            return self._tls.write(data) if self._tls else os.write(self._fd, data)
        except BlockingIOError:
            return 0

    def _read_some(self) -> bool:
        try:
            data = self._tls.read() if self._tls else os.read(self._fd, _CHUNK)
        except BlockingIOError:
            return False
        if not data:
            raise ConnectionResetError
        self.received += data
        return True


class _Tls:
    def __init__(self, db: Connection) -> None:
        self._lib, self._buffer = _libpq(), ctypes.create_string_buffer(_CHUNK)
        pointer = db.pgconn.pgconn_ptr
        self._ssl = ctypes.c_void_p(self._lib.PQsslStruct(ctypes.c_void_p(pointer), b"OpenSSL"))

    def has_more(self) -> bool:
        return bool(self._lib.SSL_pending(self._ssl))

    def read(self) -> bytes:
        self._lib.ERR_clear_error()
        count = self._checked(self._lib.SSL_read(self._ssl, self._buffer, _CHUNK))
        return ctypes.string_at(self._buffer, count)

    def write(self, data: bytes) -> int:
        self._lib.ERR_clear_error()
        return self._checked(self._lib.SSL_write(self._ssl, data, len(data)))

    def _checked(self, count: int) -> int:
        if count > 0:
            return count
        wants_more = self._lib.SSL_get_error(self._ssl, count) in _SSL_WANTS_MORE
        raise BlockingIOError if wants_more else ConnectionResetError


@cache
def _libpq() -> ctypes.CDLL:
    """psycopg's extension is linked with the very libpq and OpenSSL that its connections use."""
    lib = ctypes.CDLL(sys.modules[psycopg.pq.PGconn.__module__].__file__)
    lib.PQsslStruct.restype = ctypes.c_void_p
    return lib
