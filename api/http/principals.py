"""/v1/principals"""

from collections.abc import Callable

from pydantic import BaseModel

from ...application.messages.answers import Page, PrincipalAnswer
from ...application.messages.requests import NewGrants, NewPrincipal, NewToken
from .calls import Call, Get, Post
from .routing import router_for

router = router_for("principals")


@router.post("/principals", status_code=201)
def create_principal(call: Post, request: NewPrincipal) -> PrincipalAnswer:
    """The token is shown once. A repeat of an idempotency key answers without it."""
    principals = call.ledger.principals
    return _change(call, request.name, request, lambda: principals.create(call.caller, request))


@router.get("/principals")
def list_principals(call: Get) -> Page[PrincipalAnswer]:
    return Page(items=call.ledger.principals.all(call.caller))


@router.get("/principals/{name}")
def get_principal(call: Get, name: str) -> PrincipalAnswer:
    return call.ledger.principals.get(call.caller, name)


@router.get("/me")
def get_me(call: Get) -> PrincipalAnswer:
    return call.ledger.principals.get(call.caller, call.caller.name)


@router.post("/principals/{name}/tokens", status_code=201)
def issue_token(call: Post, name: str, request: NewToken = NewToken()) -> PrincipalAnswer:
    principals = call.ledger.principals
    return _change(call, name, request, lambda: principals.issue_token(call.caller, name, request))


@router.post("/principals/{name}/revoke")
def revoke_tokens(call: Post, name: str) -> PrincipalAnswer:
    """Revoke all of the principal's tokens, at once."""
    return _change(
        call, name, None, lambda: call.ledger.principals.revoke_tokens(call.caller, name)
    )


@router.post("/principals/{name}/grants")
def set_grants(call: Post, name: str, request: NewGrants) -> PrincipalAnswer:
    """Replace the principal's grants."""
    principals = call.ledger.principals
    return _change(call, name, request, lambda: principals.set_grants(call.caller, name, request))


def _change(
    call: Call, name: str, request: BaseModel | None, change: Callable[[], PrincipalAnswer]
) -> PrincipalAnswer:
    return call.once(request, change, lambda _: call.ledger.principals.get(call.caller, name))
