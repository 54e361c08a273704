"""Agents: their report cards, and what a person can do about them."""

from starlette.responses import Response

from ...application.common.lookups import load_caller
from ...application.oversight.messages import Because, Complain, Note, Rate, SetStage
from ...application.oversight.report_cards import LATEST
from ...domain.errors import NotFound
from .auth import Pages
from .charts import volume_chart
from .page_context import PageContext
from .rendering import agent_address

pages = Pages()


@pages.get("/agents")
def agents(ctx: PageContext) -> Response:
    found = ctx.ledger.report_cards.all(ctx.caller)
    charts = {card.name: volume_chart(card) for card in found}
    return ctx.page("agents.html", cards=found, charts=charts)


@pages.get("/agents/{name}")
def agent(ctx: PageContext, name: str) -> Response:
    card = ctx.ledger.report_cards.get(ctx.caller, name)
    grants = load_caller(ctx.ledger.store, card.name).grants
    pauses = ctx.ledger.freezes.past_pauses(card.name, LATEST)
    return ctx.page(
        "agent.html",
        mark=card.state,
        past_pauses=pauses,
        latest=LATEST,
        card=card,
        chart=volume_chart(card),
        grants=grants,
    )


@pages.post("/agents/{name}/{step}")
def oversee(ctx: PageContext, name: str, step: str) -> Response:
    agents, caller = ctx.ledger.agents, ctx.caller
    message = ctx.text("message")
    reason = message or ""
    match step:
        case "promote":
            agents.promote(caller, name, Note(message=message, seen=ctx.seen))
            said = f"is now {ctx.ledger.report_cards.get(caller, name).stage}"
        case "stage":
            request = SetStage.model_validate(
                {"stage": ctx.field("stage"), "reason": reason, "seen": ctx.seen}
            )
            agents.set_stage(caller, name, request)
            said = f"is now {request.stage}"
        case "rate":
            score = ctx.int_field("score")
            agents.rate(caller, name, Rate(score=score, message=message))
            said = f"is rated {score} of 5"
        case "complain":
            severe = ctx.field("severe") == "yes"
            agents.complain(caller, name, Complain(reason=reason, severe=severe))
            said = "has your complaint on its record"
        case "review":
            agents.review(caller, name, Note(message=message, seen=ctx.seen))
            said = "is marked as reviewed"
        case "pause":
            agents.pause(caller, name, Because(reason=reason))
            said = "is paused"
        case "resume":
            agents.resume(caller, name, Because(reason=reason, seen=ctx.seen))
            said = "can work again"
        case _:
            raise NotFound("That is not something that can be done to an agent.")
    return ctx.flash(agent_address(name), f"{name} {said}.")
