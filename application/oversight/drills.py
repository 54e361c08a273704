"""Runs the drill, and keeps its results on the record."""

from collections.abc import Callable
from dataclasses import dataclass
from uuid import uuid4

from ...domain.oversight.drill import Drill, Observed
from ...domain.oversight.settings import OversightSettings
from ...domain.principal import Caller
from ..access.calls import CallRecorder
from ..common.lookups import load_existing
from ..common.paging import page_of_ids, window
from ..messages.answers import Page
from ..ports.clock import Clock
from ..ports.oversight_views import OversightViews
from ..ports.store import Store
from .messages import DrillAnswer

StageDrill = Callable[[], Observed]
"""Runs a runaway agent on scratch data, in a scratch ledger with this one's settings."""


@dataclass(frozen=True)
class Drills:
    store: Store
    clock: Clock
    settings: OversightSettings
    calls: CallRecorder
    oversight_views: OversightViews
    stage: StageDrill

    def run(self, caller: Caller) -> DrillAnswer:
        with self.calls.recording(caller, "drill"):
            caller.require("reviewer", "auditor", to="run a drill")
            drill, observed = Drill(str(uuid4())), self.stage()
            limit = self.settings.drill_seconds
            drill.record(self.clock.stamp(caller.name), observed, limit)
            self.store.save(drill)
        return self.get(drill.id)

    def get(self, id: str) -> DrillAnswer:
        it = load_existing(self.store, Drill, id).recorded
        return DrillAnswer(
            id=id,
            at=it.timestamp,
            by=it.actor,
            passed=it.passed,
            detail=it.detail,
            limit_seconds=it.limit_seconds,
            **it.observed.model_dump(),
        )

    def list(self, caller: Caller, cursor: str | None, limit: int) -> Page[DrillAnswer]:
        caller.require("reviewer", "auditor", to="see drills")
        rows = self.oversight_views.drills(window(cursor, limit, "newest"))
        return page_of_ids(rows, limit, self.get)
