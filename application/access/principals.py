"""Principals and their tokens. Only a token's hash is ever stored."""

import hashlib
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime

from ...domain.aggregate import Stamp
from ...domain.errors import InvalidRequest, InvalidState, Unauthenticated
from ...domain.principal import Caller, Principal
from ..common.lookups import load_existing, not_found
from ..common.retries import retry_on_conflict
from ..common.visibility import VisibleTo
from ..messages.answers import PrincipalAnswer
from ..messages.requests import NewGrants, NewPrincipal, NewToken
from ..ports.clock import Clock
from ..ports.store import Store
from .calls import CallRecorder

TOKEN_PREFIX = "sl_"


def hash_of(token: str) -> str:
    # A token is 256 random bits, so a fast hash leaves nothing to guess.
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


@dataclass(frozen=True)
class Principals:
    store: Store
    clock: Clock
    calls: CallRecorder
    has_provider: bool = False
    """Whether people can sign in through an identity provider."""
    _holders: dict[str, str] = field(default_factory=dict, init=False)
    """Each token hash's principal, which never changes. Revocation is checked on every call."""

    def authenticate(self, token: str) -> Caller:
        return self.holder_of(hash_of(token))

    def holder_of(self, token_hash: str) -> Caller:
        name = self._holders.get(token_hash) or self.store.views.token_holder(token_hash)
        principal = self.store.load(Principal, name) if name else None
        if principal is None or token_hash not in principal.tokens:
            raise Unauthenticated("The token is unknown or revoked. Ask an admin for a new one.")
        expires_at = principal.tokens[token_hash]
        if expires_at is not None and self.clock.now() >= expires_at:
            raise Unauthenticated("The token has expired. Ask an admin for a new one.")
        self._holders[token_hash] = principal.id
        return replace(principal.as_caller(), as_of=self.clock.now())

    def any_exist(self) -> bool:
        return bool(self.store.views.principals())

    def create(self, caller: Caller, request: NewPrincipal) -> PrincipalAnswer:
        def create() -> PrincipalAnswer:
            if self.store.load(Principal, request.name):
                raise InvalidState(
                    f"There is already a principal '{request.name}'. Choose another name, or "
                    f"give it a new token with `safety-ledger token issue {request.name}`."
                )
            principal, stamp = Principal(request.name), self.clock.stamp(caller.name)
            principal.create(stamp, request.role, request.grants, request.stage)
            token = _issue(principal, stamp, request.token_expires_at)
            self.store.save(principal)
            return _answer(principal.as_caller(), token)

        with self.calls.recording(caller, "create_principal"):
            caller.require(to="create a principal")
            if Caller.built_in(request.name):
                raise InvalidRequest(f"The name '{request.name}' is built in. Choose another.")
            return retry_on_conflict(create)

    def issue_token(self, caller: Caller, name: str, request: NewToken) -> PrincipalAnswer:
        return self._change(
            caller, name, "issue_token", lambda it, stamp: _issue(it, stamp, request.expires_at)
        )

    def revoke_tokens(self, caller: Caller, name: str) -> PrincipalAnswer:
        return self._change(caller, name, "revoke_tokens", Principal.revoke_tokens)

    def set_grants(self, caller: Caller, name: str, request: NewGrants) -> PrincipalAnswer:
        def set_grants(principal: Principal, stamp: Stamp) -> None:
            if self.has_provider and principal.groups:
                raise InvalidState(
                    f"The grants of '{name}' follow its groups, and its next sign-in would put "
                    "them back. Change its groups, or [console.oidc.groups] in the settings."
                )
            if request.seen not in (None, _state_of(principal.as_caller())):
                now = [f"{it.resource}:{','.join(it.permissions)}" for it in principal.grants]
                raise InvalidState(
                    f"The grants of '{name}' have changed since you saw them, so nothing was "
                    f"done. It now has {' '.join(now[:20]) or 'none'}."
                )
            principal.set_grants(stamp, request.grants)

        return self._change(caller, name, "set_grants", set_grants)

    def get(self, caller: Caller, name: str) -> PrincipalAnswer:
        if name == caller.name:
            return _answer(caller)
        caller.require("reviewer", "auditor", to="see other principals")
        if not VisibleTo(self.store, caller).principal(name):
            raise not_found(Principal, name)
        return _answer(load_existing(self.store, Principal, name).as_caller())

    def all(self, caller: Caller) -> list[PrincipalAnswer]:
        caller.require("reviewer", "auditor", to="see other principals")
        names = filter(VisibleTo(self.store, caller).principal, self.store.views.principals())
        return [self.get(caller, name) for name in names]

    def _change(
        self,
        caller: Caller,
        name: str,
        attempted: str,
        act: Callable[[Principal, Stamp], str | None],
    ) -> PrincipalAnswer:
        def change() -> PrincipalAnswer:
            principal = load_existing(self.store, Principal, name)
            token = act(principal, self.clock.stamp(caller.name))
            self.store.save(principal)
            return _answer(principal.as_caller(), token)

        with self.calls.recording(caller, attempted):
            caller.require(to="change a principal's tokens or grants")
            return retry_on_conflict(change)


def _issue(principal: Principal, stamp: Stamp, expires_at: datetime | None) -> str:
    token = TOKEN_PREFIX + secrets.token_urlsafe(32)
    principal.issue_token(stamp, hash_of(token), expires_at)
    return token


def _answer(who: Caller, token: str | None = None) -> PrincipalAnswer:
    return PrincipalAnswer(
        name=who.name,
        role=who.role,
        grants=list(who.grants),
        stage=who.stage,
        token=token,
        state=_state_of(who),
    )


def _state_of(who: Caller) -> str:
    return hash_of(" ".join(it.model_dump_json() for it in who.grants))[:16]
