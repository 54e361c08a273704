"""Signing in through an identity provider, as a principal whose role and grants follow its groups.

Until the provider has answered, all that is kept is a secret in the browser. Any server can finish
what another began, and a stranger can make the store keep nothing.
"""

import hmac
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta

from pydantic import TypeAdapter, ValidationError

from ...domain.account import Account, Entitlement, entitlement_of
from ...domain.errors import Forbidden
from ...domain.principal import Caller, Principal
from ..access.calls import CallRecorder
from ..common.retries import retry_on_conflict
from ..messages.requests import Name
from ..ports.clock import Clock
from ..ports.identity_provider import Challenge, IdentityProvider, Person
from ..ports.store import Store
from .sessions import Sessions


def derived(secret: str, purpose: str) -> str:
    return hmac.new(secret.encode(errors="replace"), purpose.encode(), "sha256").hexdigest()


@dataclass(frozen=True)
class SingleSignOn:
    store: Store
    clock: Clock
    calls: CallRecorder
    sessions: Sessions
    provider: IdentityProvider
    label: str
    session_lasts: timedelta
    groups: Mapping[str, Entitlement]
    people: Mapping[str, str]
    """The principal that a name at the provider signs in as, where the settings say."""

    def address_for(self, secret: str, redirect_url: str) -> str:
        return self.provider.address_for(_challenge(secret, redirect_url))

    def finish(self, secret: str, redirect_url: str, code: str) -> str:
        """Returns the secret of a new session."""
        return self.sign_in(self.provider.person_for(code, _challenge(secret, redirect_url)))

    def sign_in(self, person: Person) -> str:
        id = Account.id_of(person.issuer, person.subject)
        # A refusal is not put down to the principal whose name was claimed.
        with self.calls.recording(Caller(f"account:{id}", "auditor", ()), "sign_in") as subject:
            subject.request = {
                "subject": person.subject,
                "name": person.name,
                "groups": sorted(person.groups),
            }
            token_hash = retry_on_conflict(lambda: self._admit(id, person))
        return self.sessions.begin_for(token_hash, self.session_lasts)

    def _admit(self, id: str, person: Person) -> str:
        account = self.store.load(Account, id) or Account(id)
        earlier = self.store.load(Principal, account.principal) if account.principal else None
        if (given := entitlement_of(person.groups, self.groups)) is None:
            if revoked := self._revoked(earlier):
                self.store.save(*revoked)
            why = "none of your groups has a role here" if person.groups else "it named no groups"
            raise Forbidden(
                f"The identity provider knows you as '{person.name[:80]}', but {why}. Ask an "
                "admin to add you to a group in [console.oidc.groups]."
            )
        principal, is_new = self._principal_for(person, earlier)
        stamp, token_hash = self.clock.stamp(principal.id), account.token_hash
        by_the_ledger = self.clock.stamp()
        if is_new:
            principal.create(by_the_ledger, given.role, given.grants, "supervised")
        principal.follow_groups(by_the_ledger, given.role, given.grants, given.groups)
        if token_hash is None or token_hash not in principal.tokens:
            principal.issue_token(by_the_ledger, token_hash := secrets.token_hex(32), None)
        account.sign_in(stamp, person.issuer, person.subject, given, token_hash)
        given_up = self._revoked(earlier) if earlier and earlier.id != principal.id else []
        self.store.save(principal, account, *given_up)
        return token_hash

    def _revoked(self, principal: Principal | None) -> list[Principal]:
        if principal is None or not principal.tokens:
            return []
        principal.revoke_tokens(self.clock.stamp())
        return [principal]

    def _principal_for(self, person: Person, earlier: Principal | None) -> tuple[Principal, bool]:
        """And whether it is new. A name alone never opens a principal that is already there."""
        linked = self.people.get(person.name.lower())
        if earlier and linked in (None, earlier.id):
            return earlier, False
        name = linked or person.name.lower()
        advice = "An admin can say in [console.oidc.people] which principal you sign in as."
        if Caller.built_in(name) or not _is_a_name(name):
            raise Forbidden(f"'{name[:80]}' cannot be the name of a principal. {advice}")
        if linked and (existing := self.store.load(Principal, linked)):
            if existing.role == "agent":
                raise Forbidden(f"'{name}' is an agent, so nobody can sign in as it. {advice}")
            return existing, False
        if name.lower() in (it.lower() for it in self.store.views.principals()) or (
            not linked and name in (it.lower() for it in self.people.values())
        ):
            raise Forbidden(f"The name '{name}' belongs to another principal. {advice}")
        return Principal(name), True


def _challenge(secret: str, redirect_url: str) -> Challenge:
    state, nonce, verifier = (derived(secret, it) for it in ("state", "nonce", "verifier"))
    return Challenge(redirect_url, state, nonce, verifier)


def _is_a_name(name: str) -> bool:
    try:
        TypeAdapter(Name).validate_python(name)
    except ValidationError:
        return False
    return True
