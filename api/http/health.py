"""/healthz"""

from fastapi import Request

from .routing import router_for

router = router_for("health", prefix="")


@router.get("/healthz")
def health(request: Request) -> dict[str, str]:
    """200 when the store answers."""
    request.app.state.ledger.store.check()
    return {"status": "ready"}
