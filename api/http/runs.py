"""/v1/runs"""

from typing import Annotated

from fastapi import Query

from ...application.messages.answers import Page, PurgeAnswer, RedoReport, RollbackReport, RunAnswer
from ...application.messages.requests import Order, RollBack
from ...application.ports.store import RunFilter
from ...domain.run import RunStatus
from .audit_filters import MOST_VALUES, Time
from .calls import Cursor, Get, Limit, Post
from .routing import router_for

router = router_for("runs", prefix="/v1/runs")


@router.get("")
def list_runs(
    call: Get,
    cursor: Cursor = None,
    limit: Limit = 100,
    order: Order = "oldest",
    principal: Annotated[str | None, Query(description="The run's owner.")] = None,
    status: Annotated[list[RunStatus] | None, Query(max_length=MOST_VALUES)] = None,
    resource: str | None = None,
    collection: Annotated[str | None, Query(description="Such as a table.")] = None,
    table: Annotated[str | None, Query(description="The same as `collection`.")] = None,
    since: Time | None = None,
    until: Annotated[Time | None, Query(description="Up to, and not including.")] = None,
) -> Page[RunAnswer]:
    """A run matches if it proposed or executed an action on that resource and table then."""
    where = RunFilter(
        owner=principal,
        statuses=status or (),
        resource=resource,
        collection=collection or table,
        since=since,
        until=until,
    )
    return call.ledger.runs.list(call.caller, cursor, limit, order, where)


@router.post("/{run_id:path}/rollback")
def roll_back(call: Post, run_id: str, request: RollBack = RollBack()) -> RollbackReport:
    """Undo the run's actions, last committed first. A conflict is a report, not an error."""
    rollbacks = call.ledger.rollbacks
    return call.once(
        request,
        lambda: rollbacks.roll_back(call.caller, run_id, request),
        rollbacks.load_report,
        rollbacks.save_report,
    )


@router.post("/{run_id:path}/redo")
def redo(call: Post, run_id: str, request: RollBack = RollBack()) -> RedoReport:
    """Take the run's rollbacks back, with the same merge and verification. For reviewers."""
    rollbacks = call.ledger.rollbacks
    return call.once(
        request,
        lambda: rollbacks.redo(call.caller, run_id, request),
        rollbacks.load_redo_report,
        rollbacks.save_report,
    )


@router.post("/{run_id:path}/purge")
def purge(call: Post, run_id: str) -> PurgeAnswer:
    """Remove all of the run's contents, for good. Its events stay."""
    call.once(None, lambda: call.ledger.retention.purge(call.caller, run_id), lambda _: None)
    return PurgeAnswer(run_id=run_id, status="purged")


@router.get("/{run_id:path}")
def get_run(call: Get, run_id: str) -> RunAnswer:
    return call.ledger.runs.get(call.caller, run_id)
