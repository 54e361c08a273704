"""/v1/rollbacks"""

from typing import Annotated

from fastapi import Query

from ...application.messages.answers import ConflictAnswer, Page, RollbackReport
from ...application.messages.requests import RollBackRuns
from .calls import Get, Limit, Post
from .routing import router_for

router = router_for("runs", prefix="/v1/rollbacks")


@router.post("")
def roll_back_runs(call: Post, request: RollBackRuns) -> RollbackReport:
    """Undo many runs as one, in the order of their commits. A filter takes only what it matches."""
    rollbacks = call.ledger.rollbacks
    return call.once(
        request,
        lambda: rollbacks.roll_back_runs(call.caller, request),
        rollbacks.load_report,
        rollbacks.save_report,
    )


@router.get("/conflicts")
def list_conflicts(
    call: Get,
    cursor: Annotated[str, Query(description="A report's `conflicts_cursor`, or `next_cursor`.")],
    limit: Limit = 100,
) -> Page[ConflictAnswer]:
    """Every conflict of a report, as it was when the report was made."""
    return call.ledger.rollbacks.conflicts(call.caller, cursor, limit)
