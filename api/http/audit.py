"""/v1/audit"""

from collections.abc import Iterable
from datetime import date
from typing import Annotated

from fastapi import Header, Query, Request
from fastapi.responses import StreamingResponse

from ...application.audit import answers
from ...application.audit.ports import Item
from ...application.audit.requests import ExportFormat, ForgetItem, Verify
from ...application.messages.answers import ActionAnswer, EventAnswer, Page
from ...application.messages.requests import Order
from .audit_filters import Time, WhichEvents
from .audit_stream import messages
from .auth import bearer_token
from .calls import ActionId, Cursor, Get, Limit, Post
from .routing import router_for

router = router_for("audit", prefix="/v1/audit")

_LAST_POSITION = 10**17
_MEDIA_TYPES = {"jsonl": "application/x-ndjson", "csv": "text/csv"}


@router.get("/events")
def list_events(
    call: Get,
    where: WhichEvents,
    cursor: Cursor = None,
    limit: Limit = 100,
    order: Order = "oldest",
) -> Page[EventAnswer]:
    return call.ledger.actions.events(call.caller, where, cursor, limit, order)


@router.get(
    "/stream",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/event-stream": {}}}},
)
def stream_events(
    call: Get,
    request: Request,
    where: WhichEvents,
    after: Annotated[int | None, Query(ge=0, le=_LAST_POSITION)] = None,
    last_event_id: Annotated[int | None, Header(ge=0, le=_LAST_POSITION)] = None,
    follow: Annotated[bool, Query(description="With false, it ends once it is up to date.")] = True,
) -> StreamingResponse:
    """Events as they happen: after `Last-Event-ID`, or else after `after`, or else from now."""
    after = after if last_event_id is None else last_event_id
    start = call.ledger.history.start_of_stream(call.caller, where, after)
    token = bearer_token(request.headers) if "authorization" in request.headers else None
    return StreamingResponse(
        messages(call, token, where, start, follow=follow),
        media_type="text/event-stream",
        headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"},
    )


@router.get("/blame")
def blame_item(
    call: Get,
    resource: str,
    collection: str,
    key: str,
    attempts: Annotated[bool, Query(description="Also actions that did not execute.")] = False,
    cursor: Cursor = None,
    limit: Limit = 100,
    order: Order = "oldest",
) -> Page[answers.BlameAnswer]:
    """Every action that changed one row, file or message."""
    item = Item(resource, collection, key)
    return call.ledger.blame.of(call.caller, item, cursor, limit, order, attempts=attempts)


@router.get("/events-in-words")
def list_events_in_words(
    call: Get,
    where: WhichEvents,
    cursor: Cursor = None,
    limit: Limit = 100,
    order: Order = "oldest",
) -> Page[answers.TimelineAnswer]:
    """Each with a summary, and the reason or message that came with it."""
    return call.ledger.history.in_words(call.caller, where, cursor, limit, order)


@router.get("/timeline")
def get_timeline(
    call: Get, run_id: str, cursor: Cursor = None, limit: Limit = 100
) -> Page[answers.TimelineAnswer]:
    return call.ledger.history.timeline(call.caller, run_id, cursor, limit)


@router.get("/actions/{id}")
def get_past_action(call: Get, id: ActionId, at: Time) -> ActionAnswer:
    """The action as it stood at a past moment."""
    return call.ledger.history.action_at(call.caller, id, at)


@router.get("/runs/{run_id:path}")
def get_past_run(call: Get, run_id: str, at: Time) -> answers.PastRunAnswer:
    """The run as it stood at a past moment."""
    return call.ledger.history.run_at(call.caller, run_id, at)


@router.get("/totals")
def list_totals(
    call: Get,
    principal: str | None = None,
    first_day: date | None = None,
    last_day: date | None = None,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Page[answers.TotalsAnswer]:
    """By day, in UTC, and by proposer."""
    reports = call.ledger.reports
    return reports.totals(call.caller, principal, first_day, last_day, cursor, limit)


@router.get(
    "/export",
    response_class=StreamingResponse,
    responses={200: {"content": {kind: {} for kind in _MEDIA_TYPES.values()}}},
)
def export_events(
    call: Get, where: WhichEvents, format: ExportFormat = "jsonl", contents: bool = False
) -> StreamingResponse:
    """With no filter, JSON Lines start with a signed checkpoint and can be verified offline."""
    chunks = call.ledger.reports.export(call.caller, where, format, contents=contents)
    return export_download(chunks, format)


def export_download(chunks: Iterable[bytes], format: ExportFormat) -> StreamingResponse:
    headers = {"Content-Disposition": f'attachment; filename="ledger.{format}"'}
    return StreamingResponse(chunks, media_type=_MEDIA_TYPES[format], headers=headers)


@router.post("/rebuild")
def rebuild_views(call: Post) -> answers.RebuildAnswer:
    return call.ledger.reports.rebuild(call.caller)


@router.post("/forget-item")
def forget_item(call: Post, request: ForgetItem) -> answers.ItemErasureAnswer:
    """The key is in the body, so that no access log has it. A repeat erases nothing more."""
    return call.ledger.item_eraser.forget(call.caller, request)


@router.get("/key")
def get_public_key(call: Get) -> answers.KeyAnswer:
    return call.ledger.proof.key(call.caller)


@router.get("/checkpoint")
def get_latest_checkpoint(call: Get) -> answers.CheckpointAnswer:
    return call.ledger.proof.latest_checkpoint(call.caller)


@router.post("/checkpoint")
def make_checkpoint(call: Post) -> answers.CheckpointAnswer:
    return call.ledger.proof.checkpoint(call.caller)


@router.get("/inclusion")
def prove_inclusion(call: Get, position: int, size: int | None = None) -> answers.ProofAnswer:
    """RFC 6962's proof that an event is among the first `size`."""
    return call.ledger.proof.inclusion(call.caller, position, size)


@router.get("/consistency")
def prove_consistency(call: Get, earlier: int, size: int | None = None) -> answers.ProofAnswer:
    """RFC 6962's proof that the log has only grown between two sizes."""
    return call.ledger.proof.consistency(call.caller, earlier, size)


@router.post("/verify")
def verify_store(call: Post, request: Verify = Verify()) -> answers.Verification:
    """A record that was changed is a report, not an error."""
    return call.ledger.proof.verify(call.caller, request)
