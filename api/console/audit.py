"""The record: filters, an item's history, export and verification."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Any, get_args

from starlette.responses import Response

from ...application.audit.ports import Item
from ...application.audit.requests import ExportFormat, Verify
from ...application.ports.store import EventFilter
from ...domain.action import Status
from ...domain.aggregate import EVENT_TYPES
from ...domain.errors import InvalidRequest
from ...domain.verdict import LEVELS
from ..http.audit import export_download
from ..http.audit_filters import event_filter
from . import differences
from .auth import Pages
from .page_context import PageContext, or_none

pages = Pages()

EVENTS, TOUCHES = 50, 20

_ONE = ("run_id", "action_id", "principal", "resource", "collection", "key", "overridden")
_SEVERAL = ("type", "status", "level")


@pages.get("/audit")
def events(ctx: PageContext) -> Response:
    ledger, caller, where = ctx.ledger, ctx.caller, _filter(ctx)
    found = ledger.history.in_words(caller, where, ctx.query("cursor"), EVENTS, "newest")
    unmatched = None if found.items else where.collection
    return ctx.page(
        "audit.html",
        events=found,
        hint=unmatched and ledger.blame.hint_for(caller, unmatched),
        is_filtered=where != EventFilter(),
        checkpoint=or_none(lambda: ledger.proof.latest_checkpoint(caller)),
        log_size=ctx.position(EventFilter()),
        choices={"type": sorted(EVENT_TYPES), "status": get_args(Status), "level": LEVELS},
    )


@pages.get("/audit/item")
def item(ctx: PageContext) -> Response:
    resource, collection, key = map(ctx.query, ("resource", "collection", "key"))
    touches = hint = None
    if resource and collection and key:
        asked, cursor = Item(resource, collection, key), ctx.query("cursor")
        blame = ctx.ledger.blame
        touches = blame.of(ctx.caller, asked, cursor, TOUCHES, "newest", attempts=True)
        hint = None if touches.items else blame.hint_for(ctx.caller, collection)
    return ctx.page("item.html", touches=touches, hint=hint, differences=differences)


@pages.get("/audit/export")
def export(ctx: PageContext) -> Response:
    format: ExportFormat = "csv" if ctx.query("format") == "csv" else "jsonl"
    return export_download(ctx.ledger.reports.export(ctx.caller, _filter(ctx), format), format)


@pages.post("/audit/verify")
def verify(ctx: PageContext) -> Response:
    kept = ctx.text("checkpoint")
    request = Verify(checkpoints=[f"{kept}\n"] if kept else [], key=ctx.text("key"))
    return ctx.page("verified.html", it=ctx.ledger.proof.verify(ctx.caller, request))


@pages.post("/audit/checkpoint")
def checkpoint(ctx: PageContext) -> Response:
    signed = ctx.ledger.proof.checkpoint(ctx.caller)
    return ctx.flash("/audit", f"A checkpoint of {signed.size:,} events is signed.")


def _filter(ctx: PageContext) -> EventFilter:
    given: dict[str, Any] = {name: it for name in _ONE if (it := ctx.query(name))}
    given |= {name: [it] for name in _SEVERAL if (it := ctx.query(name))}
    if first := ctx.query("from"):
        given["since"] = _midnight(ctx, first, 0)
    if last := ctx.query("to"):
        given["until"] = _midnight(ctx, last, 1)
    if "collection" in given:
        given["collection"] = ctx.ledger.blame.collection_named(ctx.caller, given["collection"])
    # A pasted name often has a space at its end, but a key or a run's ID can really have one.
    bare = {name: it.strip() or it for name, it in given.items() if isinstance(it, str)}
    exact, trimmed = event_filter(given), event_filter(given | bare)
    return exact if exact == trimmed or ctx.position(exact) else trimmed


def _midnight(ctx: PageContext, day: str, days_later: int) -> datetime:
    try:
        that_day = date.fromisoformat(day) + timedelta(days_later)
        return datetime.combine(that_day, time(), ctx.zone).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InvalidRequest(f"'{day[:40]}' is not a day. Write it as 2026-01-31.") from None
