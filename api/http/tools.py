"""Routes for caller-executed tools, and for outcomes that only a person can settle."""

from ...application.common.lookups import load_action
from ...application.messages.answers import ActionAnswer, Page
from ...application.tools.messages import CompensationRequest, Handles, Report, Settle
from .calls import ActionId, Get, Post
from .routing import router_for

router = router_for("tools")


@router.post("/actions/{id}/claim")
def claim(call: Post, id: ActionId) -> ActionAnswer:
    """Take an approved caller-executed action. Call the tool only if it is then `executing`."""
    return call.on_action(lambda who, id, _: call.ledger.tool_reports.claim(who, id), id, None)


@router.post("/actions/{id}/report")
def report(call: Post, id: ActionId, request: Report) -> ActionAnswer:
    """Say what became of the call, or the compensation, that you claimed."""
    return call.on_action(call.ledger.tool_reports.report, id, request)


@router.post("/actions/{id}/settle")
def settle(call: Post, id: ActionId, request: Settle) -> ActionAnswer:
    """Say what became of an action that is `unknown`."""
    return call.on_action(call.ledger.tool_reports.settle, id, request)


@router.post("/resources/{name}/handlers")
def register_handler(call: Post, name: str, request: Handles) -> Handles:
    """Offer to compensate these tools."""
    call.once(
        request, lambda: call.ledger.handlers.register(call.caller, name, request), lambda _: None
    )
    return request


@router.get("/resources/{name}/compensations")
def list_compensations(call: Get, name: str) -> Page[CompensationRequest]:
    """What rollbacks are asking you to compensate."""
    return Page(items=call.ledger.handlers.waiting(call.caller, name))


@router.post("/actions/{id}/claim-compensation")
def claim_compensation(call: Post, id: ActionId) -> CompensationRequest:
    handlers, store = call.ledger.handlers, call.ledger.store
    return handlers.request_for(
        call.once(None, lambda: handlers.claim(call.caller, id), lambda _: load_action(store, id))
    )
