"""/v1/freeze, /v1/unfreeze and /v1/freezes"""

from ...application.messages.answers import FreezeAnswer, Page
from ...application.messages.requests import DeclareFreeze, Unfreeze
from .calls import Get, Post
from .routing import router_for

router = router_for("freezes")


@router.post("/freeze")
def freeze(call: Post, request: DeclareFreeze) -> FreezeAnswer:
    """Stop proposals and executions, approved ones included. People can still roll back."""
    freezes = call.ledger.freezes
    return call.once(
        request, lambda: freezes.declare(call.caller, request), freezes.get, lambda it: it.id
    )


@router.post("/unfreeze")
def unfreeze(call: Post, request: Unfreeze) -> Page[FreezeAnswer]:
    """Lift the freezes with this resource and principal, and list those that remain."""
    freezes = call.ledger.freezes
    left = call.once(
        request, lambda: freezes.lift(call.caller, request), lambda _: freezes.standing(call.caller)
    )
    return Page(items=left)


@router.get("/freezes")
def list_freezes(call: Get) -> Page[FreezeAnswer]:
    return Page(items=call.ledger.freezes.standing(call.caller))
