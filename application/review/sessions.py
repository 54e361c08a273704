"""A browser's session: a random secret that stands for a token, and is worth nothing without it.

The store has only the hashes of both. Any server can check a session, and it ends when its token
is revoked or expires.
"""

import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, Protocol

from ...domain.errors import Unauthenticated
from ...domain.principal import Caller
from ..access.principals import Principals, hash_of
from ..ports.clock import Clock

Purpose = Literal["session", "link"]

LASTS: dict[Purpose, timedelta] = {"session": timedelta(hours=12), "link": timedelta(hours=1)}


class SessionTable(Protocol):
    def add(self, secret_hash: str, purpose: Purpose, token_hash: str, until: datetime) -> None: ...

    def find(self, secret_hash: str, purpose: Purpose, now: datetime) -> str | None:
        """The hash of the session's token, or None once the session has expired."""

    def take(self, secret_hash: str, purpose: Purpose, now: datetime) -> str | None:
        """Find and remove it atomically, so that only one caller gets it."""

    def forget_lapsed(self, now: datetime) -> None: ...


@dataclass(frozen=True)
class Sessions:
    clock: Clock
    table: SessionTable
    principals: Principals

    def begin(self, token: str) -> str:
        return self._issue("session", hash_of(token))

    def begin_for(self, token_hash: str, lasts: timedelta) -> str:
        """For a person whom the identity provider has vouched for."""
        return self._issue("session", token_hash, lasts)

    def link_for(self, token: str) -> str:
        """A code that begins one session, once."""
        return self._issue("link", hash_of(token))

    def begin_by_link(self, code: str) -> str:
        token_hash = self.table.take(hash_of(code), "link", self.clock.now())
        if token_hash is None:
            raise Unauthenticated("That link has been used or has expired. Sign in with a token.")
        return self._issue("session", token_hash)

    def caller(self, secret: str) -> Caller:
        token_hash = self.table.find(hash_of(secret), "session", self.clock.now())
        if token_hash is None:
            raise Unauthenticated("Your session has ended. Sign in again.")
        return self.principals.holder_of(token_hash)

    def end(self, secret: str) -> None:
        self.table.take(hash_of(secret), "session", self.clock.now())

    def _issue(self, purpose: Purpose, token_hash: str, lasts: timedelta | None = None) -> str:
        self.principals.holder_of(token_hash)
        secret, now = secrets.token_urlsafe(32), self.clock.now()
        self.table.forget_lapsed(now)
        self.table.add(hash_of(secret), purpose, token_hash, now + (lasts or LASTS[purpose]))
        return secret
