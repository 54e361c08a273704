"""An action's page: all that a person needs to decide."""

import json
from typing import Any

from starlette.responses import Response

from ...application.common.lookups import full_action_id
from ...application.messages.answers import ActionAnswer, ChangeAnswer, Count
from ...application.ports.store import EventFilter
from ...application.review.column_summaries import ColumnSummary
from ...application.review.comparisons import Item
from ...application.review.file_texts import is_file
from ...domain.action import UNDECIDED
from ...domain.bound import TERMS
from ...domain.errors import ContentsUnavailable, Forbidden, NotFound
from . import differences, editing, makers, values, wording
from .auth import Pages
from .page_context import PageContext, or_none
from .reach import reach

pages = Pages()

PAGE = 25
HISTORY = 50
SUMMARISED_AT_ONCE = 2_000
"""The summary by column of a larger update is fetched after its page, as it reads every row."""


@pages.get("/actions/{id}")
def action(ctx: PageContext, id: str) -> Response:
    ledger, caller = ctx.ledger, ctx.caller
    id = full_action_id(ledger.store, id, caller)
    about = EventFilter(action_id=id)
    history = ledger.history.in_words(caller, about, None, HISTORY, "newest").items
    action = ledger.actions.action(caller, id)
    counts, described, drift = wording.counts_of(action), None, None
    if len(counts) > 1:
        described = or_none(lambda: ledger.resources.describe(caller, action.resource))
    # Comparing reads both effects whole, which turning a page should not do again.
    if action.stale_preview and action.status in UNDECIDED and not ctx.query("page"):
        drift = or_none(lambda: ledger.comparisons.drift(caller, id))
    changes = _changes(ctx, action, counts)
    return ctx.page(
        "action.html",
        mark=history[0].position if history else 0,
        action=action,
        counts=counts,
        reach=reach(counts, described),
        drift=drift,
        history=history[::-1],
        run=ledger.runs.get(caller, action.run_id),
        periods=ledger.periods,
        limits=ledger.limits,
        bound=ledger.bounds.get(caller, id)
        if any(it.bound_of for it in action.approvals)
        else None,
        bound_terms=TERMS,
        differences=differences,
        fields=editing.fields_of(action) if action.status in UNDECIDED else [],
        overrides=ledger.makers.progress.overrides(caller, action.id),
        remarks=_remarks(ctx, action, changes["tables"]),
        **changes,
    )


@pages.get("/actions/{id}/items/{place}")
def item(ctx: PageContext, id: str, place: str) -> Response:
    """All of one item. `place` counts through the effect, so it holds for one preview only."""
    action = ctx.ledger.actions.action(ctx.caller, id)
    if moved := _moved_on(ctx, action):
        return moved
    if not (found := ctx.ledger.actions.changes(ctx.caller, id, place, 1).items):
        raise NotFound("This action has no such item.")
    change = ctx.ledger.file_texts.filled(ctx.caller, action, found[0])
    if ctx.query("download"):
        return _download(change.model_dump(), f"{action.id[:8]}-item.json")
    [table] = differences.tables([change], values.WHOLE)
    return ctx.page("action_item.html", action=action, table=table)


@pages.get("/actions/{id}/proposal")
def proposal(ctx: PageContext, id: str) -> Response:
    action = ctx.ledger.actions.action(ctx.caller, id)
    whole = {"params": action.params, "output": action.result and action.result.output}
    return _download(whole, f"{action.id[:8]}.json")


@pages.get("/actions/{id}/columns")
def columns(ctx: PageContext, id: str) -> Response:
    name = ctx.query("collection") or ""
    summaries = ctx.ledger.comparisons.by_column(ctx.caller, id, name)
    action = ctx.ledger.actions.action(ctx.caller, id)
    return _moved_on(ctx, action) or ctx.page(
        "action_columns.html", action=action, summaries=summaries
    )


def _moved_on(ctx: PageContext, action: ActionAnswer) -> Response | None:
    if ctx.query("seen") in (None, action.state):
        return None
    said = "This action has changed since its page was shown. This is how it stands now."
    return ctx.flash(f"/actions/{action.id}", said, "warn")


def _download(value: object, name: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(json.dumps(value, indent=2), headers=headers, media_type="application/json")


def _changes(ctx: PageContext, action: ActionAnswer, counts: list[Count]) -> dict[str, Any]:
    """One page of one collection's changes, read without loading the whole effect."""
    tab = min(ctx.int_query("tab"), max(len(counts) - 1, 0))
    shown: dict[str, Any] = {"tab": tab, "size": PAGE, "tables": [], "hidden": None, "start": 0}
    shown |= {"summaries": [], "item_pages": []}
    if not counts or not (source := action.result or action.preview):
        return shown
    total, earlier = _total(counts[tab]), source.changes[: source.changes.index(counts[tab])]
    start = min(max(ctx.int_query("page") - 1, 0), max(total - 1, 0) // PAGE) * PAGE
    first, size = sum(map(_total, earlier)) + start, min(PAGE, total - start)
    try:
        changes = ctx.ledger.actions.changes(ctx.caller, action.id, str(first), size).items
    except (Forbidden, ContentsUnavailable) as error:
        return shown | {"hidden": error.detail}
    if action.operation == "write":
        changes = [ctx.ledger.file_texts.filled(ctx.caller, action, it) for it in changes]
    address = f"/actions/{action.id}/items/{{}}?seen={action.state}"
    return shown | {
        "tables": differences.tables(changes),
        "start": start,
        "item_pages": [address.format(first + at) for at in range(len(changes))],
        "summaries": _summaries(ctx, action, counts[tab], changes) if start == 0 else [],
    }


def _summaries(
    ctx: PageContext, action: ActionAnswer, count: Count, changes: list[ChangeAnswer]
) -> list[ColumnSummary] | None:
    """None if it is to be fetched later."""
    if count.updated < 10 or ctx.caller.is_agent or any(is_file(it.after) for it in changes):
        return []
    if _total(count) > SUMMARISED_AT_ONCE:
        return None
    return ctx.ledger.comparisons.by_column(ctx.caller, action.id, count.collection)


def _remarks(
    ctx: PageContext, action: ActionAnswer, tables: list[differences.Table]
) -> dict[Item, differences.Remark]:
    """For the items on the page: why a sweep chose them, and whether a risk applies to them."""
    if action.status not in UNDECIDED:
        return {}
    found, target = makers.findings_for(ctx, action), action.preview and action.preview.target
    # Only this alternative lists every item that is safe.
    only_safe = [it for it in action.validation.alternatives if it.action == "only_safe"]
    safe, remarks = set(only_safe[0].safe_entity_ids if only_safe else ()), {}
    for item in ((table.collection, row.key) for table in tables for row in table.rows):
        if safe and item[0] == target and item[1] not in safe:
            why = found[item].text if item in found else ""
            remarks[item] = differences.Remark("At risk", why, "high")
        elif item in found:
            remarks[item] = found[item]
    return remarks


def _total(count: Count) -> int:
    return count.inserted + count.updated + count.deleted
