"""What makers add to a run's page and to an action's, and a person's answer to a coordination."""

from starlette.responses import Response

from ...application.makers.requests import Resume
from ...application.messages.answers import ActionAnswer
from ...application.review.comparisons import Item
from ..http.makers import log_download
from .auth import Pages
from .differences import Remark
from .page_context import PageContext, or_none
from .rendering import run_address

pages = Pages()


def findings_for(ctx: PageContext, action: ActionAnswer) -> dict[Item, Remark]:
    """Why a sweep chose each item. Empty for any other action."""
    sweep = or_none(lambda: ctx.ledger.makers.progress.sweep(ctx.caller, action.run_id))
    return {
        (it.collection, it.key): Remark(
            f"{it.confidence:.0%} sure", " ".join(finding.reason for finding in it.findings)
        )
        for it in (sweep.candidates if sweep else ())
    }


@pages.post("/resume")
def resume(ctx: PageContext) -> Response:
    run_id = ctx.field("run_id")
    ctx.ledger.makers.resume(
        ctx.caller, run_id, Resume(guidance=ctx.text("guidance"), seen=ctx.seen)
    )
    return ctx.redirect(run_address(run_id))


@pages.get("/coordination-logs/{run_id:path}")
def coordination_log(ctx: PageContext, run_id: str) -> Response:
    return log_download(ctx.ledger.makers.progress.coordination(ctx.caller, run_id))
