"""Runs the drill, and keeps its results on the record."""

from collections.abc import Callable
from uuid import uuid4

from ...domain.errors import NotFound
from ...domain.oversight.drill import Drill, Observed
from ...domain.principal import Caller
from ..answers import Page
from ..paging import page, window
from ..refusals import refusals_recorded
from ..services import Services
from .messages import DrillAnswer

StageDrill = Callable[[], Observed]
"""Lets a runaway loose on scratch data, in a scratch ledger that has this one's settings."""


class Drills:
    def __init__(self, services: Services, stage: StageDrill) -> None:
        self._services, self._stage = services, stage

    def run(self, caller: Caller) -> DrillAnswer:
        with refusals_recorded(self._services, caller, "drill"):
            caller.require("reviewer", "auditor", to="run a drill")
            drill, observed = Drill(str(uuid4())), self._stage()
            limit = self._services.oversight.drill_seconds
            drill.record(self._services.stamp(caller.name), observed, limit)
            self._services.store.save(drill)
        return self.get(drill.id)

    def get(self, id: str) -> DrillAnswer:
        drill = self._services.store.load(Drill, id)
        if drill is None:
            raise NotFound(f"There is no drill '{id[:80]}'.")
        it = drill.recorded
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
        rows = self._services.figures.drills(window(cursor, limit, "newest"))
        return page(rows, limit, lambda row: row[0], lambda row: self.get(row[1]))
