"""What the buttons on an action's page do."""

import json
from collections.abc import Callable

from starlette.responses import Response

from ...application.messages.requests import Approve, Decline, Edit, Execute
from ...application.tools.messages import Settle
from ...domain.action import Action
from ...domain.errors import InvalidRequest, LedgerError, StalePreview
from . import editing, wording
from .auth import Pages
from .page_context import PageContext, Tone

pages = Pages()

HELD_UP = "Approved, and held up. It will still run unless it is cancelled."

_OUTCOMES: dict[str, tuple[str, Tone]] = {
    "executed": ("Executed.", "good"),
    "approved": ("Approved. It has not run yet.", "good"),
    "pending": ("Recorded. The action still waits.", "warn"),
    "blocked": ("Recorded. The action needs a further override.", "warn"),
    "rejected": ("Rejected. Nothing was changed.", "good"),
    "cancelled": ("Cancelled. Nothing was changed.", "good"),
    "failed": ("The action failed, and changed nothing.", "bad"),
    "unknown": ("Nobody knows yet whether the call took effect.", "bad"),
}


@pages.post("/actions/{id}/approve")
def approve(ctx: PageContext, id: str) -> Response:
    request = Approve(
        digest=ctx.field("digest"),
        message=ctx.text("message"),
        override=ctx.field("override") == "yes",
        up_to_items=ctx.int_field("up_to_items") if ctx.field("bounded") else None,
        seen=ctx.seen,
    )
    return _decided(ctx, id, lambda: ctx.ledger.decisions.approve(ctx.caller, id, request))


@pages.post("/actions/{id}/bound/withdraw")
def withdraw_bound(ctx: PageContext, id: str) -> Response:
    bound = ctx.ledger.bounds.withdraw(ctx.caller, id, Decline(message=ctx.text("message")))
    return ctx.flash(f"/actions/{bound.action_id}", "The bound is withdrawn.")


@pages.post("/actions/{id}/execute")
def execute(ctx: PageContext, id: str) -> Response:
    def execute() -> Action:
        preview = ctx.ledger.actions.action(ctx.caller, id).preview
        if preview and preview.digest != ctx.field("digest"):
            raise StalePreview("The preview has changed since this page was shown.")
        request = Execute(confirm=ctx.field("confirm") == "yes", seen=ctx.seen)
        return ctx.ledger.decisions.execute(ctx.caller, id, request)

    return _decided(ctx, id, execute)


@pages.post("/actions/{id}/reject")
def reject(ctx: PageContext, id: str) -> Response:
    request = Decline(message=ctx.text("message"), seen=ctx.seen)
    return _decided(ctx, id, lambda: ctx.ledger.decisions.reject(ctx.caller, id, request))


@pages.post("/actions/{id}/cancel")
def cancel(ctx: PageContext, id: str) -> Response:
    request = Decline(message=ctx.text("message"), seen=ctx.seen)
    return _decided(ctx, id, lambda: ctx.ledger.decisions.cancel(ctx.caller, id, request))


@pages.post("/actions/{id}/settle")
def settle(ctx: PageContext, id: str) -> Response:
    if ctx.field("took_effect") not in ("yes", "no"):
        raise InvalidRequest("Say whether it took effect.")
    request = Settle(
        took_effect=ctx.field("took_effect") == "yes",
        message=ctx.text("message") or "",
        seen=ctx.seen,
    )
    action = ctx.ledger.tool_reports.settle(ctx.caller, id, request)
    return ctx.flash(f"/actions/{action.id}", "Settled, and on the record under your name.")


@pages.post("/actions/{id}/edit")
def edit(ctx: PageContext, id: str) -> Response:
    try:
        # Keys travel as JSON, since a form would change the line ends in a path.
        exclude = json.loads(ctx.field("exclude") or "null")
    except (ValueError, RecursionError):
        raise InvalidRequest("The items to leave out must be a list in JSON.") from None
    old = ctx.ledger.actions.action(ctx.caller, id)
    params = editing.params_from(ctx, old) if ctx.field("edited") else None
    request = Edit(
        params=params, alternative=ctx.text("alternative"), exclude=exclude, seen=ctx.seen
    )
    try:
        new = ctx.ledger.edits.edit(ctx.caller, id, request)
    except StalePreview as error:
        if params is not None:  # The dialog stays open, with what was typed.
            raise
        return ctx.flash(f"/actions/{old.id}", error.detail, "warn")
    address = f"/actions/{new.id}"
    if new.status in ("pending", "blocked"):
        return ctx.flash(address, "This is the replacement. It has not run: review it and decide.")
    return _flash_outcome(ctx, address, new)


def stands_approved(ctx: PageContext, id: str) -> bool:
    """An approval is recorded even when a freeze or an outage then stops the execution."""
    action = ctx.ledger.actions.action(ctx.caller, id)
    return action.status == "approved" and any(it.by == ctx.caller.name for it in action.approvals)


def _decided(ctx: PageContext, id: str, decide: Callable[[], Action]) -> Response:
    before = ctx.ledger.actions.action(ctx.caller, id)
    address = f"/actions/{before.id}"
    try:
        return _flash_outcome(ctx, address, decide())
    except LedgerError as error:
        if before.status != "approved" and stands_approved(ctx, id):
            return ctx.flash(address, f"{HELD_UP} {error.detail}", "warn")
        now = ctx.ledger.actions.action(ctx.caller, id)
        if isinstance(error, StalePreview) and now.state != before.state and now.stale_preview:
            return ctx.redirect(address)  # The page itself says what changed.
        if error.action is None and not isinstance(error, StalePreview):
            raise
        return ctx.flash(address, error.detail, "warn")  # The page that was shown is out of date.


def _flash_outcome(ctx: PageContext, address: str, action: Action) -> Response:
    if given := wording.endorsers(ctx.ledger.actions.present(action), ctx.ledger.clock.now()):
        needed = action.validated.approvals_needed
        return ctx.flash(address, f"Approval {len(given)} of {needed} is recorded. It has not run.")
    text, tone = _OUTCOMES.get(action.status, (f"The action is {action.status}.", "good"))
    return ctx.flash(address, text, tone)
