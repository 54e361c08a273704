"""The routes for caller-executed tools."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from ...application.messages.answers import ActionAnswer
from ...application.tools.messages import CompensationRequest
from .connection import Connection, segment
from .parsing import parse


class ToolCalls(Connection):
    def claim(self, id: str) -> ActionAnswer:
        """Call the tool only if the answer is `executing`, and then `report`."""
        return parse(ActionAnswer, self.post(f"/v1/actions/{segment(id)}/claim", {}))

    def report(
        self,
        id: str,
        outcome: Literal["done", "failed", "unknown"],
        *,
        result: Any = None,
        undo_data: Any = None,
        detail: str | None = None,
        idempotency_key: str | None = None,
    ) -> ActionAnswer:
        body = {"outcome": outcome, "result": result, "undo_data": undo_data, "detail": detail}
        answer = self.post(f"/v1/actions/{segment(id)}/report", body, idempotency_key)
        return parse(ActionAnswer, answer)

    def settle(
        self, id: str, *, took_effect: bool, message: str, seen: str | None = None
    ) -> ActionAnswer:
        body = {"took_effect": took_effect, "message": message, "seen": seen}
        return parse(ActionAnswer, self.post(f"/v1/actions/{segment(id)}/settle", body))

    def register_handler(self, resource: str, tools: Iterable[str]) -> None:
        self.post(f"/v1/resources/{segment(resource)}/handlers", {"tools": list(tools)})

    def compensations(self, resource: str) -> Iterator[CompensationRequest]:
        return self.pages(CompensationRequest, f"/v1/resources/{segment(resource)}/compensations")

    def claim_compensation(self, id: str) -> CompensationRequest:
        answer = self.post(f"/v1/actions/{segment(id)}/claim-compensation", {})
        return parse(CompensationRequest, answer)
