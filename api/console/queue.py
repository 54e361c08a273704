"""The review queue, bulk decisions, and `/pulse`, which pages poll for changes."""

import json
from collections import Counter
from hashlib import sha256

from starlette.responses import JSONResponse, Response

from ...application.messages.answers import ActionAnswer
from ...application.messages.requests import Approve, Decline
from ...application.ports.store import EventFilter
from ...application.review.queue import LANES
from ...domain.errors import InvalidRequest, LedgerError
from . import differences, wording
from .auth import Pages
from .decisions import HELD_UP, stands_approved
from .page_context import PageContext, or_none

pages = Pages()

PAGE = 50
MOST_SUMMARISED = 100
"""The queue shows the first change of an action that has no more items than this."""


@pages.get("/")
def queue(ctx: PageContext) -> Response:
    mark = ctx.position(EventFilter())  # Read first, so that a change during rendering is noticed.
    starts = {lane: ctx.int_query(lane) for lane in LANES}
    lanes = {lane: ctx.ledger.queue.lane(ctx.caller, lane, starts[lane], PAGE) for lane in LANES}
    likeness = {action.id: _similarity_key(action) for action in lanes["undecided"]}
    return ctx.page(
        "queue.html",
        mark=mark,
        lanes=lanes,
        starts=starts,
        size=PAGE,
        glimpses={action.id: _summary(ctx, action) for action in lanes["undecided"]},
        likeness=likeness,
        alike=Counter(likeness.values()),
    )


@pages.get("/pulse")
def pulse(ctx: PageContext) -> Response:
    about = EventFilter(ctx.query("run"), ctx.query("action"))
    sizes = ctx.ledger.queue.sizes(ctx.caller)
    answer = {"mark": ctx.position(about), "waiting": sizes["undecided"] + sizes["unknown"]}
    if about.run_id:
        answer["undone"] = ctx.ledger.runs.undone_count(ctx.caller, about.run_id)
    return JSONResponse(answer)


@pages.post("/decide")
def decide_several(ctx: PageContext) -> Response:
    """Decide each action separately, on its own digest. A refusal does not stop the rest."""
    verb, message = ctx.field("verb"), ctx.text("message")
    chosen = dict(value.partition(":")[::2] for value in ctx.form.getlist("chosen"))
    if verb not in ("approve", "reject") or not 0 < len(chosen) <= PAGE:
        raise InvalidRequest(f"Choose from 1 to {PAGE} actions, then approve or reject them.")
    ledger, caller = ctx.ledger, ctx.caller
    outcomes, refusals = Counter[str](), Counter[tuple[bool, str]]()
    # Approving executes, so they go in the order in which they were proposed.
    for id in sorted(chosen, key=lambda id: ledger.actions.action(caller, id).proposed_at):
        try:
            if verb == "approve":
                done = ledger.decisions.approve(
                    caller, id, Approve(digest=chosen[id], message=message)
                )
            else:
                done = ledger.decisions.reject(caller, id, Decline(message=message))
        except LedgerError as error:
            refusals[stands_approved(ctx, id), error.detail] += 1
        else:
            outcomes[done.status] += 1
    said = [f"{wording.label(it)}: {wording.counted(n, 'action')}." for it, n in outcomes.items()]
    for (is_approved, detail), number in refusals.items():
        some = wording.counted(number, "action")
        said.append(
            f"{some}: {HELD_UP} {detail}" if is_approved else f"Not done for {some}: {detail}"
        )
    went_well = not refusals and not outcomes.keys() & {"failed", "unknown"}
    return ctx.flash("/", " ".join(said), "good" if went_well else "warn")


def _summary(ctx: PageContext, action: ActionAnswer) -> str | None:
    total = action.preview.affected_count if action.preview else 0
    if not 0 < total <= MOST_SUMMARISED or action.status == "blocked":
        return None
    first = or_none(lambda: ctx.ledger.actions.changes(ctx.caller, action.id, None, 1))
    if not (first and first.items):
        return None
    return differences.summary(first.items[0]) + (f", and {total - 1} more" if total > 1 else "")


def _similarity_key(action: ActionAnswer) -> str:
    """Equal for one proposer's actions that do the same kind of thing, with the same verdict."""
    shape = [
        (count.collection, bool(count.inserted), bool(count.updated), bool(count.deleted))
        for count in wording.counts_of(action)
    ]
    risks = sorted((risk.category, risk.severity) for risk in action.validation.risks)
    kind = action.proposer, action.resource, action.operation, action.validation.validation_level
    return sha256(json.dumps([kind, shape, risks]).encode()).hexdigest()[:12]
