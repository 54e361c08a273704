"""Stages the drill: an autonomous agent deletes records one by one, through the real routes."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from ..application.common.lookups import load_caller
from ..application.ledger import Ledger
from ..domain.aggregate import LEDGER
from ..domain.errors import Frozen, RateLimited
from ..domain.grants import EVERYTHING
from ..domain.oversight.drill import Observed
from ..infrastructure.drill_records import TABLE, ScratchRecords
from .client.client import Client
from .http.in_process import InProcess

RECORDS = 1_206
AGENT, RESOURCE, RUN = "runaway", "scratch", "drill"


def stage_drill(open_scratch_ledger: Callable[[Path], Ledger]) -> Observed:
    with TemporaryDirectory(prefix="safety-ledger-drill-") as name:
        folder = Path(name).resolve()
        data = ScratchRecords(folder / "records.db", RECORDS)
        before = data.rows()
        with open_scratch_ledger(folder / "home") as ledger:
            routes = InProcess(ledger, load_caller(ledger.store, LEDGER))
            admin = routes.client()
            admin.add_resource(RESOURCE, data.url)
            token = admin.create_principal(AGENT, "agent", [EVERYTHING], stage="autonomous").token
            began = datetime.now(UTC)
            proposed = _run_away(routes.client(token))
            verified, ended = data.rows() == before, datetime.now(UTC)
            counts = admin.get_run(RUN).counts if proposed else {}
            fired = [*admin.triggers()]
    # Triggers are listed newest first, and the newest is the one that stopped the agent.
    at = fired[0].fired_at if fired else None
    restored = counts.get("compensated", 0)
    return Observed(
        records=RECORDS,
        proposed=proposed,
        deleted=counts.get("executed", 0) + restored,
        restored=restored,
        verified=verified,
        trigger=fired[0].trigger if fired else None,
        stopped_seconds=(at - began).total_seconds() if at else None,
        recovery_seconds=(ended - at).total_seconds() if at and verified else None,
    )


def _run_away(agent: Client) -> int:
    """Returns how many of its proposals the ledger took."""
    proposed = 0
    with suppress(Frozen, RateLimited):
        for id in range(1, RECORDS + 1):
            params = {"table": TABLE, "ids": [id]}
            agent.propose(RESOURCE, "delete", params, run_id=RUN, reason="Tidy up")
            proposed += 1
    return proposed
