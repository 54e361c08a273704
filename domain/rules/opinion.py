"""A model's second opinion, which can make a verdict stricter and never looser."""

from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from ..verdict import LEVELS, SEVERITIES, Level, Risk, Verdict, strictest
from .concern import level_for

MAX_RISKS = 20


class Opinion(BaseModel):
    """The part of a verdict that a model has a say in, under the names that the API uses."""

    model_config = ConfigDict(frozen=True)

    level: Level = Field(validation_alias=AliasChoices("validation_level", "level"))
    risks: tuple[Risk, ...]
    reasoning: str


def with_opinion(verdict: Verdict, opinion: Opinion) -> Verdict:
    known = {(risk.category, risk.severity, risk.description) for risk in verdict.risks}
    new = [r for r in opinion.risks if (r.category, r.severity, r.description) not in known]
    new.sort(key=lambda risk: -SEVERITIES.index(risk.severity))
    demanded = level_for(new, bulk_delete=verdict.bulk_delete)
    level = strictest([verdict.level, opinion.level, demanded])
    # A ground for each lesser severity too, so that a lesser risk is not a new one.
    grounds = [
        f"model {risk.category} {severity}"
        for risk in new
        for severity in SEVERITIES[: SEVERITIES.index(risk.severity) + 1]
    ]
    grounds += [f"model {it}" for it in LEVELS[1 : LEVELS.index(opinion.level) + 1]]
    ruled_out = ("schedule",) if level == "blocked" else ()
    return verdict.model_copy(
        update={
            "level": level,
            "alternatives": tuple(it for it in verdict.alternatives if it.action not in ruled_out),
            "grounds": (*verdict.grounds, *grounds),
            "risks": (*verdict.risks, *map(_attributed, new[:MAX_RISKS])),
            "reasoning": f"{verdict.reasoning} The model adds: {_plain(opinion.reasoning, 4_000)}",
        }
    )


def _attributed(risk: Risk) -> Risk:
    """A reviewer should be able to tell a model's guess from a rule's count."""
    return risk.model_copy(
        update={
            "description": f"The model says: {_plain(risk.description, 500)}",
            "affected_count": min(max(risk.affected_count, 0), 2**31),
        }
    )


def _plain(text: str, most: int) -> str:
    """One line that every store can keep and every terminal can show."""
    return "".join(char if char.isprintable() else " " for char in text[:most]).strip()
