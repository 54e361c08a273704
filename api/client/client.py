"""The routes as typed methods. A refusal is raised as the `LedgerError` with its code."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from ...application.messages.answers import (
    ActionAnswer,
    BoundAnswer,
    ChangeAnswer,
    FreezeAnswer,
    PrincipalAnswer,
    ResourceAnswer,
    RunAnswer,
)
from ...domain.action import Status
from ...domain.action_events import ExecuteMode
from ...domain.grants import Grant
from ...domain.principal import Role, Stage
from .audit import AuditCalls
from .connection import segment
from .errors import NoAnswer
from .makers import MakerCalls
from .oversight import OversightCalls
from .parsing import parse
from .rollbacks import RollbackCalls
from .run import Run, awaiting_answer, current_run
from .tools import ToolCalls
from .waiting import WaitingCalls

Grants = Sequence[Grant | Mapping[str, Any]]


class Client(RollbackCalls, AuditCalls, MakerCalls, OversightCalls, ToolCalls, WaitingCalls):
    def run(self, goal: str, *, run_id: str | None = None, roll_back_on_error: bool = True) -> Run:
        """For a `with` block, whose proposals and guarded calls all join the run."""
        return Run(self, goal, run_id, roll_back_on_error)

    def propose(
        self,
        resource: str,
        operation: str,
        params: Mapping[str, Any] | None = None,
        *,
        run_id: str | None = None,
        reason: str | None = None,
        confidence: float | None = None,
        execute: ExecuteMode = "on_approval",
        not_before: datetime | None = None,
        idempotency_key: str | None = None,
    ) -> ActionAnswer:
        run = current_run(self)
        if run and run_id in (None, run.id):
            run_id, reason = run.id, f"{run.goal}: {reason}" if reason else run.goal
        proposal = {
            "resource": resource,
            "operation": operation,
            "params": dict(params or {}),
            "run_id": run_id,
            "reason": reason,
            "confidence": confidence,
            "execute": execute,
            "not_before": not_before,
        }
        with awaiting_answer(run):
            return parse(ActionAnswer, self.post("/v1/actions", proposal, idempotency_key))

    def action(self, id: str) -> ActionAnswer:
        return parse(ActionAnswer, self.get(f"/v1/actions/{segment(id)}"))

    def actions(
        self,
        *,
        run_id: str | None = None,
        status: Status | Sequence[Status] | None = None,
        **filters: Any,
    ) -> Iterator[ActionAnswer]:
        return self.pages(ActionAnswer, "/v1/actions", run_id=run_id, status=status, **filters)

    def changes(self, id: str, *, limit: int = 500) -> Iterator[ChangeAnswer]:
        """Every changed item. `limit` is the page size."""
        return self.pages(ChangeAnswer, f"/v1/actions/{segment(id)}/changes", limit=limit)

    def approve(
        self,
        id: str,
        digest: str,
        *,
        message: str | None = None,
        override: bool = False,
        up_to_items: int | None = None,
        seen: str | None = None,
    ) -> ActionAnswer:
        """With `up_to_items`, the approval also covers this statement on other rows of the run."""
        given = {"digest": digest, "message": message, "override": override}
        return self._step(id, "approve", **given, up_to_items=up_to_items, seen=seen)

    def bound(self, id: str) -> BoundAnswer:
        """The bound that this action was approved with, or went ahead under."""
        return parse(BoundAnswer, self.get(f"/v1/actions/{segment(id)}/bound"))

    def withdraw_bound(
        self, id: str, message: str | None = None, *, seen: str | None = None
    ) -> BoundAnswer:
        path = f"/v1/actions/{segment(id)}/bound/withdraw"
        return parse(BoundAnswer, self.post(path, {"message": message, "seen": seen}))

    def edit(
        self,
        id: str,
        *,
        params: Mapping[str, Any] | None = None,
        exclude: Sequence[str] | None = None,
        alternative: str | None = None,
        not_before: datetime | None = None,
        seen: str | None = None,
    ) -> ActionAnswer:
        """Returns the new action, which supersedes this one.

        Here and in other decisions, `seen` is the `state` that you were shown.
        """
        change = {"params": params, "exclude": exclude, "alternative": alternative}
        return self._step(id, "edit", **change, not_before=not_before, seen=seen)

    def reject(
        self, id: str, message: str | None = None, *, seen: str | None = None
    ) -> ActionAnswer:
        return self._step(id, "reject", message=message, seen=seen)

    def cancel(
        self, id: str, message: str | None = None, *, seen: str | None = None
    ) -> ActionAnswer:
        return self._step(id, "cancel", message=message, seen=seen)

    def execute(self, id: str, *, confirm: bool = False, seen: str | None = None) -> ActionAnswer:
        return self._step(id, "execute", confirm=confirm, seen=seen)

    def get_run(self, run_id: str) -> RunAnswer:
        return parse(RunAnswer, self.get(f"/v1/runs/{segment(run_id)}"))

    def runs(self, **filters: Any) -> Iterator[RunAnswer]:
        return self.pages(RunAnswer, "/v1/runs", **filters)

    def purge(self, run_id: str) -> None:
        self.post(f"/v1/runs/{segment(run_id)}/purge", {})

    def query(
        self, /, resource: str, statement: str | None = None, **params: Any
    ) -> dict[str, Any]:
        path = f"/v1/resources/{segment(resource)}/query"
        return dict(self.post(path, {"statement": statement, **params}))

    def resources(self) -> Iterator[ResourceAnswer]:
        return self.pages(ResourceAnswer, "/v1/resources")

    def describe(self, resource: str) -> dict[str, Any]:
        return dict(self.get(f"/v1/resources/{segment(resource)}"))

    def add_resource(self, name: str, url: str, *, replace: bool = False) -> ResourceAnswer:
        body = {"name": name, "url": url, "replace": replace}
        return parse(ResourceAnswer, self.post("/v1/resources", body))

    def remove_resource(self, name: str) -> ResourceAnswer:
        return parse(ResourceAnswer, self.post(f"/v1/resources/{segment(name)}/remove", {}))

    def me(self) -> PrincipalAnswer:
        return parse(PrincipalAnswer, self.get("/v1/me"))

    def principals(self) -> Iterator[PrincipalAnswer]:
        return self.pages(PrincipalAnswer, "/v1/principals")

    def create_principal(
        self,
        name: str,
        role: Role,
        grants: Grants = (),
        *,
        stage: Stage = "supervised",
        token_expires_at: datetime | None = None,
    ) -> PrincipalAnswer:
        body = {"name": name, "role": role, "grants": grants, "stage": stage}
        answer = self.post("/v1/principals", {**body, "token_expires_at": token_expires_at})
        return _with_token(parse(PrincipalAnswer, answer))

    def issue_token(self, name: str, *, expires_at: datetime | None = None) -> PrincipalAnswer:
        return _with_token(self._principal(name, "tokens", expires_at=expires_at))

    def revoke_tokens(self, name: str) -> PrincipalAnswer:
        return self._principal(name, "revoke")

    def set_grants(self, name: str, grants: Grants, *, seen: str | None = None) -> PrincipalAnswer:
        return self._principal(name, "grants", grants=grants, seen=seen)

    def freeze(
        self,
        reason: str,
        *,
        resource: str | None = None,
        principal: str | None = None,
        starts_at: datetime | None = None,
        ends_at: datetime | None = None,
    ) -> FreezeAnswer:
        body = {"reason": reason, "resource": resource, "principal": principal}
        answer = self.post("/v1/freeze", {**body, "starts_at": starts_at, "ends_at": ends_at})
        return parse(FreezeAnswer, answer)

    def unfreeze(
        self,
        reason: str,
        *,
        resource: str | None = None,
        principal: str | None = None,
        freeze_ids: Sequence[str] | None = None,
    ) -> list[FreezeAnswer]:
        """Returns the freezes that remain. With `freeze_ids`, it lifts only those."""
        body = {
            "reason": reason,
            "resource": resource,
            "principal": principal,
            "freeze_ids": freeze_ids,
        }
        return [parse(FreezeAnswer, it) for it in self.post("/v1/unfreeze", body)["items"]]

    def freezes(self) -> Iterator[FreezeAnswer]:
        return self.pages(FreezeAnswer, "/v1/freezes")

    def _step(self, id: str, step: str, **body: Any) -> ActionAnswer:
        return parse(ActionAnswer, self.post(f"/v1/actions/{segment(id)}/{step}", body))

    def _principal(self, name: str, change: str, **body: Any) -> PrincipalAnswer:
        return parse(PrincipalAnswer, self.post(f"/v1/principals/{segment(name)}/{change}", body))


def _with_token(principal: PrincipalAnswer) -> PrincipalAnswer:
    """A token is shown once, so the answer to a retry has none."""
    if principal.token is None:
        raise NoAnswer(
            f"The token for '{principal.name}' was made, but the answer that held it was lost. "
            f"Make another with `safety-ledger token issue {principal.name}`."
        )
    return principal
