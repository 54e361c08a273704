"""The routes for oversight."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from ...application.messages.answers import CircuitAnswer
from ...application.oversight.messages import (
    AllowanceAnswer,
    DrillAnswer,
    ReportCard,
    TriggerAnswer,
)
from ...domain.principal import Stage
from .connection import Connection, segment
from .parsing import parse


class OversightCalls(Connection):
    def report_cards(self) -> Iterator[ReportCard]:
        return self.pages(ReportCard, "/v1/agents")

    def report_card(self, agent: str) -> ReportCard:
        return parse(ReportCard, self.get(f"/v1/agents/{segment(agent)}"))

    def promote(
        self, agent: str, message: str | None = None, *, seen: str | None = None
    ) -> ReportCard:
        return self._on_agent(agent, "promote", message=message, seen=seen)

    def set_stage(
        self, agent: str, stage: Stage, reason: str, *, seen: str | None = None
    ) -> ReportCard:
        return self._on_agent(agent, "stage", stage=stage, reason=reason, seen=seen)

    def rate(
        self,
        agent: str,
        score: int,
        *,
        action_id: str | None = None,
        message: str | None = None,
        seen: str | None = None,
    ) -> ReportCard:
        return self._on_agent(
            agent, "rate", score=score, action_id=action_id, message=message, seen=seen
        )

    def complain(
        self,
        agent: str,
        reason: str,
        *,
        severe: bool = False,
        action_id: str | None = None,
        seen: str | None = None,
    ) -> ReportCard:
        return self._on_agent(
            agent, "complain", reason=reason, severe=severe, action_id=action_id, seen=seen
        )

    def review_agent(
        self, agent: str, message: str | None = None, *, seen: str | None = None
    ) -> ReportCard:
        return self._on_agent(agent, "review", message=message, seen=seen)

    def declare_model(self, agent: str, model: str, version: str | None = None) -> ReportCard:
        return self._on_agent(agent, "model", model=model, version=version)

    def pause_agent(self, agent: str, reason: str, *, seen: str | None = None) -> ReportCard:
        return self._on_agent(agent, "pause", reason=reason, seen=seen)

    def resume_agent(self, agent: str, reason: str, *, seen: str | None = None) -> ReportCard:
        return self._on_agent(agent, "resume", reason=reason, seen=seen)

    def allow(
        self,
        run_id: str,
        items: int,
        *,
        expires_at: datetime | None = None,
        message: str | None = None,
        seen: str | None = None,
    ) -> AllowanceAnswer:
        body = {"run_id": run_id, "items": items, "expires_at": expires_at, "message": message}
        return parse(AllowanceAnswer, self.post("/v1/allowances", {**body, "seen": seen}))

    def withdraw_allowance(
        self, run_id: str, message: str | None = None, *, seen: str | None = None
    ) -> AllowanceAnswer:
        body = {"run_id": run_id, "message": message, "seen": seen}
        return parse(AllowanceAnswer, self.post("/v1/allowances/withdraw", body))

    def allowance(self, run_id: str) -> AllowanceAnswer:
        return parse(AllowanceAnswer, self.get("/v1/allowances", run_id=run_id))

    def triggers(self, agent: str | None = None) -> Iterator[TriggerAnswer]:
        """The triggers that have fired, newest first."""
        return self.pages(TriggerAnswer, "/v1/triggers", agent=agent)

    def circuits(self) -> Iterator[CircuitAnswer]:
        return self.pages(CircuitAnswer, "/v1/circuits")

    def drill(self) -> DrillAnswer:
        return parse(DrillAnswer, self.post("/v1/drills", {}))

    def drills(self) -> Iterator[DrillAnswer]:
        """Newest first."""
        return self.pages(DrillAnswer, "/v1/drills")

    def _on_agent(self, agent: str, step: str, **body: Any) -> ReportCard:
        return parse(ReportCard, self.post(f"/v1/agents/{segment(agent)}/{step}", body))
