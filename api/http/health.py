"""/healthz"""

from fastapi import Request

from ...application.limits.shares import Holder, working_for
from .routing import router_for

router = router_for("health", prefix="")


@router.get("/healthz")
def health(request: Request) -> dict[str, str]:
    """200 when the store answers."""
    with working_for(Holder.unknown("freeze")):
        request.app.state.ledger.store.check()
    return {"status": "ready"}
