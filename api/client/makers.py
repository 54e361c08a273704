"""The routes for makers."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...application.makers.answers import (
    CoordinationAnswer,
    PlanAnswer,
    Progress,
    SweepAnswer,
    TeamAnswer,
)
from ...domain.makers.findings import Analyser
from ...domain.makers.overrides import Override
from ...domain.makers.steps import Step
from .connection import Connection, segment
from .parsing import parse


class MakerCalls(Connection):
    def sweep(
        self,
        resource: str,
        *,
        analysers: Sequence[Analyser] | None = None,
        older_than_days: float | None = None,
        min_confidence: float | None = None,
        only: Sequence[str] | None = None,
        run_id: str | None = None,
        dry_run: bool = False,
    ) -> SweepAnswer:
        body = {
            "resource": resource,
            "analysers": analysers,
            "older_than_days": older_than_days,
            "min_confidence": min_confidence,
            "only": only,
            "run_id": run_id,
            "dry_run": dry_run,
        }
        return parse(SweepAnswer, self.post("/v1/sweeps", body))

    def get_sweep(self, run_id: str) -> SweepAnswer:
        return parse(SweepAnswer, self.get(f"/v1/sweeps/{segment(run_id)}"))

    def plan(
        self,
        resource: str | None = None,
        sentence: str | None = None,
        *,
        steps: Sequence[Step | Mapping[str, Any]] | None = None,
        objective: str | None = None,
        run_id: str | None = None,
        dry_run: bool = False,
    ) -> PlanAnswer:
        """Give a sentence for a model to turn into steps, or the steps."""
        body = {"resource": resource, "sentence": sentence, "steps": steps, "objective": objective}
        answer = self.post("/v1/plans", {**body, "run_id": run_id, "dry_run": dry_run})
        return parse(PlanAnswer, answer)

    def coordinate(
        self,
        objective: str,
        *,
        success_criteria: Sequence[str] = (),
        resources: Sequence[str] = (),
        team: str | None = None,
        definitions: Mapping[str, str] | None = None,
        controller: str | None = None,
        max_questions: int | None = None,
        run_id: str | None = None,
    ) -> CoordinationAnswer:
        body = {
            "objective": objective,
            "success_criteria": success_criteria,
            "resources": resources,
            "team": team,
            "definitions": definitions,
            "controller": controller,
            "max_questions": max_questions,
            "run_id": run_id,
        }
        return parse(CoordinationAnswer, self.post("/v1/coordinations", body))

    def progress(self, run_id: str) -> Progress:
        return parse(Progress, self.get(f"/v1/progress/{segment(run_id)}"))

    def resume_run(
        self, run_id: str, *, guidance: str | None = None, seen: str | None = None
    ) -> Progress:
        """A server resumes runs by itself, except coordinations that stall or need a person."""
        body = {"guidance": guidance, "seen": seen}
        answer = self.post(f"/v1/runs/{segment(run_id)}/resume", body)
        return parse(Progress, answer)

    def overrides(self, action_id: str) -> Iterator[Override]:
        return self.pages(Override, f"/v1/actions/{segment(action_id)}/overrides")

    def teams(self) -> Iterator[TeamAnswer]:
        return self.pages(TeamAnswer, "/v1/teams")
