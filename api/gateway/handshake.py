"""A connection's first messages: TLS, a cancel request, or who the client is."""

import ipaddress
import re
import secrets
import ssl
from dataclasses import dataclass

from pydantic import TypeAdapter, ValidationError

from ...application.access.principals import hash_of
from ...application.gateway.connections import Origin
from ...application.messages.requests import RunId
from ...application.ports.gateway import SessionEnded
from . import protocol
from .socket_client import SocketClient

SECONDS = 10
"""The time that a client has for each step of the handshake."""
AUTO = "auto"
_MOST_BYTES = 10_000
_ASK_FOR_A_PASSWORD = protocol.framed(b"R", (3).to_bytes(4))
_RUN_ID = TypeAdapter[str](RunId)


@dataclass(frozen=True)
class Greeting:
    origin: Origin
    options: dict[str, str]
    """The settings that it asks for."""


def greet(client: SocketClient, address: str, tls: ssl.SSLContext | None) -> Greeting | bytes:
    """Returns who the client is or, for a cancel request, its key."""
    version, fields = _negotiate_encryption(client, tls)
    if version == protocol.CANCEL:
        return fields.take(8)
    if version >> 16 != protocol.VERSION_3:
        raise SessionEnded("0A000", "The gateway speaks version 3 of PostgreSQL's protocol.")
    given = protocol.startup_parameters(fields)
    unknown = [name for name in given if name.startswith("_pq_.")]
    if unknown or version & 0xFFFF:
        offer = (protocol.VERSION_3 << 16).to_bytes(4) + len(unknown).to_bytes(4)
        client.send(protocol.framed(b"v", offer + protocol.strings(*unknown)))
    if not (client.is_encrypted or is_loopback(address)):
        raise SessionEnded(
            "28000",
            "A token is not taken in the clear from another machine.",
            "Connect with sslmode=require." if tls else "An admin sets gateway.tls_certificate.",
        )
    if "replication" in given:
        raise SessionEnded("0A000", "The gateway does not relay replication.")
    user, resource = given.pop("user", ""), given.pop("database", "")
    run_id = f"run-{secrets.token_hex(6)}" if user == AUTO else _run_id(user)
    options = _switches(given.pop("options", "")) | given
    origin = Origin(hash_of(_password(client)), resource[:80], run_id, has_own_run=user == AUTO)
    return Greeting(origin, {name: it for name, it in options.items() if name not in unknown})


def is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback


def _negotiate_encryption(
    client: SocketClient, tls: ssl.SSLContext | None
) -> tuple[int, protocol.Fields]:
    requests = {protocol.WANTS_TLS, protocol.WANTS_GSS}
    while True:
        fields = protocol.Fields(client.receive_untyped(_MOST_BYTES, SECONDS))
        if (version := fields.number(4)) not in requests:
            return version, fields
        requests.remove(version)
        if version == protocol.WANTS_TLS and tls:
            client.start_tls(tls, SECONDS)
        else:
            client.send(b"N")
            client.flush()


def _password(client: SocketClient) -> str:
    """Tokens are stored hashed, so SCRAM is not possible."""
    client.send(_ASK_FOR_A_PASSWORD)
    client.flush()
    kind, body = client.receive_typed(_MOST_BYTES, SECONDS)
    if kind != ord("p"):
        raise protocol.malformed("a password was expected")
    return protocol.Fields(body).text()


def _run_id(user: str) -> str:
    try:
        return _RUN_ID.validate_python(user)
    except ValidationError:
        raise SessionEnded(
            "28000", f"The user name must be a run's ID, of 1 to 200 characters, or {AUTO}."
        ) from None


def _switches(options: str) -> dict[str, str]:
    """libpq's `options`, such as `-c search_path=shop --work-mem=8MB`."""
    words = [re.sub(r"\\(.)", r"\1", it) for it in re.findall(r"(?:\\.|\S)+", options)]
    settings = {}
    for word in (it for it in words if it != "-c"):
        name, equals, value = re.sub("^-[-c]", "", word).partition("=")
        if not equals:
            raise SessionEnded("22023", "Write each of the options as -c NAME=VALUE.")
        settings[name.replace("-", "_")] = value
    return settings
