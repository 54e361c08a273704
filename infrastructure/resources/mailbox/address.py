"""Reads an `imaps://` URL. No error here repeats any of it, since it holds a secret."""

import ipaddress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ....domain.errors import InvalidRequest, ResourceUnavailable
from ...settings.text_files import decode

EXAMPLE = "imaps://user:${PASSWORD}@imap.example.com"
_OPTIONS = ("auth", "token_file", "ca_file", "trash", "archive")
_AUTH_METHODS = ("password", "xoauth2", "oauthbearer")


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    encrypted: bool
    user: str
    password: str = field(repr=False)
    auth: str = "password"
    token_file: str | None = None
    ca_file: str | None = None
    trash: str | None = None
    archive: str | None = None

    @classmethod
    def of(cls, url: str) -> "Address":
        scheme, _, rest = url.partition("://")
        # The last @ ends the login, so an address can be the user, and a password needs no escapes.
        login, _, server = rest.rpartition("@")
        user, _, password = login.partition(":")
        encrypted = scheme.lower() == "imaps"
        try:
            parts = urlsplit(f"//{server}")
            host, port = parts.hostname, parts.port or (993 if encrypted else 143)
        except ValueError:
            host = None
        if not host or not user or parts.path.strip("/"):
            raise InvalidRequest(f"A mailbox's URL looks like {EXAMPLE}, with no path.")
        pairs = (pair.partition("=") for pair in parts.query.split("&") if pair)
        options = {name: unquote(value) for name, _, value in pairs}
        if options.keys() - set(_OPTIONS):
            raise InvalidRequest(f"The options of a mailbox's URL are {', '.join(_OPTIONS)}.")
        auth = options.pop("auth", "xoauth2" if "token_file" in options else "password").lower()
        if auth not in _AUTH_METHODS:
            raise InvalidRequest(f"The option auth is one of {', '.join(_AUTH_METHODS)}.")
        if not password and "token_file" not in options:
            raise InvalidRequest(f"The URL needs a password or token, as in {EXAMPLE}.")
        if not unquote(user + password).isprintable():
            raise InvalidRequest("The user or password holds a control character. Remove it.")
        if not encrypted and not _is_loopback(host):
            raise InvalidRequest(
                "imap:// sends the password in the clear, so it is for loopback. Use imaps://."
            )
        return cls(host, port, encrypted, unquote(user), unquote(password), auth, **options)

    @property
    def identity(self) -> str:
        host = "localhost" if _is_loopback(self.host) else self.host
        return f"imap://{self.user.casefold()}@{host}:{self.port}"

    def secret(self) -> str:
        """A token file is read for each connection, so that another program can keep it fresh."""
        if self.token_file is None:
            return self.password
        try:
            token = decode(Path(self.token_file).read_bytes()).strip()
        except (OSError, ValueError) as error:
            why = getattr(error, "strerror", "it is not text")
            raise ResourceUnavailable(f"The token_file cannot be read: {why}.") from None
        if not token or not token.isprintable():
            raise ResourceUnavailable("The token_file must hold the token alone, on one line.")
        return token


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
