"""Turns a case into a verdict: the strictest of what each rule says."""

from collections.abc import Sequence

from ..effect import SCHEMA, ChangeCount, Effect
from ..facts import Finding
from ..verdict import SEVERITIES, Verdict, strictest
from .alternatives import alternatives_to
from .built_in import about_deletes, about_size, about_trust, of_every_target
from .case import Case, NoPreview
from .concern import Concern, amount, level_for, listed
from .own_rules import own_concerns
from .policy import Policy
from .risks import HINTED, risks_in
from .schema import about_schema


def judge(case: Case, policy: Policy) -> Verdict:
    if case.beyond_grants:
        # No risks and no keys: they would describe data that the proposer may not see.
        return Verdict(
            level="blocked",
            reasoning=f"This needs {case.beyond_grants}, which the proposer was not granted.",
            policy_version=policy.version,
            overridable=False,
        )
    if isinstance(case.effect, NoPreview):
        return _without_preview(case, case.effect, policy)
    if case.changes_nothing:
        return _verdict(case, policy, _summary(case, ()), [], destroyed=0)
    return _with_preview(case, case.effect, policy)


def _with_preview(case: Case, effect: Effect, policy: Policy) -> Verdict:
    destroyed = sum(count.destroyed for count in effect.counts)
    own, scratch = own_concerns(case, effect, policy.rules)
    changed = {count.collection for count in effect.counts}

    def counts(it: Finding) -> bool:
        is_linked_outside = it.kind == "linked" and it.source not in changed
        return not scratch or it.kind in HINTED or is_linked_outside

    concerns = [
        *(
            concern
            for facts in case.facts.of_each_collection
            for concern in risks_in(facts, [*filter(counts, facts.findings)], destroyed)
        ),
        *(() if scratch else about_size(case, effect, destroyed, policy)),
        *(about_schema(case.facts.schema) if case.facts.schema else ()),
        *about_trust(case, policy),
        *own,
    ]
    risks = (it.risk for it in concerns if it.risk and it.blocks_bulk_delete)
    level = level_for(risks, bulk_delete=destroyed > 1)
    if level == "blocked":
        concerns.append(Concern(level, "A bulk delete with a high risk is blocked."))
    elif level != "approved":
        concerns.append(Concern(level, ""))
    if level != "blocked" and not scratch and not (case.facts.schema and case.facts.schema.losses):
        is_held = any(it.level != "approved" for it in concerns)
        concerns += about_deletes(case, destroyed, policy, is_held=is_held)
    return _verdict(case, policy, _summary(case, effect.counts), concerns, destroyed)


def _without_preview(case: Case, refusal: NoPreview, policy: Policy) -> Verdict:
    facts = case.facts
    concerns = risks_in(facts, facts.findings, facts.target_count)
    if refusal.cause != "linked":
        concerns.insert(0, of_every_target(case, "irreversible", "critical", refusal.detail))
    elif not any(finding.kind == "linked" for finding in facts.findings):
        concerns.insert(0, of_every_target(case, "relationship_break", "high", refusal.detail))
    concerns.append(Concern("blocked", "What has no preview is blocked, with no override."))
    deleted = facts.target_count if refusal.cause == "linked" else 0
    return _verdict(case, policy, f"{refusal.detail.rstrip('.')}.", concerns, deleted)


def _verdict(
    case: Case, policy: Policy, opening: str, concerns: Sequence[Concern], destroyed: int
) -> Verdict:
    level = strictest(concern.level for concern in concerns)
    sentences = [opening, *(concern.reason for concern in concerns if concern.reason)]
    is_clear = level == "approved"
    if is_clear:
        sentences.append("No rule objects.")
    elif case.facts.advice:
        sentences.append(case.facts.advice)
    risks = [concern.risk for concern in concerns if concern.risk]
    return Verdict(
        level=level,
        reasoning=" ".join(dict.fromkeys(sentences)),
        policy_version=policy.version,
        risks=tuple(sorted(risks, key=lambda risk: -SEVERITIES.index(risk.severity))),
        # A few deletes are approved, and yet wait for a person at the earlier stages.
        alternatives=(
            ()
            if is_clear and destroyed < 2
            else alternatives_to(case, concerns, policy, deletes=destroyed > 0)
        ),
        overridable=isinstance(case.effect, Effect),
        approvals_needed=max((concern.approvers for concern in concerns), default=1),
        bulk_delete=destroyed > 1,
        breaks_rule=any(concern.breaks_rule for concern in concerns),
        grounds=tuple(ground for concern in concerns for ground in concern.grounds),
    )


def _summary(case: Case, counts: Sequence[ChangeCount]) -> str:
    unit = case.facts.unit
    # A column that is dropped or cut takes values, and leaves its rows.
    keeps_rows = unit == "file" or bool(case.facts.schema and case.facts.schema.losses)

    def items(n: int, preposition: str, collection: str) -> str:
        if unit is None:
            return f"{n:,} in {collection}"
        return amount(n, unit) + (f" {preposition} {collection}" if unit == "row" else "")

    parts = [
        f"{verb} {items(n, preposition, count.collection)}"
        for count in counts
        if count.collection != SCHEMA
        for verb, preposition, n in (
            ("removes", "from", count.deleted if keeps_rows else count.destroyed),
            ("overwrites", "in", count.overwritten if unit == "file" else 0),
            ("moves" if unit == "file" else "updates", "in", count.updated - count.overwritten),
            ("adds", "to", count.inserted),
        )
        if n
    ]
    if any(count.collection == SCHEMA for count in counts):
        parts.insert(0, "changes the schema")
    return f"It {listed(parts, 8) or 'changes nothing'}."
