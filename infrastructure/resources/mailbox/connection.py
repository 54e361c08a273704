"""Connects and logs in, and turns whatever goes wrong into an error that holds no secret."""

import imaplib
import re
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from imapclient import IMAPClient

from ....domain.errors import InvalidOperation, LedgerError, ResourceUnavailable
from .address import Address

_TRANSIENT = re.compile(r"\[(UNAVAILABLE|INUSE|LIMIT|SERVERBUG|THROTTLED|OVERQUOTA)\]")


@contextmanager
def connected(address: Address, seconds: float) -> Iterator[IMAPClient]:
    secret = address.secret()
    try:
        client = IMAPClient(
            address.host,
            address.port,
            ssl=address.encrypted,
            ssl_context=_tls_context(address) if address.encrypted else None,
            timeout=seconds,
        )
    except (OSError, UnicodeError, imaplib.IMAP4.error) as error:
        raise _unreachable(address, error) from None
    client._imap.debug = 0  # Otherwise a debug log would hold the whole conversation.
    client.normalise_times = False
    try:
        # IMAPClient sends a command in pieces, each of which would wait for the last one's ACK.
        client._imap.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        _log_in(client, address, secret)
        yield client
    except (OSError, imaplib.IMAP4.error) as error:
        if isinstance(error, OSError | imaplib.IMAP4.abort) and not is_refusal(error):
            raise _unreachable(address, error) from None
        raise _refusal(str(error).replace(secret, "***")) from None
    finally:
        with suppress(OSError):
            client.shutdown()  # Never CLOSE, which would expunge what other clients have flagged.


def is_refusal(error: Exception) -> bool:
    """The server said no, and the connection is still good."""
    if isinstance(error, imaplib.IMAP4.abort):
        return isinstance(error, imaplib.IMAP4.readonly)
    return isinstance(error, imaplib.IMAP4.error)


def quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _tls_context(address: Address) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=address.ca_file)
    except OSError:
        raise ResourceUnavailable("The ca_file cannot be read as PEM certificates.") from None


def _log_in(client: Any, address: Address, secret: str) -> None:
    user = address.user
    try:
        if address.auth == "password" and (user + secret).isascii():
            client.login(quoted(user), secret)
        elif address.auth == "password":
            client.plain_login(user, secret)
        else:
            name = user.replace("=", "=3D").replace(",", "=2C")
            opening = f"user={user}" if address.auth == "xoauth2" else f"n,a={name},"
            # A server that refuses a token sends a challenge, and waits for an empty answer.
            answers = iter([f"{opening}\1auth=Bearer {secret}\1\1".encode()])
            client._imap.authenticate(address.auth.upper(), lambda _: next(answers, b""))
    except imaplib.IMAP4.error:
        what = "password" if address.auth == "password" else "token"
        raise ResourceUnavailable(
            f"The mail server refused the login. Check the user and the {what}.", retry_after=60
        ) from None


def _unreachable(address: Address, error: Exception) -> LedgerError:
    if isinstance(error, ssl.SSLCertVerificationError):
        return ResourceUnavailable(
            f"The mail server's certificate is not trusted: {error.verify_message.rstrip('.')}. "
            "For a private authority, add ?ca_file=/path/ca.pem to the URL."
        )
    why = "it timed out" if isinstance(error, TimeoutError) else "the connection broke off"
    return ResourceUnavailable(
        f"The mail server on port {address.port} cannot be reached: "
        f"{getattr(error, 'strerror', None) or why}.",
        retry_after=15,
    )


def _refusal(words: str) -> LedgerError:
    detail = (
        f"The mail server refused: {''.join(filter(str.isprintable, words[:300])).rstrip('.')}."
    )
    if _TRANSIENT.search(words):
        return ResourceUnavailable(detail, retry_after=30)
    return InvalidOperation(detail)
