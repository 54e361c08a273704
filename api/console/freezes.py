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
    reason = ctx.words("reason") or "Frozen from the console."
    request = DeclareFreeze(reason=reason, resource=ctx.words("resource"))
    if busy := ctx.ledger.freezes.declare(ctx.caller, request).still_executing:
        said = f"Frozen, with {counted(len(busy), 'action')} still executing: {', '.join(busy)}"
        return ctx.tell(ctx.back(), said, "warn")
    return ctx.go(ctx.back())


@pages.post("/unfreeze")
def unfreeze(ctx: PageContext) -> Response:
    request = Unfreeze(
        reason=ctx.words("reason") or "",
        resource=ctx.words("resource"),
        principal=ctx.words("principal"),
    )
    ctx.ledger.freezes.lift(ctx.caller, request)
    return ctx.tell(ctx.back(), "The freeze is lifted.")
