"""/v1/sweeps, /v1/plans, /v1/coordinations and /v1/teams. A run's ID names the work on it."""

from fastapi import Response

from ...application.makers.answers import (
    CoordinationAnswer,
    PlanAnswer,
    Progress,
    SweepAnswer,
    TeamAnswer,
)
from ...application.makers.requests import NewCoordination, NewPlan, NewSweep, Resume
from ...application.messages.answers import Page
from ...domain.makers.overrides import Override
from .calls import ActionId, Get, Post
from .routing import router_for

router = router_for("makers")


@router.post("/sweeps", status_code=201)
def sweep(call: Post, request: NewSweep) -> SweepAnswer:
    """Find what is stale, duplicated or broken, and propose its removal as one run."""
    makers = call.ledger.makers

    def again(run_id: str) -> SweepAnswer:
        """A sweep that proposed nothing opened no run, so it is repeated as a dry run."""
        if run_id:
            return makers.progress.sweep(call.caller, run_id)
        return makers.sweep(call.caller, request.model_copy(update={"dry_run": True}))

    return call.once(
        request,
        lambda: makers.sweep(call.caller, request),
        again,
        lambda answer: (answer.plan.run_id if answer.plan else None) or "",
    )


@router.get("/sweeps/{run_id:path}")
def get_sweep(call: Get, run_id: str) -> SweepAnswer:
    return call.ledger.makers.progress.sweep(call.caller, run_id)


@router.post("/plans", status_code=201)
def plan(call: Post, request: NewPlan) -> PlanAnswer:
    """Propose the steps that a model makes of a sentence, or those that are given."""
    makers = call.ledger.makers
    if request.dry_run:
        return makers.plan(call.caller, request)
    return call.once(
        request,
        lambda: makers.plan(call.caller, request),
        lambda run_id: makers.progress.plan(call.caller, run_id),
        lambda answer: answer.run_id or "",
    )


@router.get("/plans/{run_id:path}")
def get_plan(call: Get, run_id: str) -> PlanAnswer:
    return call.ledger.makers.progress.plan(call.caller, run_id)


@router.post("/coordinations", status_code=201)
def coordinate(call: Post, request: NewCoordination) -> CoordinationAnswer:
    """Answers once the first tasks are proposed, or a person is needed. That can take minutes."""
    makers = call.ledger.makers
    return call.once(
        request,
        lambda: makers.coordinate(call.caller, request),
        lambda run_id: makers.progress.coordination(call.caller, run_id),
        lambda answer: answer.run_id,
    )


@router.get(
    "/coordinations/{run_id:path}/log",
    response_class=Response,
    responses={200: {"content": {"application/yaml": {}}}},
)
def get_coordination_log(call: Get, run_id: str) -> Response:
    """As `coordination_log.yaml`."""
    return log_download(get_coordination(call, run_id))


def log_download(coordination: CoordinationAnswer) -> Response:
    from ...infrastructure.makers.log import FILE_NAME, coordination_log

    headers = {"Content-Disposition": f'attachment; filename="{FILE_NAME}"'}
    return Response(coordination_log(coordination), media_type="application/yaml", headers=headers)


@router.get("/coordinations/{run_id:path}")
def get_coordination(call: Get, run_id: str) -> CoordinationAnswer:
    return call.ledger.makers.progress.coordination(call.caller, run_id)


@router.get("/progress/{run_id:path}")
def get_progress(call: Get, run_id: str) -> Progress:
    """Whatever makers have done on a run."""
    return call.ledger.makers.progress.of_run(call.caller, run_id)


@router.post("/runs/{run_id:path}/resume")
def resume_run(call: Post, run_id: str, request: Resume = Resume()) -> Progress:
    """Take a sweep, a plan or a coordination as far as it can now go."""
    makers = call.ledger.makers
    return call.once(
        request,
        lambda: makers.resume(call.caller, run_id, request),
        lambda _: makers.progress.of_run(call.caller, run_id),
    )


@router.get("/actions/{id}/overrides")
def list_overrides(call: Get, id: ActionId) -> Page[Override]:
    """The parameters that control steps chose: each old value, new value and the reasoning."""
    return Page(items=call.ledger.makers.progress.overrides(call.caller, id))


@router.get("/teams")
def list_teams(call: Get) -> Page[TeamAnswer]:
    from ...application.makers.briefs import every_team

    return Page(items=every_team(call.ledger.makers.ports.teams))
