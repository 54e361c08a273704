"""Accepts connections, and serves each on a thread of its own."""

import hmac
import logging
import socket
import ssl
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ...application.ledger import Ledger
from ...application.limits.shares import Holder, working_for
from ...application.ports.gateway import ClientError, ClientGone, SessionEnded
from ...application.settings import GatewaySettings
from ...domain.errors import InvalidSettings, LedgerError
from . import handshake, protocol
from .gate import LedgerGate
from .socket_client import SocketClient

log = logging.getLogger(__name__)

SHUTDOWN_SECONDS = 10
_SQLSTATES = {"UNAUTHENTICATED": "28P01", "FORBIDDEN": "42501", "NOT_FOUND": "3D000"}
_SIGNED_IN, _READY = protocol.framed(b"R", bytes(4)), protocol.framed(b"Z", b"I")


def listen(host: str, port: int, *, shared: bool = False) -> socket.socket:
    """With `shared`, each worker has a socket of its own, and the system spreads the clients."""
    try:
        family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0]
        return socket.create_server((host, port), family=family, backlog=1_024, reuse_port=shared)
    except OSError as error:
        raise InvalidSettings(
            f"The gateway cannot listen on {host}:{port}: {error.strerror}."
        ) from None


def tls_context(settings: GatewaySettings) -> ssl.SSLContext | None:
    if settings.tls_certificate is None:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.tls_certificate, settings.tls_key, password="")
    except OSError as error:
        raise InvalidSettings(
            f"gateway.tls_certificate ({settings.tls_certificate}) and its key cannot be used: "
            f"{error.strerror}."
        ) from None
    return context


class Gateway:
    def __init__(self, ledger: Ledger, listener: socket.socket, console_url: str) -> None:
        self._ledger, self._listener, self._settings = ledger, listener, ledger.gateway_settings
        self._console_url, self._tls = (
            ledger.console_url or console_url,
            tls_context(self._settings),
        )
        self._lock = threading.Lock()
        self._clients: dict[SocketClient, threading.Thread] = {}
        self._by_principal = Counter[str]()
        self._stopping = threading.Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        accepting = threading.Thread(target=self._accept, daemon=True)
        accepting.start()
        try:
            yield
        finally:
            self._stopping.set()
            self._listener.shutdown(socket.SHUT_RDWR)
            accepting.join()
            self._listener.close()
            with self._lock:
                clients = dict(self._clients)
            deadline = time.monotonic() + SHUTDOWN_SECONDS
            for client in clients:
                client.hang_up()
            for thread in clients.values():
                thread.join(max(0, deadline - time.monotonic()))

    def _accept(self) -> None:
        while not self._stopping.is_set():
            try:
                connection, address = self._listener.accept()
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            except OSError:  # It is stopping, or has run out of files for now.
                self._stopping.wait(0.1)
                continue
            settings = self._settings
            client = SocketClient(
                connection, settings.message_bytes, settings.idle_in_transaction_seconds
            )
            thread = threading.Thread(target=self._serve, args=(client, address[0]), daemon=True)
            with self._lock:
                # There is room beyond the limit for cancel requests, and to say why one is refused.
                if len(self._clients) >= 2 * settings.connections:
                    client.close()
                    continue
                self._clients[client] = thread
            thread.start()

    def _serve(self, client: SocketClient, address: str) -> None:
        try:
            with suppress(ClientGone, TimeoutError):
                try:
                    self._run_session(client, address)
                except (ClientGone, TimeoutError):
                    raise
                except Exception as error:
                    client.send_error(_fatal_error_for(error))
                    client.flush()
        finally:
            client.close()
            with self._lock:
                del self._clients[client]

    def _run_session(self, client: SocketClient, address: str) -> None:
        greeting = handshake.greet(client, address, self._tls)
        if isinstance(greeting, bytes):
            self._cancel(greeting)
            return
        origin, caller, database = self._ledger.connections.database_for(greeting.origin)
        with (
            self._connection_slot(caller.name),
            working_for(Holder.of(caller)),
            database.relay(self._settings, origin.run_id, greeting.options) as relay,
        ):
            log.info("gateway.connected", extra={"principal": caller.name, "run_id": origin.run_id})
            client.cancel_key = relay.cancel_key
            client.send(_SIGNED_IN)
            for name, value in {**relay.parameters, "safety_ledger.run_id": origin.run_id}.items():
                client.send(protocol.framed(b"S", protocol.strings(name, value)))
            client.send(protocol.framed(b"K", relay.cancel_key) + _READY)
            client.flush()
            relay.serve(client, LedgerGate(self._ledger, origin, client, self._console_url))

    def _cancel(self, key: bytes) -> None:
        with self._lock:
            for client in self._clients:
                if hmac.compare_digest(client.cancel_key, key):
                    client.has_cancelled = True
        self._ledger.connections.cancel(key)

    @contextmanager
    def _connection_slot(self, principal: str) -> Iterator[None]:
        each, total = self._settings.connections_per_principal, self._settings.connections
        with self._lock:
            if self._by_principal[principal] >= each:
                raise SessionEnded(
                    "53300", f"'{principal}' has {each} connections, which is the limit."
                )
            if self._by_principal.total() >= total:
                raise SessionEnded(
                    "53300", f"The gateway has {total} connections, which is the limit."
                )
            self._by_principal[principal] += 1
        try:
            yield
        finally:
            with self._lock:
                self._by_principal[principal] -= 1


def _fatal_error_for(error: Exception) -> SessionEnded:
    if isinstance(error, ClientError):
        return SessionEnded(error.sqlstate, error.message, error.hint)
    if isinstance(error, LedgerError):
        return SessionEnded(_SQLSTATES.get(error.code, "08004"), error.detail)
    log.error("A gateway connection failed.", exc_info=error)
    return SessionEnded(
        "XX000", "The gateway failed. Look up this connection's run to see what it committed."
    )
