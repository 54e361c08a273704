"""/v1/agents, /v1/allowances, /v1/triggers, /v1/circuits and /v1/drills"""

from collections.abc import Callable

from ...application.messages.answers import CircuitAnswer, Page
from ...application.oversight.messages import (
    Allow,
    AllowanceAnswer,
    Because,
    Complain,
    DeclareModel,
    DrillAnswer,
    Note,
    Rate,
    ReportCard,
    SetStage,
    TriggerAnswer,
    Withdraw,
)
from ...domain.principal import Caller
from .calls import Call, Cursor, Get, Limit, Post, R
from .routing import router_for

router = router_for("oversight")


def _on_agent(
    call: Call, name: str, request: R, step: Callable[[Caller, str, R], None]
) -> ReportCard:
    call.once(request, lambda: step(call.caller, name, request), lambda _: None)
    return call.ledger.report_cards.get(call.caller, name)


@router.get("/agents")
def list_agents(call: Get) -> Page[ReportCard]:
    return Page(items=call.ledger.report_cards.all(call.caller))


@router.get("/agents/{name}")
def get_report_card(call: Get, name: str) -> ReportCard:
    return call.ledger.report_cards.get(call.caller, name)


@router.post("/agents/{name}/promote")
def promote_agent(call: Post, name: str, request: Note = Note()) -> ReportCard:
    """Confirm the promotion that the agent is eligible for."""
    return _on_agent(call, name, request, call.ledger.agents.promote)


@router.post("/agents/{name}/stage")
def set_stage(call: Post, name: str, request: SetStage) -> ReportCard:
    """An admin can set any stage, and a reviewer a lower one."""
    return _on_agent(call, name, request, call.ledger.agents.set_stage)


@router.post("/agents/{name}/rate")
def rate_agent(call: Post, name: str, request: Rate) -> ReportCard:
    return _on_agent(call, name, request, call.ledger.agents.rate)


@router.post("/agents/{name}/complain")
def complain_of_agent(call: Post, name: str, request: Complain) -> ReportCard:
    """It loses a stage or, if the complaint is severe, every stage."""
    return _on_agent(call, name, request, call.ledger.agents.complain)


@router.post("/agents/{name}/review")
def review_agent(call: Post, name: str, request: Note = Note()) -> ReportCard:
    """Record its periodic review."""
    return _on_agent(call, name, request, call.ledger.agents.review)


@router.post("/agents/{name}/model")
def declare_model(call: Post, name: str, request: DeclareModel) -> ReportCard:
    """A change from what was declared before makes the agent supervised."""
    return _on_agent(call, name, request, call.ledger.agents.declare_model)


@router.post("/agents/{name}/pause")
def pause_agent(call: Post, name: str, request: Because) -> ReportCard:
    return _on_agent(call, name, request, call.ledger.agents.pause)


@router.post("/agents/{name}/resume")
def resume_agent(call: Post, name: str, request: Because) -> ReportCard:
    return _on_agent(call, name, request, call.ledger.agents.resume)


@router.post("/allowances")
def allow_run(call: Post, request: Allow) -> AllowanceAnswer:
    """Let the run's `approved`-level actions go ahead, up to a number of items and an expiry."""
    allowances = call.ledger.allowances
    return call.once(
        request,
        lambda: allowances.allow(call.caller, request),
        lambda _: allowances.require(call.caller, request.run_id),
    )


@router.post("/allowances/withdraw")
def withdraw_allowance(call: Post, request: Withdraw) -> AllowanceAnswer:
    allowances = call.ledger.allowances
    return call.once(
        request,
        lambda: allowances.withdraw(call.caller, request),
        lambda _: allowances.require(call.caller, request.run_id),
    )


@router.get("/allowances")
def get_allowance(call: Get, run_id: str) -> AllowanceAnswer:
    return call.ledger.allowances.require(call.caller, run_id)


@router.get("/triggers")
def list_triggers(
    call: Get, agent: str | None = None, cursor: Cursor = None, limit: Limit = 100
) -> Page[TriggerAnswer]:
    """Those that have fired, newest first."""
    return call.ledger.alarms.list(call.caller, agent, cursor, limit)


@router.get("/circuits")
def list_circuits(call: Get) -> Page[CircuitAnswer]:
    return Page(items=call.ledger.breakers.all(call.caller))


@router.post("/drills", status_code=201)
def run_drill(call: Post) -> DrillAnswer:
    """Stage a runaway deletion on scratch data. A drill that fails is a result, not an error."""
    drills = call.ledger.drills
    return call.once(None, lambda: drills.run(call.caller), drills.get, lambda it: it.id)


@router.get("/drills")
def list_drills(call: Get, cursor: Cursor = None, limit: Limit = 100) -> Page[DrillAnswer]:
    """Newest first."""
    return call.ledger.drills.list(call.caller, cursor, limit)
