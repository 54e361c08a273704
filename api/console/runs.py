"""Runs: finding one, its timeline, and its allowance."""

from datetime import UTC, datetime, timedelta
from typing import get_args

from starlette.responses import Response

from ...application.oversight.messages import Allow, Withdraw
from ...application.ports.store import EventFilter, RunFilter
from ...domain.action_events import PartlyCompensated
from ...domain.errors import InvalidRequest
from ...domain.run import RedoFinished, RollbackFinished, RunStatus
from . import wording
from .auth import Pages
from .page_context import PageContext, or_none
from .rendering import run_address
from .rollbacks import load_report, report_context

pages = Pages()

RUNS, EVENTS = 50, 200
SPANS = {
    "1": "The last hour",
    "6": "The last 6 hours",
    "24": "The last 24 hours",
    "168": "The last 7 days",
}
"""The periods by which runs are filtered, keyed by their length in hours."""

_ROUTINE = {
    "action.held", "action.execution_started", "action.compensation_started",
    "action.redo_started", "run.rollback_went_ahead", "run.contents_copied",
}  # fmt: skip
_SHOWN_TYPES = ("action.", "run.", "refusal.")
"""Makers' events are left out of the timeline, since the page summarises them."""


@pages.get("/runs")
def runs(ctx: PageContext) -> Response:
    mark, where = ctx.position(EventFilter()), _filter(ctx)
    found = ctx.ledger.runs.list(ctx.caller, ctx.query("cursor"), RUNS, "newest", where)
    undoable = [it.run_id for it in found.items if it.undoable_until and it.counts.get("executed")]
    times = {"since": where.since, "until": where.until}
    narrowing = [(name, it.isoformat()) for name, it in times.items() if it]
    narrowing += [("resource", where.resource)] if where.resource else []
    return ctx.page(
        "runs.html",
        mark=mark,
        runs=found,
        is_filtered=where != RunFilter(),
        undoable=undoable,
        scope=[*(("among", id) for id in undoable), *narrowing],
        statuses=get_args(RunStatus),
        spans=SPANS,
    )


@pages.get("/runs/{run_id:path}")
def run(ctx: PageContext, run_id: str) -> Response:
    ledger, caller, mark = ctx.ledger, ctx.caller, ctx.position(EventFilter(run_id))
    timeline = ledger.history.timeline(caller, run_id, ctx.query("cursor"), EVENTS)
    events = [
        it for it in timeline.items if it.type.startswith(_SHOWN_TYPES) and it.type not in _ROUTINE
    ]
    proposed = [it.action_id for it in events if it.action_id and it.type == "action.proposed"]
    finished = EventFilter(run_id, types=[RollbackFinished.TOPIC, RedoFinished.TOPIC])
    last = ledger.actions.events(caller, finished, None, 1, "newest").items
    is_redo = bool(last) and last[0].type == RedoFinished.TOPIC
    report = or_none(lambda: load_report(ctx, last[0].data["report"], is_redo)) if last else None
    partly = EventFilter(run_id, types=[PartlyCompensated.TOPIC])
    run, progress = ledger.runs.get(caller, run_id), ledger.makers.progress.of_run(caller, run_id)
    return ctx.page(
        "run.html",
        mark=mark,
        run=run,
        events=events,
        next_cursor=timeline.next_cursor,
        actions={id: ledger.actions.action(caller, id) for id in proposed},
        waiting_ids=ledger.actions.waiting_ids(caller, run_id),
        bounds=ledger.bounds.of_run(caller, run_id),
        allowance=ledger.allowances.get(caller, run_id),
        coordination=progress.coordination,
        plan=progress.plan,
        finished=last[0] if last else None,
        can_redo=bool(
            run.counts.get("compensated")
            or ledger.actions.events(caller, partly, None, 1, "newest").items
        ),
        **report_context(ctx, report),
    )


@pages.post("/allowance")
def allow(ctx: PageContext) -> Response:
    fields = {"run_id": ctx.field("run_id"), "message": ctx.text("message"), "seen": ctx.seen}
    request = Allow.model_validate({**fields, "items": ctx.int_field("items")})
    released = ctx.ledger.allowances.allow(ctx.caller, request).released
    said = f"The run may go ahead. {wording.counted(len(released), 'waiting action')} went ahead."
    return ctx.flash(run_address(request.run_id), said)


@pages.post("/allowance/withdraw")
def withdraw(ctx: PageContext) -> Response:
    request = Withdraw(run_id=ctx.field("run_id"), message=ctx.text("message"), seen=ctx.seen)
    ctx.ledger.allowances.withdraw(ctx.caller, request)
    return ctx.flash(run_address(request.run_id), "The allowance is withdrawn.")


def _filter(ctx: PageContext) -> RunFilter:
    hours, status = ctx.query("hours"), ctx.query("status")
    if hours not in (None, *SPANS) or status not in (None, *get_args(RunStatus)):
        raise InvalidRequest("Choose the time and the status from their lists.")
    starts = [
        _time(ctx, "since"),
        ctx.ledger.clock.now() - timedelta(hours=int(hours)) if hours else None,
    ]
    table = ctx.query("table")
    return RunFilter(
        owner=(ctx.query("principal") or "").strip() or None,
        statuses=tuple(it for it in get_args(RunStatus) if it == status),
        resource=ctx.query("resource"),
        collection=table and ctx.ledger.blame.collection_named(ctx.caller, table),
        since=max(filter(None, starts), default=None),
        until=_time(ctx, "until"),
    )


def _time(ctx: PageContext, name: str) -> datetime | None:
    if (text := ctx.query(name)) is None:
        return None
    try:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or ctx.zone).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InvalidRequest(f"Give a date and a time for '{name}'.") from None
