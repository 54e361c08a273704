"""From a sentence to steps. The model sees the schema, and none of the contents."""

from typing import Any

from pydantic import Field

from ...domain.errors import NoUsableReply
from ...domain.makers.steps import Step, Text, Written
from .agent_context import AgentContext
from .model_calls import ask_for_usable
from .script import Script
from .validation import validate_script

WRITING_OPERATIONS = """\
Use only the operations that a resource lists, with parameters that fit their schemas. You cannot
see its contents, so never invent a key, a path or a UID: select by a filter, a glob or a query.
Change as little as will do. "Latest", "newest", "most recent" and "last" mean exactly one item,
and a stated number is the most that may change. In SQL write one statement in the given dialect,
with values as bound parameters, and pick such items in a subquery with ORDER BY and LIMIT. In a
folder give a glob for the files to pick from."""

_INSTRUCTIONS = f"""\
You turn a request into the operations, in order, that carry it out on one resource. A checker and
a person will see exactly what they change.
{WRITING_OPERATIONS}
If the request is unclear, only asks a question or cannot be done here, give no operations and say
why in the remark."""


class Planned(Written):
    description: Text = Field(default="", description="One sentence, for the reviewer.")
    operation: str = Field(min_length=1, max_length=200)
    params: dict[str, Any]


class Operations(Written):
    operations: list[Planned] = Field(max_length=20)
    remark: Text = ""


def script_from(agent: AgentContext, resource: str, sentence: str, replies: list[Any]) -> Script:
    """`replies` collects what the model said, for the record of a refusal."""
    agent.require_able_to_change(resource)

    def use(reply: Operations) -> Script:
        replies.append(reply.model_dump(mode="json"))
        if not reply.operations:
            raise NoUsableReply(f"The model made no plan. It says: {reply.remark or 'nothing'}")
        steps = [
            Step(id=f"step-{number}", resource=resource, **it.model_dump())
            for number, it in enumerate(reply.operations, 1)
        ]
        script = Script(origin="sentence", objective=sentence, steps=steps)
        validate_script(agent, script)
        return script

    document = {
        "request": sentence,
        "today": agent.clock.now().date(),
        "resource": agent.describe(resource),
    }
    return ask_for_usable(agent.ports.model(), _INSTRUCTIONS, document, Operations, use)
