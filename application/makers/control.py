"""A control step: a model reads some context, and chooses parameters for later steps."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import Field

from ...domain.errors import InvalidOperation, NoUsableReply, TooLarge
from ...domain.makers.overrides import Override, overridden, require_same_type, value_at
from ...domain.makers.steps import Step, Written
from .agent_context import AgentContext
from .model_calls import ask
from .script import Result, Script
from .validation import require_valid, schema_for

CONTEXT_CHARACTERS = 400_000

_INSTRUCTIONS = """\
You choose parameters for later steps of a plan that changes someone's data. Decide from the
context and the earlier results, as the request says. Give values only for the parameters that are
listed, by exactly those names, and leave one out to keep its present value. A value goes to every
step that lists its name. In doubt, choose what changes least. A reviewer reads your reasoning."""


class Choice(Written):
    parameters: dict[str, Any]
    reasoning: str = Field(min_length=1, max_length=4_000)


def choose(
    agent: AgentContext, script: Script, step: Step, results: Mapping[str, Result]
) -> Result:
    by_id = {it.id: it for it in script.steps}
    earlier = {
        id: agent.for_a_model(by_id[id].resource or "", results[id].data)
        for id in step.uses
        if results[id].data is not None
    }
    if not step.context.strip() and not earlier:
        return Result(summary="Its context is empty, so it overrides nothing.")
    if len(json.dumps(earlier)) > CONTEXT_CHARACTERS:
        raise TooLarge("The results that it uses are too long for a model. Narrow their queries.")
    routes = [(by_id[edge.to], name) for edge in step.edges for name in edge.params]
    document = {
        "request": step.prompt,
        "context": step.context,
        "earlier_results": earlier,
        "parameters": [
            {
                "name": name,
                "step": target.model_dump(include={"id", "description", "operation", "params"}),
                "schema": schema_for(agent, target, name),
            }
            for target, name in routes
        ],
    }
    choice = ask(agent.ports.model(), _INSTRUCTIONS, document, Choice)
    if stray := sorted(choice.parameters.keys() - {name for _, name in routes}):
        raise NoUsableReply(f"The model set '{stray[0][:80]}', which no edge of this step names.")
    overrides = [
        Override(
            control_step=step.id,
            step=target.id,
            parameter=name,
            old=value_at(target.params, name),
            new=choice.parameters[name],
            reasoning=choice.reasoning,
        )
        for target, name in routes
        if name in choice.parameters
    ]
    for id in dict.fromkeys(it.step for it in overrides):
        _require_fitting(agent, script, step, by_id[id], [it for it in overrides if it.step == id])
    return Result(summary=choice.reasoning, data=choice.model_dump(), overrides=overrides)


def _require_fitting(
    agent: AgentContext, script: Script, control: Step, target: Step, overrides: list[Override]
) -> None:
    from_others = [
        name.partition(".")[0]
        for other in script.steps
        for edge in other.edges
        for name in edge.params
        if other.id != control.id and edge.to == target.id
    ]
    try:
        for override in overrides:
            require_same_type(override)
        require_valid(agent, target, overridden(target.params, overrides), from_others)
    except InvalidOperation as error:
        raise NoUsableReply(
            f"The model's values do not fit step '{target.id}'. {error.detail}"
        ) from None
