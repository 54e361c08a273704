"""The freeze switch, which is on every page."""

from starlette.responses import Response

from ...application.messages.requests import DeclareFreeze, Unfreeze
from .auth import Pages
from .page_context import PageContext
from .wording import counted

pages = Pages()


@pages.post("/freeze")
def freeze(ctx: PageContext) -> Response:
    # In an emergency nobody should have to compose a reason first.
    reason = ctx.text("reason") or "Frozen from the console."
    request = DeclareFreeze(reason=reason, resource=ctx.text("resource"))
    if busy := ctx.ledger.freezes.declare(ctx.caller, request).still_executing:
        said = f"Frozen, with {counted(len(busy), 'action')} still executing: {', '.join(busy)}"
        return ctx.flash(ctx.back(), said, "warn")
    return ctx.redirect(ctx.back())


@pages.post("/unfreeze")
def unfreeze(ctx: PageContext) -> Response:
    request = Unfreeze(
        reason=ctx.text("reason") or "",
        resource=ctx.text("resource"),
        principal=ctx.text("principal"),
    )
    ctx.ledger.freezes.lift(ctx.caller, request)
    return ctx.flash(ctx.back(), "The freeze is lifted.")
