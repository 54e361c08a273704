"""The review queue, bulk decisions, and `/pulse`, which pages poll for changes."""

import json
from collections import Counter
from hashlib import sha256
from urllib.parse import urlencode

from starlette.responses import JSONResponse, Response

from ...application.messages.answers import ActionAnswer
from ...application.messages.requests import Approve, Decline
from ...application.ports.store import EventFilter
from ...application.review.queue import LANES
from ...domain.errors import InvalidRequest, LedgerError
from . import differences, values, wording
from .auth import Pages
from .decisions import HELD_UP, stands_approved
from .page_context import PageContext, or_none

pages = Pages()

PAGE = 50
MOST_SUMMARISED, MOST_LISTED = 100, 10
"""The queue shows `MOST_LISTED` items of an action that has at most `MOST_SUMMARISED`."""

_OUTCOMES = {"pending": "Approved, and waiting for someone else"}


@pages.get("/")
def queue(ctx: PageContext) -> Response:
    mark = ctx.position(EventFilter())  # Read first, so that a change during rendering is noticed.
    starts = {lane: ctx.int_query(lane) for lane in LANES}
    lanes = {lane: ctx.ledger.queue.lane(ctx.caller, lane, starts[lane], PAGE) for lane in LANES}
    likeness = {action.id: _similarity_key(action) for action in lanes["undecided"]}
    glimpses = {action.id: _first_items(ctx, action) for action in lanes["undecided"]}
    refused = ctx.request.query_params.getlist("refused")[:PAGE]
    return ctx.page(
        "queue.html",
        mark=mark,
        lanes=lanes,
        starts=starts,
        size=PAGE,
        glimpses=glimpses,
        refused=[ctx.ledger.actions.action(ctx.caller, id) for id in refused],
        differences=differences,
        likeness=likeness,
        alike=Counter(likeness.values()),
    )


@pages.get("/pulse")
def pulse(ctx: PageContext) -> Response:
    about = EventFilter(ctx.query("run"), ctx.query("action"))
    sizes = ctx.ledger.queue.sizes(ctx.caller)
    agent = ctx.query("agent")
    answer: dict[str, object] = {
        "mark": str(ctx.ledger.agents.state(ctx.caller, agent)) if agent else ctx.position(about),
        "waiting": sizes["undecided"] + sizes["unknown"],
        "freezes": ctx.mark_of(ctx.ledger.freezes.standing(ctx.caller)),
    }
    if about.run_id:
        answer["undone"] = ctx.ledger.runs.undone_count(ctx.caller, about.run_id)
    return JSONResponse(answer)


@pages.post("/decide")
def decide_several(ctx: PageContext) -> Response:
    """Decide each action separately, as it was shown. A refusal does not stop the rest."""
    verb, message = ctx.field("verb"), ctx.text("message")
    chosen = dict(value.partition(":")[::2] for value in ctx.form.getlist("chosen"))
    if verb not in ("approve", "reject") or not 0 < len(chosen) <= PAGE:
        raise InvalidRequest(f"Choose from 1 to {PAGE} actions, then approve or reject them.")
    ledger, caller = ctx.ledger, ctx.caller
    outcomes, refusals, unfinished = Counter[str](), Counter[tuple[bool, str]](), []
    # Approving executes, so they go in the order in which they were proposed.
    for id in sorted(chosen, key=lambda id: ledger.actions.action(caller, id).proposed_at):
        digest, _, seen = chosen[id].partition(":")
        try:
            if verb == "approve":
                request = Approve(digest=digest, message=message, seen=seen or None)
                done = ledger.decisions.approve(caller, id, request)
            else:
                done = ledger.decisions.reject(
                    caller, id, Decline(message=message, seen=seen or None)
                )
        except LedgerError as error:
            refusals[stands_approved(ctx, id), error.detail] += 1
            unfinished.append(id)
        else:
            outcomes[_OUTCOMES.get(done.status) or wording.label(done.status)] += 1
            unfinished += [id] if done.status in ("failed", "unknown") else []
    said = [f"{words}: {wording.counted(n, 'action')}." for words, n in outcomes.items()]
    for (is_approved, detail), number in refusals.items():
        some = wording.counted(number, "action")
        said.append(
            f"{some}: {HELD_UP} {detail}" if is_approved else f"Not done for {some}: {detail}"
        )
    address = f"/?{urlencode({'refused': unfinished}, doseq=True)}" if unfinished else "/"
    return ctx.flash(address, " ".join(said), "warn" if unfinished else "good")


def _first_items(ctx: PageContext, action: ActionAnswer) -> list[differences.Table]:
    total = action.preview.affected_count if action.preview else 0
    if not 0 < total <= MOST_SUMMARISED or action.status == "blocked":
        return []
    first = or_none(lambda: ctx.ledger.actions.changes(ctx.caller, action.id, None, MOST_LISTED))
    return differences.tables(first.items, values.BRIEF) if first else []


def _similarity_key(action: ActionAnswer) -> str:
    """Equal for one proposer's actions that do the same kind of thing, with the same verdict."""
    shape = [
        (count.collection, bool(count.inserted), bool(count.updated), bool(count.deleted))
        for count in wording.counts_of(action)
    ]
    risks = sorted((risk.category, risk.severity) for risk in action.validation.risks)
    kind = action.proposer, action.resource, action.operation, action.validation.validation_level
    return sha256(json.dumps([kind, shape, risks]).encode()).hexdigest()[:12]
