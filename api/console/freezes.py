"""The freeze switch, which is on every page."""

from starlette.responses import Response

from ...application.messages.requests import DeclareFreeze, Unfreeze
from ...domain.errors import InvalidState
from .auth import Pages
from .page_context import PageContext, local_address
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


@pages.get("/freezes")
def freezes(ctx: PageContext) -> Response:
    """The frame alone, from which an open page takes its switch and its banners afresh."""
    return ctx.page("frame.html", back=local_address(ctx.query("back")))


@pages.post("/unfreeze")
def unfreeze(ctx: PageContext) -> Response:
    request = Unfreeze(
        reason=ctx.text("reason") or "",
        resource=ctx.text("resource"),
        principal=ctx.text("principal"),
        freeze_ids=tuple(ctx.form.getlist("freeze")) or None,
    )
    try:
        left = ctx.ledger.freezes.lift(ctx.caller, request)
    except InvalidState as error:
        return ctx.flash(ctx.back(), error.detail, "warn")
    others = f" That leaves {counted(len(left), 'other freeze')}." if left else ""
    return ctx.flash(ctx.back(), f"The freeze is lifted.{others}")
