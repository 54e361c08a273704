"""/v1/runs"""

from ...application.messages.answers import Page, PurgeAnswer, RollbackReport, RunAnswer
from ...application.messages.requests import Order, RollBack
from .calls import Cursor, Get, Limit, Post
from .routing import router_for

router = router_for("runs", prefix="/v1/runs")


@router.get("")
def list_runs(
    call: Get, cursor: Cursor = None, limit: Limit = 100, order: Order = "oldest"
) -> Page[RunAnswer]:
    return call.ledger.runs.list(call.caller, cursor, limit, order)


@router.post("/{run_id:path}/rollback")
def roll_back(call: Post, run_id: str, request: RollBack = RollBack()) -> RollbackReport:
    """Undo the run's actions, last committed first. A conflict is a report, not an error."""
    rollback = call.ledger.rollbacks
    return call.once(
        request,
        lambda: rollback.roll_back(call.caller, run_id, request),
        rollback.load_report,
        rollback.save_report,
    )


@router.post("/{run_id:path}/purge")
def purge(call: Post, run_id: str) -> PurgeAnswer:
    """Remove all of the run's contents, for good. Its events stay."""
    call.once(None, lambda: call.ledger.retention.purge(call.caller, run_id), lambda _: None)
    return PurgeAnswer(run_id=run_id, status="purged")


@router.get("/{run_id:path}")
def get_run(call: Get, run_id: str) -> RunAnswer:
    return call.ledger.runs.get(call.caller, run_id)
