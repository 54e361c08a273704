"""The service that says who a person is."""

from dataclasses import dataclass
from typing import Protocol

from ...domain.errors import LedgerError


class ProviderUnavailable(LedgerError):
    code, http_status = "PROVIDER_UNAVAILABLE", 502


@dataclass(frozen=True)
class Challenge:
    """What ties the provider's answer to the browser that asked for it."""

    redirect_url: str
    state: str
    nonce: str
    code_verifier: str


@dataclass(frozen=True)
class Person:
    issuer: str
    subject: str
    name: str
    groups: frozenset[str]


class IdentityProvider(Protocol):
    """Raises `ProviderUnavailable`, or `Unauthenticated` for an answer that proves nothing."""

    def address_for(self, challenge: Challenge) -> str:
        """Where the browser goes to sign in."""

    def person_for(self, code: str, challenge: Challenge) -> Person: ...
