"""An action's page: all that a person needs to decide."""

from typing import Any

from starlette.responses import Response

from ...application.messages.answers import ActionAnswer, Count
from ...application.ports.store import EventFilter
from ...application.review.comparisons import Item
from ...domain.action import UNDECIDED
from ...domain.bound import TERMS
from ...domain.errors import ContentsUnavailable, Forbidden
from . import differences, makers, wording
from .auth import Pages
from .page_context import PageContext, or_none
from .reach import reach

pages = Pages()

PAGE = 25
HISTORY = 50


@pages.get("/actions/{id}")
def action(ctx: PageContext, id: str) -> Response:
    ledger, caller, about = ctx.ledger, ctx.caller, EventFilter(action_id=id)
    history = ledger.actions.events(caller, about, None, HISTORY, "newest").items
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
        overrides=ledger.makers.progress.overrides(caller, action.id),
        remarks=_remarks(ctx, action, changes["tables"]),
        **changes,
    )


def _changes(ctx: PageContext, action: ActionAnswer, counts: list[Count]) -> dict[str, Any]:
    """One page of one collection's changes, read without loading the whole effect."""
    tab = min(ctx.int_query("tab"), max(len(counts) - 1, 0))
    shown: dict[str, Any] = {"tab": tab, "size": PAGE, "tables": [], "hidden": None, "start": 0}
    if not counts or not (source := action.result or action.preview):
        return shown
    total, earlier = _total(counts[tab]), source.changes[: source.changes.index(counts[tab])]
    start = min(max(ctx.int_query("page") - 1, 0), max(total - 1, 0) // PAGE) * PAGE
    cursor, size = str(sum(map(_total, earlier)) + start), min(PAGE, total - start)
    try:
        changes = ctx.ledger.actions.changes(ctx.caller, action.id, cursor, size).items
    except (Forbidden, ContentsUnavailable) as error:
        return shown | {"hidden": error.detail}
    return shown | {"tables": differences.tables(changes), "start": start}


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
