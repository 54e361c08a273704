"""A person's account at the identity provider, and what its groups entitle them to."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Literal, NamedTuple, get_args

from .aggregate import Aggregate, Event, Stamp
from .grants import Grant

PersonRole = Literal["auditor", "reviewer", "admin"]
"""From the lowest to the highest."""


class Entitlement(NamedTuple):
    role: PersonRole
    grants: tuple[Grant, ...]
    """Never empty, since a person with no grants has every resource."""
    groups: tuple[str, ...]


def entitlement_of(
    groups: Collection[str], mapped: Mapping[str, Entitlement]
) -> Entitlement | None:
    """The highest role, with the grants of only those groups that give it.

    Otherwise a reviewer of one resource who also audits all of them would review all of them.
    """
    held = [it for name, it in mapped.items() if name in groups]
    if not held:
        return None
    role = max((it.role for it in held), key=get_args(PersonRole).index)
    giving = [it for it in held if it.role == role]
    grants = dict.fromkeys(grant for it in giving for grant in it.grants)
    return Entitlement(role, tuple(grants), tuple(name for it in giving for name in it.groups))


class SignedIn(Event):
    """Its actor is the principal that the account signed in as."""

    TOPIC = "account.signed_in"
    issuer: str
    subject: str
    role: PersonRole
    grants: tuple[Grant, ...]
    groups: tuple[str, ...]
    token_hash: str
    """Its sessions refer to this. Nobody holds a token with it, but it is revoked like one."""


@dataclass
class Account(Aggregate):
    """It keeps its principal when its name changes, so one person never counts as two."""

    TOPIC = "account"

    principal: str | None = None
    token_hash: str | None = None

    @staticmethod
    def id_of(issuer: str, subject: str) -> str:
        return sha256(f"{issuer} {subject}".encode()).hexdigest()[:32]

    def sign_in(
        self, stamp: Stamp, issuer: str, subject: str, given: Entitlement, token_hash: str
    ) -> None:
        self._record(
            SignedIn(
                **self._next(stamp),
                issuer=issuer,
                subject=subject,
                role=given.role,
                grants=given.grants,
                groups=given.groups,
                token_hash=token_hash,
            )
        )

    def _fold(self, event: Event) -> None:
        if isinstance(event, SignedIn):
            self.principal, self.token_hash = event.actor, event.token_hash
