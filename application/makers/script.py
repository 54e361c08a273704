"""The parts of a plan that are kept in the journal."""

from graphlib import TopologicalSorter
from itertools import pairwise
from typing import Any

from pydantic import BaseModel, ConfigDict

from ...domain.makers.bounds import Bounds, bounds_in
from ...domain.makers.findings import Item
from ...domain.makers.overrides import Override
from ...domain.makers.plan import Origin, Plan
from ...domain.makers.steps import Step, order_of
from .answers import SweepReport
from .requests import SweepOptions
from .run_leases import RunCommit


class JournalEntry(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Script(JournalEntry):
    origin: Origin
    objective: str
    steps: list[Step]
    """Each has its resource filled in."""
    sweep: SweepOptions | None = None
    confidence: float | None = None

    @property
    def by_model(self) -> bool:
        return self.origin in ("sentence", "coordination")

    @property
    def bounds(self) -> Bounds:
        return bounds_in(self.objective)

    def waits(self) -> tuple[tuple[int, ...], ...]:
        waits = [set(each) for each in order_of(self.steps)]
        if self.by_model and self.bounds.counts:  # Steps that share a cap run one by one.
            order = TopologicalSorter(dict(enumerate(waits))).static_order()
            for first, then in pairwise([at for at in order if self.steps[at].changes_things]):
                waits[then].add(first)
        return tuple(tuple(sorted(each)) for each in waits)

    def as_plan(
        self, commit: RunCommit, run_id: str, owner: str, findings: SweepReport | None = None
    ) -> Plan:
        plan, noted = Plan(run_id), commit.note(findings) if findings else None
        plan.make(commit.stamp, owner, self.origin, self.waits(), commit.note(self), noted)
        return plan


class Prepared(JournalEntry):
    """A step's inputs after its overrides and the guards."""

    operation: str
    params: dict[str, Any]
    reason: str = ""
    confidence: float | None = None
    overrides: list[Override] = []
    corrections: list[str] = []
    most: int | None = None
    needs_person: bool = False
    decided: list[Item] = []
    """What a sweep step removes or keeps, and so what later ones leave alone."""
    nothing_to_do: bool = False


class Result(JournalEntry):
    summary: str
    data: Any = None
    """What a control step that uses this one is shown. None where there is nothing to show."""
    overrides: list[Override] = []
    """What a control step chose."""
    affected_count: int = 0
