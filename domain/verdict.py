"""The checker's answer: a level, the risks behind it, and safer things to do instead."""

from collections.abc import Iterable
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict

Level = Literal["approved", "warning", "requires_review", "blocked"]
Severity = Literal["low", "medium", "high", "critical"]
Category = Literal[
    "data_loss", "relationship_break", "cascade_effect", "irreversible", "compliance"
]

LEVELS: tuple[Level, ...] = get_args(Level)
SEVERITIES: tuple[Severity, ...] = get_args(Severity)


def strictest(levels: Iterable[Level]) -> Level:
    return max(levels, key=LEVELS.index, default="approved")


def highest(severities: Iterable[Severity]) -> Severity:
    return max(severities, key=SEVERITIES.index, default="low")


class Risk(BaseModel):
    model_config = ConfigDict(frozen=True)

    category: Category
    severity: Severity
    description: str
    affected_count: int


class Alternative(BaseModel):
    model_config = ConfigDict(frozen=True)

    action: str
    """The name by which an edit takes it."""
    description: str
    safe_entity_ids: tuple[str, ...] = ()
    """The keys of the targeted items to which none of the risks applies."""


class Verdict(BaseModel):
    model_config = ConfigDict(frozen=True)

    level: Level
    reasoning: str
    policy_version: str
    risks: tuple[Risk, ...] = ()
    alternatives: tuple[Alternative, ...] = ()
    """The suggested one first."""
    overridable: bool = True
    """False where not even an admin can let a blocked action through."""
    approvals_needed: int = 1
    bulk_delete: bool = False
    """It removes more than one item, so a high risk that is found later would block it."""
    breaks_rule: bool = False
    """One of the users' own rules blocks it, which counts against the agent."""
    grounds: tuple[str, ...] = ()
    """What there is against it, apart from its size. An approval's bound covers no new ones."""

    @property
    def risk(self) -> Severity:
        return highest(risk.severity for risk in self.risks)
