"""The rules about an action as a whole. Those about its items are in `risks`."""

from collections.abc import Iterator

from ..effect import SCHEMA, Effect, affected_count
from ..verdict import Category, Risk, Severity
from .case import Case
from .concern import Concern, listed, plural
from .instructions import where_instructed
from .policy import Policy


def about_size(case: Case, effect: Effect, destroyed: int, policy: Policy) -> Iterator[Concern]:
    counts = [count for count in effect.counts if count.collection != SCHEMA]
    updated = sum(count.updated for count in counts)
    # Archiving and flagging lose nothing, and a delete has risks of its own.
    name = case.operation.name
    overwrites = name == "transaction" or (not destroyed and name in ("sql", "update"))
    if affected_count(counts) > policy.review_above:
        yield Concern("requires_review", f"It changes more than {policy.review_above:,} items.")
    elif updated > policy.medium_above and overwrites:
        words = f"It overwrites values in more than {policy.medium_above:,} rows"
        count = updated if case.facts.others else case.facts.target_count or updated
        risk = Risk(
            category="data_loss", severity="medium", description=words, affected_count=count
        )
        yield Concern("approved", "" if case.facts.out_of else f"{words}.", risk)
    for facts in case.facts.of_each_collection:
        if facts.unfiltered:
            words = f"It has no real filter, and hits all of the {plural(facts.noun)}."
            yield Concern("requires_review", words, grounds=(f"unfiltered {facts.noun}",))
        elif facts.out_of:
            share = "all" if facts.target_count >= facts.out_of else "nearly all of the"
            words = f"It hits {share} {facts.out_of:,} {plural(facts.noun)}."
            yield Concern("warning", words, grounds=(f"whole {facts.noun}",))


def about_deletes(
    case: Case, destroyed: int, policy: Policy, *, is_held: bool
) -> Iterator[Concern]:
    """A few items that can be restored exactly are no bulk delete, unless they are messages."""
    if destroyed < 2:
        return
    can_be_few = case.reversibility == "exact" and case.facts.unit != "message"
    if destroyed > policy.bulk_above or not can_be_few:
        yield Concern("warning", f"It is a bulk delete, of {destroyed:,} items in all.")
    elif not is_held:
        words = f"It removes {destroyed:,} {case.facts.unit or 'item'}s, which can be restored"
        count = min(destroyed, case.facts.target_count) or destroyed
        risk = Risk(
            category="data_loss", severity="medium", description=words, affected_count=count
        )
        yield Concern("approved", "", risk, keys=frozenset())


def about_trust(case: Case, policy: Policy) -> Iterator[Concern]:
    """These rules apply even to scratch data."""
    is_untried = case.facts.schema is not None and case.facts.schema.untried is not None
    if case.reversibility == "irreversible" and not is_untried:
        yield of_every_target(case, "irreversible", "high", "It cannot be undone")
    elif case.reversibility == "compensable" and not is_untried:
        yield Concern("approved", "It is undone by another call, and not from captured state.")
    if where := where_instructed(case):
        words = f"Text in {where} reads as an instruction to a model"
        yield of_every_target(case, "compliance", "medium", words)
    if case.confidence is not None and case.confidence < policy.min_confidence:
        yield Concern(
            "requires_review",
            f"The proposer's confidence is {case.confidence}, under {policy.min_confidence:g}.",
            grounds=("confidence",),
        )
    if case.unpinned:
        yield Concern(
            "requires_review",
            f"These values will differ from the preview: {listed(case.unpinned)}.",
            grounds=("unpinned",),
        )
    proposer = case.proposer
    if proposer.is_agent and proposer.stage == "supervised" and not (case.reason or "").strip():
        yield Concern("approved", "The agent is supervised, and gave no reason.")


def of_every_target(case: Case, category: Category, severity: Severity, words: str) -> Concern:
    count = case.facts.target_count
    if not count and isinstance(case.effect, Effect):
        count = affected_count(case.effect.counts)
    risk = Risk(category=category, severity=severity, description=words, affected_count=count)
    return Concern("requires_review", f"{words.rstrip('.')}.", risk, grounds=(words,))
