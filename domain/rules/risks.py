"""Turns a resource's findings into risks: one for each kind, counting the targets concerned."""

from collections.abc import Sequence
from typing import NamedTuple

from ..facts import Facts, Finding, FindingKind
from ..verdict import Category, Level, Risk, Severity
from .concern import Concern, listed, some_of


class Meaning(NamedTuple):
    category: Category
    severity: Severity
    level: Level
    one: str
    many: str
    rest: str


MEANINGS: dict[FindingKind, Meaning] = {
    "linked": Meaning("relationship_break", "high", "warning", "is", "are", "linked to {}"),
    "detached": Meaning(
        "relationship_break", "high", "requires_review", "is", "are", "unlinked from {}"
    ),
    "protected": Meaning(
        "compliance", "high", "warning", "touches", "touch", "protected data ({})"
    ),
    "misdirected": Meaning(
        "relationship_break", "high", "requires_review", "gets", "get", "a broken link: {}"
    ),
    "separated": Meaning(
        "relationship_break", "high", "requires_review", "is", "are", "parted from {}"
    ),
    "privilege": Meaning(
        "compliance", "high", "requires_review", "grants", "grant", "a privilege ({})"
    ),
    "credential": Meaning(
        "compliance", "medium", "requires_review", "changes", "change", "a credential ({})"
    ),
    "access": Meaning(
        "compliance", "medium", "requires_review", "decides", "decide", "who has access ({})"
    ),
    "trail": Meaning(
        "compliance", "medium", "requires_review", "alters", "alter", "an audit trail ({})"
    ),
    "scaled": Meaning("data_loss", "medium", "requires_review", "is", "are", "out of scale: {}"),
    "shrunk": Meaning(
        "data_loss",
        "medium",
        "requires_review",
        "loses most of its",
        "lose most of their",
        "contents: {}",
    ),
    "integration": Meaning(
        "cascade_effect", "medium", "warning", "is", "are", "used by an integration ({})"
    ),
    "human_made": Meaning(
        "data_loss", "medium", "requires_review", "holds", "hold", "work by people ({})"
    ),
    "recent": Meaning("data_loss", "medium", "warning", "has", "have", "recent activity ({})"),
    "blanked": Meaning("data_loss", "medium", "warning", "loses", "lose", "what was in {}"),
    "personal": Meaning("compliance", "medium", "warning", "holds", "hold", "personal data ({})"),
    "dependants": Meaning("data_loss", "low", "approved", "has", "have", "{} that would go too"),
    "scheduled": Meaning(
        "cascade_effect", "low", "warning", "has", "have", "something still due ({})"
    ),
}

HINTED: frozenset[FindingKind] = frozenset({"protected", "integration", "human_made"})
"""These come from the settings, so they hold even on scratch data."""

_FOR_A_REVIEWER: frozenset[FindingKind] = frozenset({"misdirected", "separated", "privilege"})
"""High risks that a person may well intend, so they block no delete that comes with them."""


def risks_in(facts: Facts, findings: Sequence[Finding], destroyed: int) -> list[Concern]:
    concerns = []
    for kind in MEANINGS:
        found = [it for it in findings if it.kind == kind and (it.keys or it.untraced)]
        if not found:
            continue
        keys = frozenset[str]().union(*(it.keys for it in found))
        untraced = sum(it.untraced for it in found)
        count = max(len(keys), min(len(keys) + untraced, facts.target_count), 1)
        if _is_routine(kind, facts, count, destroyed):
            continue
        meaning = MEANINGS[kind]
        words = " ".join(
            [
                ("Up to " if untraced and count > 1 else "") + some_of(count, facts.noun),
                meaning.one if count == 1 else meaning.many,
                meaning.rest.format(listed(f"{it.source} {it.detail}".strip() for it in found)),
            ]
        )
        risk = Risk(
            category=meaning.category,
            # An integration can follow a change, and breaks on a removal.
            severity="high" if kind == "integration" and destroyed else meaning.severity,
            description=words,
            affected_count=count,
        )
        concerns.append(
            Concern(
                meaning.level,
                f"{words}.",
                risk,
                None if untraced else keys,
                grounds=tuple(f"{kind} {it.source} {risk.severity}" for it in found),
                # Erasing one person across tables is ordinary work, for a reviewer to judge.
                blocks_bulk_delete=kind not in _FOR_A_REVIEWER
                and (kind != "detached" or facts.target_count > 1),
            )
        )
    return concerns


def _is_routine(kind: FindingKind, facts: Facts, count: int, destroyed: int) -> bool:
    if kind == "recent":
        return destroyed == 0 or (destroyed == 1 and not facts.recency_matters)
    return kind == "blanked" and count == 1
