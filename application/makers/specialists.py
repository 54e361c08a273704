"""A specialist answers one question, from what its tools can read."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ...domain.errors import InvalidOperation, LedgerError
from ...domain.makers.dialogue import Advice, Lookups
from ...domain.makers.findings import ANALYSERS
from ...domain.makers.team import NO_MODEL, Member
from ..common.retries import is_transient
from .agent_context import AgentContext
from .analysers import analyse
from .answers import QuestionAnswer, SweepReport
from .coordination_log import Brief, Posed
from .model_calls import ask
from .requests import SweepOptions

_EXAMPLES, _RESULT_CHARACTERS = 5, 50_000

_ANSWER = """\
You are a specialist whom a controller asks one question. You advise, and can change nothing.
Answer that question alone, specifically, from the material given. Cite in the evidence what in the
material supports you, invent nothing, and say how sure you are with a confidence from 0 to 1."""

_LOOK_UP = """\
You are a specialist whom a controller asks one question. Before you answer, you may make up to
five small reads, each with parameters that fit that resource's 'query' schema. List them now."""


def consult(
    agent: AgentContext,
    brief: Brief,
    member: Member,
    posed: Posed,
    earlier: Sequence[QuestionAnswer],
) -> Advice:
    """Raises a `LedgerError` when the specialist is unavailable."""
    reports, skipped = _analyses(agent, brief, member, posed)
    show = agent.ports.sends_contents
    if member.model == NO_MODEL:
        return _from_reports(reports, skipped, with_examples=show)
    material: dict[str, Any] = {
        "request": posed.text,
        "objective": brief.objective,
        "today": agent.clock.now().date(),
        "earlier_answers": earlier,
    }
    if {"describe", "query"} & set(member.tools):
        material["resources"] = [agent.describe(name) for name in brief.resources]
    if reports:
        material["analysers"] = _from_reports(reports, skipped, with_examples=show)
    model, own = agent.ports.model(member.own_model), f"\n\n{member.instructions}"
    if "query" in member.tools and show:
        wanted = ask(model, _LOOK_UP + own, material, Lookups).queries
        material["reads"] = [_read(agent, brief, it.resource, it.params) for it in wanted]
    return ask(model, _ANSWER + own, material, Advice)


def _analyses(
    agent: AgentContext, brief: Brief, member: Member, posed: Posed
) -> tuple[list[SweepReport], list[str]]:
    reports, skipped = [], []
    if analysers := tuple(name for name in ANALYSERS if name in member.tools):
        options = SweepOptions(analysers=analysers, older_than_days=posed.older_than_days)
        for resource in brief.resources:
            try:
                reports.append(analyse(agent, resource, options).report)
            except LedgerError as error:
                if is_transient(error):
                    raise
                skipped.append(f"{resource} was not analysed. {error.detail}")
    return reports, skipped


def _read(
    agent: AgentContext, brief: Brief, resource: str, params: dict[str, Any]
) -> dict[str, Any]:
    try:
        if resource not in brief.resources:
            raise InvalidOperation("That resource is not part of this coordination.")
        result = agent.for_a_model(resource, agent.query(resource, params))
        if len(json.dumps(result)) > _RESULT_CHARACTERS:
            raise InvalidOperation("The result is too long.")
    except LedgerError as error:
        return {"resource": resource, "params": params, "error": error.detail}
    return {"resource": resource, "params": params, "result": result}


def _from_reports(
    reports: Sequence[SweepReport], skipped: Sequence[str], *, with_examples: bool
) -> Advice:
    """This goes to the controller's model, so it lists keys only `with_examples`."""
    if not reports:
        raise InvalidOperation(" ".join(skipped)[:2_000])
    evidence, recommendations, risks = [], [], list(skipped)
    for report in reports:
        names, resource = list(report.found), report.resource
        found = ", ".join(f"{count:,} {name}" for name, count in report.found.items())
        evidence.append(f"{resource}: {report.scanned:,} items were read, and {found} found.")
        for collection, count in Counter(it.collection for it in report.candidates).items():
            recommendations.append(
                f"Remove {count:,} from {collection} in {resource}, by a sweep step with the "
                f"analysers {json.dumps(names)}."
            )
        if report.spared:
            risks.append(f"{resource}: {len(report.spared):,} must stay, being needed or in doubt.")
        if with_examples:
            examples = report.candidates[:_EXAMPLES]
            evidence += (f"{it.collection} {it.key}: {it.findings[0].reason}" for it in examples)
    going = [it.confidence for report in reports for it in report.candidates]
    return Advice(
        summary=f"Items that can be removed: {len(going):,}.",
        details=" ".join(recommendations)[:20_000] or "The analysers found nothing to remove.",
        recommendations=[line[:4_000] for line in recommendations[:50]],
        risks=[line[:4_000] for line in risks[:50]],
        evidence=[line[:4_000] for line in evidence[:50]],
        confidence=round(sum(going) / len(going), 2) if going else 1,
    )
