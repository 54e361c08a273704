"""A rollback or a redo: its dry run first, the reviewer's choices, and its report."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any
from urllib.parse import urlencode

from starlette.datastructures import ImmutableMultiDict
from starlette.responses import Response

from ...application.messages.answers import ConflictAnswer, RedoReport, RewriteReport
from ...application.messages.requests import RollBack, RollBackRuns
from ...application.oversight.messages import Because
from ...domain.errors import InvalidRequest, ResourceUnavailable, StalePreview
from ...domain.secret_values import HIDDEN
from . import differences
from .auth import Pages
from .page_context import PageContext, or_none
from .rendering import run_address

pages = Pages()

MOST_SHOWN = 25
"""The most actions of a report, and the conflicts on one page."""

_SCOPE = ("run_id", "only", "redo", "among", "resource", "since", "until", "with_run")
Scope = ImmutableMultiDict[str, str]


@pages.post("/rollback/check")
def check(ctx: PageContext) -> Response:
    """A POST, since a dry run takes locks on the resource. Its report has an address of its own."""
    scope = _scope(ctx.form)
    if ctx.caller.is_agent:  # It may not open stored reports.
        return _page(ctx, scope, _ask(ctx, scope, dry_run=True), None)
    return ctx.redirect(_dry_run(ctx, scope))


def _dry_run(ctx: PageContext, scope: Scope) -> str:
    try:
        report = _ask(ctx, scope, dry_run=True)
    except ResourceUnavailable:  # Any other resources can go ahead without it.
        report = _ask(ctx, scope, dry_run=True, on_conflict="skip_items")
    # Skipping whole actions can meet more conflicts than skipping items does.
    may_skip = ctx.may("reviewer") and {"ready", "conflict"} <= {
        it.outcome for it in report.actions
    }
    if not may_skip:
        return _address(ctx, scope, report)
    skipping = ctx.ledger.rollbacks.save_report(_ask(ctx, scope, dry_run=True, on_conflict="skip"))
    return f"{_address(ctx, scope, report)}&{urlencode({'skipping': skipping})}"


@pages.get("/rollback/report")
def stored_report(ctx: PageContext) -> Response:
    ctx.caller.require("reviewer", "auditor", to="open a stored report")
    scope = _scope(ctx.request.query_params)
    report = load_report(ctx, ctx.query("report") or "", "redo" in scope)
    skipping = load_report(ctx, ref, "redo" in scope) if (ref := ctx.query("skipping")) else None
    return _page(ctx, scope, report, ctx.url(cursor=None), skipping)


@pages.post("/rollback")
def roll_back(ctx: PageContext) -> Response:
    scope, mode = _scope(ctx.form), ctx.text("on_conflict") or "stop"
    choices = {"resolutions": _resolutions(ctx), "resolve_all": ctx.text("resolve_all")}
    for agent in ctx.form.getlist("pause"):
        ctx.ledger.agents.pause(ctx.caller, agent, Because(reason="Its work is being rolled back."))
    try:
        report = _ask(ctx, scope, on_conflict=mode, digest=ctx.text("digest"), **choices)
    except StalePreview:
        if ctx.caller.is_agent:
            raise
        said = "It changed after it was shown, so nothing was done. This is how it stands now."
        said += " The pause holds." if ctx.form.getlist("pause") else ""
        return ctx.flash(_dry_run(ctx, scope), said, "warn")
    is_one = len(report.run_ids) == 1 or ctx.caller.is_agent  # A run's page has its report.
    return ctx.redirect(run_address(report.run_id) if is_one else _address(ctx, scope, report))


def load_report(ctx: PageContext, ref: str, is_redo: bool) -> RewriteReport:
    return ctx.ledger.rollbacks.report_for(ctx.caller, ref, is_redo=is_redo)


def report_context(
    ctx: PageContext,
    report: RewriteReport | None,
    conflicts: Sequence[ConflictAnswer] | None = None,
) -> dict[str, Any]:
    if report is None:
        return {"report": None}
    # Conflicts first, so that truncation never hides them.
    undos = sorted(report.actions, key=lambda it: it.outcome != "conflict")[:MOST_SHOWN]
    shown = report.conflicts[:MOST_SHOWN] if conflicts is None else conflicts
    return {
        "report": report,
        "is_redo": isinstance(report, RedoReport),
        "undos": [it for it in report.actions if it in undos],
        "conflicts": [_side_by_side(ctx, it, isinstance(report, RedoReport)) for it in shown],
    }


def _scope(fields: ImmutableMultiDict[str, str]) -> Scope:
    return Scope([(name, it) for name, it in fields.multi_items() if name in _SCOPE and it])


def _ask(ctx: PageContext, scope: Scope, **options: Any) -> RewriteReport:
    rollbacks, options["with_runs"] = ctx.ledger.rollbacks, scope.getlist("with_run")
    if among := scope.getlist("among"):
        filters: dict[str, Any] = {
            name: scope[name] for name in ("resource", "since", "until") if name in scope
        }
        many = RollBackRuns.model_validate(options | (filters or {"run_ids": among}))
        return rollbacks.roll_back_runs(ctx.caller, many, among)
    step = rollbacks.redo if "redo" in scope else rollbacks.roll_back
    request = RollBack.model_validate(options | {"only": scope.get("only")})
    return step(ctx.caller, scope.get("run_id", ""), request)


def _resolutions(ctx: PageContext) -> list[Any]:
    try:
        chosen = (it for name, it in ctx.form.multi_items() if name.startswith("choice-") and it)
        return [json.loads(it) for it in chosen]
    except (ValueError, RecursionError):
        raise InvalidRequest("A choice could not be read. Reload the page.") from None


def _address(ctx: PageContext, scope: Scope, report: RewriteReport) -> str:
    ref = ctx.ledger.rollbacks.save_report(report)
    return f"/rollback/report?{urlencode([*scope.multi_items(), ('report', ref)])}"


def _page(
    ctx: PageContext,
    scope: Scope,
    report: RewriteReport,
    address: str | None,
    skipping: RewriteReport | None = None,
) -> Response:
    ledger, caller, page = ctx.ledger, ctx.caller, None
    if address and report.conflicts_cursor and not caller.is_agent:
        page = ledger.rollbacks.conflicts(
            caller, ctx.query("cursor") or report.conflicts_cursor, MOST_SHOWN
        )
    runs = [ledger.runs.get(caller, run_id) for run_id in report.run_ids or [report.run_id]]
    owners = sorted({run.owner for run in runs}) if ctx.may("reviewer") else []
    cards = [or_none(partial(ledger.report_cards.get, caller, name)) for name in owners]
    return ctx.page(
        "rollback.html",
        runs=runs,
        scope=scope,
        skipping=skipping,
        agents=[card.name for card in cards if card and not card.pauses],
        first_page=address if ctx.query("cursor") else None,
        next_page=page and page.next_cursor and f"{address}&cursor={page.next_cursor}",
        **report_context(ctx, report, page.items if page else None),
    )


def _side_by_side(ctx: PageContext, conflict: ConflictAnswer, is_redo: bool) -> dict[str, Any]:
    names = ("Before the rollback", "After it") if is_redo else ("Before", "After the action")
    states = conflict.before, conflict.after, conflict.now
    item = conflict.model_dump(include={"action_id", "collection", "key"})
    takes = [] if conflict.key == HIDDEN else conflict.choices  # The choice for all still applies.
    return {
        "it": conflict,
        "headings": [*names, "Now"],
        "rows": differences.side_by_side(states, ctx.budget),
        "choices": {take: json.dumps(item | {"take": take}) for take in takes},
    }
