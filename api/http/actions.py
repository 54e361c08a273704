"""/v1/actions"""

from ...application.messages.answers import ActionAnswer, BoundAnswer, ChangeAnswer, Page
from ...application.messages.requests import Approve, Decline, Edit, Execute, Order, Proposal
from .audit_filters import WhichActions
from .calls import ActionId, Cursor, Get, Limit, Post
from .routing import router_for

router = router_for("actions", prefix="/v1/actions")


@router.post("", status_code=201)
def propose(call: Post, proposal: Proposal) -> ActionAnswer:
    """Dry-run and check an operation. The answer is 201 whatever the verdict."""
    return call.ledger.actions.present(
        call.ledger.proposals.propose(call.caller, proposal, call.key)
    )


@router.get("")
def list_actions(
    call: Get,
    where: WhichActions,
    cursor: Cursor = None,
    limit: Limit = 100,
    order: Order = "oldest",
) -> Page[ActionAnswer]:
    return call.ledger.actions.actions(call.caller, where, cursor, limit, order)


@router.get("/{id}")
def get_action(call: Get, id: ActionId) -> ActionAnswer:
    return call.ledger.actions.action(call.caller, id)


@router.get("/{id}/changes")
def list_changes(
    call: Get,
    id: ActionId,
    cursor: Cursor = None,
    limit: Limit = 100,
    stale: bool = False,
    readable: bool = False,
) -> Page[ChangeAnswer]:
    """Each item, before and after. With `stale`, those of the preview that went stale.

    With `readable`, items that the caller may not read are left out, and the page is not refused.
    """
    return call.ledger.actions.changes(
        call.caller, id, cursor, limit, stale=stale, readable=readable
    )


@router.post("/{id}/approve")
def approve(call: Post, id: ActionId, request: Approve) -> ActionAnswer:
    """Approve the preview with this digest, and execute unless the action is manual."""
    return call.on_action(call.ledger.decisions.approve, id, request)


@router.get("/{id}/bound")
def get_bound(call: Get, id: ActionId) -> BoundAnswer:
    """The bound that it was approved with, or went ahead under, and how much of that is spent."""
    return call.ledger.bounds.get(call.caller, id)


@router.post("/{id}/bound/withdraw")
def withdraw_bound(call: Post, id: ActionId, request: Decline = Decline()) -> BoundAnswer:
    """From now on, the statement waits for a person as usual."""
    bounds = call.ledger.bounds
    return call.once(
        request,
        lambda: bounds.withdraw(call.caller, id, request),
        lambda _: bounds.get(call.caller, id),
    )


@router.post("/{id}/edit", status_code=201)
def edit(call: Post, id: ActionId, request: Edit) -> ActionAnswer:
    """Replace it with a new action: other parameters, fewer items, or an alternative."""
    return call.ledger.actions.present(call.ledger.edits.edit(call.caller, id, request, call.key))


@router.post("/{id}/reject")
def reject(call: Post, id: ActionId, request: Decline = Decline()) -> ActionAnswer:
    return call.on_action(call.ledger.decisions.reject, id, request)


@router.post("/{id}/cancel")
def cancel(call: Post, id: ActionId, request: Decline = Decline()) -> ActionAnswer:
    return call.on_action(call.ledger.decisions.cancel, id, request)


@router.post("/{id}/execute")
def execute(call: Post, id: ActionId, request: Execute = Execute()) -> ActionAnswer:
    """Execute an approved action. A repeat gives the same answer."""
    return call.on_action(call.ledger.decisions.execute, id, request)
