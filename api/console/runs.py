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
from .page_context import PageContext, if_allowed
from .rendering import run_address

pages = Pages()

RUNS, EVENTS = 50, 200
MOST_SHOWN = 25
"""Of a report's actions, and of its conflicts."""

_ROUTINE = {"action.held", "action.execution_started", "action.compensation_started"}
_ROUTINE |= {"run.rollback_went_ahead", "run.contents_copied"}
_TOLD = ("action.", "run.", "refusal.")
"""A maker's own events are summed up in its card."""


@pages.get("/runs")
def runs(ctx: PageContext) -> Response:
    mark = ctx.mark(EventFilter())
    found = ctx.ledger.runs.list(ctx.caller, ctx.asked("cursor"), RUNS, "newest")
    return ctx.page("runs.html", mark=mark, runs=found)


@pages.get("/runs/{run_id:path}")
def run(ctx: PageContext, run_id: str) -> Response:
    ledger, caller, mark = ctx.ledger, ctx.caller, ctx.mark(EventFilter(run_id))
    timeline = ledger.history.timeline(caller, run_id, ctx.asked("cursor"), EVENTS)
    events = [it for it in timeline.items if it.type.startswith(_TOLD) and it.type not in _ROUTINE]
    proposed = [it.action_id for it in events if it.action_id and it.type == "action.proposed"]
    finished = EventFilter(run_id, types=[RollbackFinished.TOPIC])
    last = ledger.actions.events(caller, finished, None, 1, "newest").items
    report = (
        if_allowed(lambda: ledger.rollbacks.load_report(last[0].data["report"])) if last else None
    )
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
        **_laid_out(ctx, report),
    )


@pages.post("/rollback/check")
def check(ctx: PageContext) -> Response:
    """A POST, since a dry run takes locks on the resource."""
    run_id, only = ctx.field("run_id"), ctx.words("only")
    report = ctx.ledger.rollbacks.roll_back(ctx.caller, run_id, RollBack(dry_run=True, only=only))
    run = ctx.ledger.runs.get(ctx.caller, run_id)
    return ctx.page("rollback.html", run=run, only=only, **_laid_out(ctx, report))


@pages.post("/rollback")
def roll_back(ctx: PageContext) -> Response:
    run_id, skips = ctx.field("run_id"), ctx.field("on_conflict") == "skip"
    request = RollBack(on_conflict="skip" if skips else "stop", only=ctx.words("only"))
    ctx.ledger.rollbacks.roll_back(ctx.caller, run_id, request)
    return ctx.go(run_address(run_id))  # That page has the report.


@pages.post("/allowance")
def allow(ctx: PageContext) -> Response:
    fields = {"run_id": ctx.field("run_id"), "message": ctx.words("message")}
    request = Allow.model_validate({**fields, "items": ctx.whole("items")})
    released = ctx.ledger.allowances.allow(ctx.caller, request).released
    said = f"The run may go ahead. {wording.counted(len(released), 'waiting action')} went ahead."
    return ctx.tell(run_address(request.run_id), said)


@pages.post("/allowance/withdraw")
def withdraw(ctx: PageContext) -> Response:
    request = Withdraw(run_id=ctx.field("run_id"), message=ctx.words("message"))
    ctx.ledger.allowances.withdraw(ctx.caller, request)
    return ctx.tell(run_address(request.run_id), "The allowance is withdrawn.")


def _laid_out(ctx: PageContext, report: RollbackReport | None) -> dict[str, Any]:
    if report is None:
        return {"report": None}
    conflicts = report.conflicts[:MOST_SHOWN]
    # What went wrong must be among those shown, however long the run is.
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
        return if_allowed(lambda: comparing.executed(ctx.caller, action_id, wanted)) or {}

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
