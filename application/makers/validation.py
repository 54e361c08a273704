"""Checks steps against what their resources can do, before any of them is proposed."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from ...domain.errors import InvalidOperation, InvalidRequest, LedgerError
from ...domain.makers.overrides import value_at
from ...domain.makers.steps import Step
from ...domain.plain_data import explain, require_plain
from .agent_context import AgentContext
from .requests import SweepParams
from .script import Script


def with_default_resource(steps: Sequence[Step], resource: str | None) -> list[Step]:
    for step in steps:
        if step.kind != "control" and not (step.resource or resource):
            raise InvalidRequest(f"Step '{step.id}', resource: name one, here or for the plan.")
    return [
        it if it.resource or it.kind == "control" else it.model_copy(update={"resource": resource})
        for it in steps
    ]


def validate_script(agent: AgentContext, script: Script) -> None:
    require_plain(script.model_dump(mode="json"), "The plan")
    script.waits()
    changing, total = sum(it.changes_things for it in script.steps), script.bounds.total
    if script.by_model and total is not None and changing > total:
        raise InvalidOperation(
            f"It has {changing:,} steps that change things, and what was asked for allows "
            f"{total:,} in all."
        )
    edges = [edge for step in script.steps for edge in step.edges]
    for step in script.steps:
        if step.kind != "control":
            routed = [name for edge in edges if edge.to == step.id for name in edge.params]
            try:
                _validate_step(agent, step, routed)
            except LedgerError as error:
                detail = f"Step '{step.id}': {error.detail}"
                raise type(error)(detail, retry_after=error.retry_after) from None


def require_valid(
    agent: AgentContext, step: Step, params: Mapping[str, Any], later: Collection[str] = ()
) -> None:
    description = agent.describe(step.resource or "")
    if step.kind == "sweep":
        try:
            SweepParams.model_validate(params)
        except ValidationError as error:
            raise InvalidOperation(f"{explain(error, ['params'])}.") from None
    elif fault := agent.ports.fault_in(_schema_of(agent, step), params, later):
        raise InvalidOperation(f"{fault}.")
    names_one = "dialect" in description and (step.kind == "sweep" or "table" in params)
    if names_one and "table" not in later and not table_named(description, params.get("table", "")):
        raise InvalidOperation("params.table: it must name one table within your grants.")


def table_named(description: Mapping[str, Any], name: object) -> str | None:
    """The table with exactly this name, or else the only one that has it in other letter case."""
    tables: list[str] = [it["name"] for it in description["collections"]]
    fitting = [it for it in tables if it == name] or [
        it for it in tables if it.casefold() == str(name).casefold()
    ]
    return fitting[0] if len(fitting) == 1 else None


def _validate_step(agent: AgentContext, step: Step, routed: Sequence[str]) -> None:
    if step.changes_things:
        agent.require_able_to_change(step.resource or "")
    if step.kind == "sweep":
        agent.survey(step.resource or "", ())
    known = _schema_of(agent, step).get("properties")
    for name in routed:
        if known is not None and name.partition(".")[0] not in known:
            raise InvalidOperation(
                f"An edge overrides '{name}', which is not one of: {', '.join(known)}."
            )
        value_at(step.params, name)
    require_valid(agent, step, step.params, [name.partition(".")[0] for name in routed])
    for criterion in step.accept:
        if criterion.query is not None:
            read = Step(id=step.id, kind="query", resource=step.resource)
            if fault := agent.ports.fault_in(_schema_of(agent, read), criterion.query):
                raise InvalidOperation(f"accept: {fault.replace('params', 'query', 1)}.")


def schema_for(agent: AgentContext, step: Step, name: str) -> Any:
    """What a model is told about one parameter."""
    schema = _schema_of(agent, step)
    return schema.get("properties", {}).get(name, {}) if "." not in name else {}


def _schema_of(agent: AgentContext, step: Step) -> Mapping[str, Any]:
    description = agent.describe(step.resource or "")
    if step.kind == "sweep":
        return SweepParams.model_json_schema()
    if step.kind == "query":
        if "query" not in description:
            raise InvalidOperation(f"'{step.resource}' cannot be queried.")
        return dict(description["query"])
    if step.operation not in (operations := description["operations"]):
        raise InvalidOperation(
            f"'{step.resource}' has no operation '{step.operation}'. "
            f"It has: {', '.join(operations) or 'none'}."
        )
    return dict(operations[step.operation])
