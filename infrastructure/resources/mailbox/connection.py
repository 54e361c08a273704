"""Connects and logs in, and turns whatever goes wrong into an error that holds no secret."""

import imaplib
import re
import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from imapclient import IMAPClient

from ....domain.errors import InvalidOperation, LedgerError, ResourceUnavailable
from .address import Address

# RFC 5530's codes, and the words of Gmail, Microsoft and others that use none.
_TRANSIENT = re.compile(
    r"\[(UNAVAILABLE|INUSE|LIMIT|SERVERBUG|THROTTLED|OVERQUOTA)\]|too many [\w ]*(conn|login|sess)"
    r"|maximum number of connections|try again later|is throttled|authenticated but not connected",
    re.IGNORECASE,
)
_FOR_THE_USER = re.compile(r"\[(ALERT|EXPIRED|CONTACTADMIN|PRIVACYREQUIRED|WEBALERT[^]]*)\]")
_PAUSES = (0.25, 0.75, 2)
"""Before each further try to log in to a busy server."""
_LOGOUT_SECONDS = 2


class _Busy(ResourceUnavailable):
    pass


@contextmanager
def connected(address: Address, seconds: float, patience: float) -> Iterator[IMAPClient]:
    """`seconds` is for each answer, and `patience` for a server that has no room just now."""
    secret = address.secret()
    client = _logged_in_with_retries(address, secret, seconds, patience)
    try:
        with _mail_errors(address, secret):
            yield client
        # A server may go on counting a connection that was only dropped.
        with suppress(OSError, imaplib.IMAP4.error):
            client._imap.sock.settimeout(_LOGOUT_SECONDS)
            client._imap.logout()
    finally:
        _drop(client)


def is_refusal(error: Exception) -> bool:
    """The server said no, and the connection is still good."""
    if isinstance(error, imaplib.IMAP4.abort):
        return isinstance(error, imaplib.IMAP4.readonly)
    return isinstance(error, imaplib.IMAP4.error)


def quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


@contextmanager
def _mail_errors(address: Address, secret: str) -> Iterator[None]:
    try:
        yield
    except (OSError, imaplib.IMAP4.error) as error:
        words = _shown(error, secret)
        if not isinstance(error, OSError) and _TRANSIENT.search(words):
            raise _Busy(f"The mail server is unavailable: {words}.", retry_after=30) from None
        if not is_refusal(error):
            raise _unreachable(address, error) from None
        raise InvalidOperation(f"The mail server refused: {words}.") from None


def _logged_in_with_retries(
    address: Address, secret: str, seconds: float, patience: float
) -> IMAPClient:
    for pause in _PAUSES:
        if (patience := patience - pause) < 0:
            break
        with suppress(_Busy):
            return _logged_in(address, secret, seconds)
        time.sleep(pause)
    return _logged_in(address, secret, seconds)


def _logged_in(address: Address, secret: str, seconds: float) -> IMAPClient:
    with ExitStack() as on_failure, _mail_errors(address, secret):
        try:
            client = IMAPClient(
                address.host,
                address.port,
                ssl=address.encrypted,
                ssl_context=_tls_context(address) if address.encrypted else None,
                timeout=seconds,
            )
        except (UnicodeError, imaplib.IMAP4.error) as error:  # Such as a greeting of BYE.
            raise imaplib.IMAP4.abort(str(error)) from None
        on_failure.callback(_drop, client)
        client._imap.debug = 0  # Otherwise a debug log would hold the whole conversation.
        client.normalise_times = False
        # IMAPClient sends a command in pieces, each of which would wait for the last one's ACK.
        client._imap.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        _log_in(client, address, secret)
        on_failure.pop_all()
    return client


def _drop(client: IMAPClient) -> None:
    with suppress(OSError):
        client.shutdown()  # Never CLOSE, which would expunge what other clients have flagged.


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
    except imaplib.IMAP4.error as error:
        if goodbye := client._imap.untagged_responses.get("BYE"):
            raise imaplib.IMAP4.abort(goodbye[-1].decode(errors="replace")) from None
        if isinstance(error.__context__, imaplib.IMAP4.abort):  # IMAPClient calls it a refusal.
            raise error.__context__ from None
        words = _shown(error, secret)
        if not is_refusal(error) or _TRANSIENT.search(words):
            raise
        advice = f"Check the user and the {'password' if address.auth == 'password' else 'token'}"
        if _FOR_THE_USER.search(words):
            advice = f"It says: {words}"
        raise ResourceUnavailable(
            f"The mail server refused the login. {advice}.", retry_after=60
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


def _shown(error: Exception, secret: str) -> str:
    words = str(error)
    for spelling in (secret, quoted(secret)[1:-1], repr(secret.encode())[2:-1]):
        words = words.replace(spelling, "***")
    words = re.sub(r"""^b(['"])(.*)\1$""", r"\2", words)  # imaplib quotes the server's bytes.
    return "".join(filter(str.isprintable, words[:300])).rstrip(".")
