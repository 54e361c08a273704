"""Runs: a timeline, and a rollback with its dry run first."""

from collections.abc import Sequence
from typing import Any

from starlette.responses import Response

from ...application.messages.answers import ConflictAnswer, RollbackReport
from ...application.messages.requests import RollBack
from ...application.oversight.messages import Allow, Withdraw
from ...application.ports.store import EventFilter
from ...application.review.comparisons import Item
from ...domain.run import RollbackFinished
from . import differences, wording
from .auth import Pages
from .page_context import PageContext, or_none
from .rendering import run_address

pages = Pages()

RUNS, EVENTS = 50, 200
MOST_SHOWN = 25
"""The most actions, and the most conflicts, shown from a rollback report."""

_ROUTINE = {"action.held", "action.execution_started", "action.compensation_started"}
_ROUTINE |= {"run.rollback_went_ahead", "run.contents_copied"}
_SHOWN_TYPES = ("action.", "run.", "refusal.")
"""Makers' events are left out of the timeline, since the page summarises them."""


@pages.get("/runs")
def runs(ctx: PageContext) -> Response:
    mark = ctx.position(EventFilter())
    found = ctx.ledger.runs.list(ctx.caller, ctx.query("cursor"), RUNS, "newest")
    return ctx.page("runs.html", mark=mark, runs=found)


@pages.get("/runs/{run_id:path}")
def run(ctx: PageContext, run_id: str) -> Response:
    ledger, caller, mark = ctx.ledger, ctx.caller, ctx.position(EventFilter(run_id))
    timeline = ledger.history.timeline(caller, run_id, ctx.query("cursor"), EVENTS)
    events = [
        it for it in timeline.items if it.type.startswith(_SHOWN_TYPES) and it.type not in _ROUTINE
    ]
    proposed = [it.action_id for it in events if it.action_id and it.type == "action.proposed"]
    finished = EventFilter(run_id, types=[RollbackFinished.TOPIC])
    last = ledger.actions.events(caller, finished, None, 1, "newest").items
    report = or_none(lambda: ledger.rollbacks.load_report(last[0].data["report"])) if last else None
    run, progress = ledger.runs.get(caller, run_id), ledger.makers.progress.of_run(caller, run_id)
    return ctx.page(
        "run.html",
        mark=mark,
        run=run,
        events=events,
        next_cursor=timeline.next_cursor,
        actions={id: ledger.actions.action(caller, id) for id in proposed},
        allowance=ledger.allowances.get(caller, run_id),
        coordination=progress.coordination,
        plan=progress.plan,
        finished=last[0] if last else None,
        **_report_context(ctx, report),
    )


@pages.post("/rollback/check")
def check(ctx: PageContext) -> Response:
    """A POST, since a dry run takes locks on the resource."""
    run_id, only = ctx.field("run_id"), ctx.text("only")
    report = ctx.ledger.rollbacks.roll_back(ctx.caller, run_id, RollBack(dry_run=True, only=only))
    run = ctx.ledger.runs.get(ctx.caller, run_id)
    return ctx.page("rollback.html", run=run, only=only, **_report_context(ctx, report))


@pages.post("/rollback")
def roll_back(ctx: PageContext) -> Response:
    run_id, skips = ctx.field("run_id"), ctx.field("on_conflict") == "skip"
    request = RollBack(on_conflict="skip" if skips else "stop", only=ctx.text("only"))
    ctx.ledger.rollbacks.roll_back(ctx.caller, run_id, request)
    return ctx.redirect(run_address(run_id))  # That page has the report.


@pages.post("/allowance")
def allow(ctx: PageContext) -> Response:
    fields = {"run_id": ctx.field("run_id"), "message": ctx.text("message")}
    request = Allow.model_validate({**fields, "items": ctx.int_field("items")})
    released = ctx.ledger.allowances.allow(ctx.caller, request).released
    said = f"The run may go ahead. {wording.counted(len(released), 'waiting action')} went ahead."
    return ctx.flash(run_address(request.run_id), said)


@pages.post("/allowance/withdraw")
def withdraw(ctx: PageContext) -> Response:
    request = Withdraw(run_id=ctx.field("run_id"), message=ctx.text("message"))
    ctx.ledger.allowances.withdraw(ctx.caller, request)
    return ctx.flash(run_address(request.run_id), "The allowance is withdrawn.")


def _report_context(ctx: PageContext, report: RollbackReport | None) -> dict[str, Any]:
    if report is None:
        return {"report": None}
    conflicts = report.conflicts[:MOST_SHOWN]
    # Conflicts first, so that truncation never hides them.
    undos = sorted(report.actions, key=lambda it: it.outcome != "conflict")[:MOST_SHOWN]
    return {
        "report": report,
        "undos": [it for it in report.actions if it in undos],
        "conflicts": _side_by_side(ctx, conflicts),
    }


def _side_by_side(ctx: PageContext, conflicts: Sequence[ConflictAnswer]) -> list[dict[str, Any]]:
    def item(conflict: ConflictAnswer) -> Item:
        return conflict.collection or "", conflict.key or ""

    def changes(action_id: str) -> Any:
        wanted = {item(it) for it in conflicts if it.action_id == action_id}
        comparing = ctx.ledger.comparisons
        return or_none(lambda: comparing.executed(ctx.caller, action_id, wanted)) or {}

    made = {id: changes(id) for id in {it.action_id for it in conflicts if it.key is not None}}
    laid_out = []
    for conflict in conflicts:
        change = made.get(conflict.action_id, {}).get(item(conflict))
        states = {"Before": change.before, "After the action": change.after} if change else {}
        if conflict.now:
            states["Now"] = conflict.now
        rows = differences.side_by_side(*states.values())
        laid_out.append({"it": conflict, "headings": list(states), "rows": rows})
    return laid_out
