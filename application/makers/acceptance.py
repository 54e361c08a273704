"""Checks an executed step against its acceptance criteria."""

import math

from ...domain.errors import InvalidOperation
from ...domain.makers.steps import Criterion, Step
from .agent_context import AgentContext


def unmet_criteria(agent: AgentContext, step: Step, affected_count: int) -> list[str]:
    missed = []
    for number, criterion in enumerate(step.accept, 1):
        found = affected_count if criterion.query is None else _measured(agent, step, criterion)
        if shortfall := criterion.shortfall(found):
            missed.append(f"{criterion.description or f'Criterion {number}'}: {shortfall}.")
    return missed


def _measured(agent: AgentContext, step: Step, criterion: Criterion) -> float:
    result = agent.query(step.resource or "", criterion.query or {})
    rows = result["rows"]
    if result["truncated"]:
        raise InvalidOperation(
            "A criterion's query was cut short, so it proves nothing. Narrow it."
        )
    if criterion.measure == "rows":
        return len(rows)
    try:
        [[value]] = rows
        if math.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError):
        pass
    raise InvalidOperation("A criterion measures a value, and its query gave no single number.")
