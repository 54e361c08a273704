"""Step 2, assess: dry-run the operation, judge its effect, and work out who must decide."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256
from typing import Any

from ...domain.action import Action
from ...domain.action_events import PreviewSummary
from ...domain.bound import footprints_of
from ...domain.errors import Forbidden, InvalidOperation
from ...domain.facts import Facts
from ...domain.grants import Access
from ...domain.oversight.autonomy import is_violation
from ...domain.principal import Caller
from ...domain.routing import Hold, hold_for
from ...domain.rules.case import Case, NoPreview
from ...domain.rules.judge import judge
from ...domain.rules.policy import Policy
from ...domain.verdict import Verdict
from ..limits.auto_approval import AutoApproval
from ..limits.bounds import pattern_of
from ..ports.clock import Clock
from ..ports.resource import NotPreviewable, Preview, StatementFailed, Target, target_for
from ..ports.store import Contents
from ..resources.circuit_breakers import CircuitBreakers
from .intent import Intent
from .second_opinion import Advised, SecondOpinion

log = logging.getLogger(__name__)


class CheckFailed(Exception):
    """The rules could not judge a run that is still open."""


@dataclass(frozen=True)
class Assessment:
    preview: Preview | None
    advised: Advised
    holds: tuple[Hold | None, ...]
    """Reasons to wait for a person: the verdict and stage, then a maker's terms."""
    facts: Facts = field(default_factory=Facts)
    beyond_grants: bool = False
    changes_nothing: bool = False
    details: Mapping[str, Any] = field(default_factory=dict)
    """What the journal keeps of the preview, besides its effect."""

    @property
    def intended(self) -> dict[str, Any] | None:
        """With no preview, what the operation names. The journal keeps it with the verdict."""
        facts = self.facts
        if self.preview or self.beyond_grants or not facts.target_count:
            return None
        keys = sha256(repr(sorted(facts.targets)).encode()).hexdigest()
        return {"collection": facts.noun, "count": facts.target_count, "keys": keys}


@dataclass(frozen=True)
class Assessor:
    clock: Clock
    policy: Policy
    breakers: CircuitBreakers
    second_opinion: SecondOpinion
    auto_approval: AutoApproval

    def assess(
        self,
        proposer: Caller,
        name: str,
        resource: Target,
        intent: Intent,
        outcome: Preview | NoPreview | None = None,
        *,
        rules_only: bool = False,
    ) -> Assessment:
        """It does the dry run, unless it is given the `outcome` of one."""
        started, now = time.monotonic(), self.clock.now()
        access = proposer.access(name, now)
        resource = target_for(resource, intent.operation, access)
        outcome = outcome or self._dry_run(name, resource, intent, access)
        preview = outcome if isinstance(outcome, Preview) else None
        lacking = access.shortfall(preview.effect, preview.reads) if preview else None
        changes_nothing = False
        try:
            facts = resource.inspect(intent.operation, preview.effect if preview else None, now)
            if preview is None:  # Even so the verdict lists keys and counts, which need a grant.
                outside = (place for place in facts.reads if not access.covers("delete", place))
                lacking = next((f"'delete' on '{place}'" for place in outside), None)
            case = _case(proposer, name, intent, outcome, facts, lacking)
            advised = self._advised(case, intent, None if rules_only else started)
            changes_nothing = case.changes_nothing
        except Exception as error:
            if rules_only:  # The caller holds locks, and lets go of them before it tries again.
                raise CheckFailed from error
            log.exception("A check failed, so the action is blocked.")
            why = outcome.detail if isinstance(outcome, NoPreview) else ""
            unchecked = _unchecked(error, why, overridable=preview is not None and not lacking)
            facts, advised = Facts(), Advised(unchecked)
        changes = preview.effect.counts if preview else ()
        makers_hold = intent.terms.hold_for(changes, by_agent=proposer.is_agent)
        return Assessment(
            preview,
            advised,
            holds=(hold_for(advised.verdict, proposer), makers_hold),
            facts=facts,
            beyond_grants=lacking is not None and _never_granted(proposer, name, preview),
            changes_nothing=changes_nothing,
            details=_details(preview, facts, resource.statement_of(intent.operation))
            if preview
            else {},
        )

    def check_afterwards(
        self, proposer: Caller, name: str, resource: Target, intent: Intent, seen: Preview
    ) -> tuple[Verdict, Mapping[str, Any]]:
        """By the rules alone, since the agent is waiting. Also gives the preview's details."""
        try:
            it = self.assess(proposer, name, resource, intent, seen, rules_only=True)
        except CheckFailed as error:
            words = f"It could not be checked. {getattr(error.__cause__, 'detail', '')}".strip()
            unchecked = Verdict(level="blocked", reasoning=words, policy_version="unchecked")
            return unchecked, _details(seen, Facts(), None)
        too_late = {"alternatives": (), "overridable": False}
        return it.advised.verdict.model_copy(update=too_late), {**it.details, "can_exclude": False}

    def apply_to(
        self, action: Action, assessment: Assessment, contents: Contents, hold: Hold | None = None
    ) -> None:
        """Leaves the action blocked, pending or approved. With `hold`, only a bound approves it."""
        stamp, preview, verdict = self.clock.stamp(), assessment.preview, assessment.advised.verdict
        summary = summary_of(preview, assessment.details, contents) if preview else None
        intended = assessment.intended
        noted = contents.note(dict(verdict, intended=intended) if intended else verdict)
        violation = is_violation(verdict, beyond_grants=assessment.beyond_grants)
        late = assessment.advised.late is not None
        action.validate(stamp, summary, verdict, noted, awaits_opinion=late, violation=violation)
        if action.status == "blocked":
            return
        if assessment.changes_nothing and hold is None:
            self.auto_approval.approve_as_harmless(action)
        else:
            holds = *assessment.holds, hold, assessment.advised.hold
            pattern = partial(pattern_of, action, assessment.details, verdict)
            self.auto_approval.hold_or_approve(action, *holds, pattern=pattern)

    def _dry_run(
        self, name: str, resource: Target, intent: Intent, access: Access
    ) -> Preview | NoPreview:
        try:
            with errors_in_scope(access), self.breakers.around(name):
                return resource.preview(intent.operation, intent.salt_bytes)
        except NotPreviewable as refusal:
            return NoPreview(refusal.cause, refusal.detail)

    def _advised(self, case: Case, intent: Intent, started: float | None) -> Advised:
        verdict, most = judge(case, policy=self.policy), intent.terms.most
        if intent.via_gateway:  # An alternative is an edit, which its client could not follow.
            verdict = verdict.model_copy(update={"alternatives": ()})
        if not case.beyond_grants and most is not None and _targets(case.facts) > most:
            return Advised(_too_many(verdict, case.facts, most))
        return (
            Advised(verdict) if started is None else self.second_opinion.ask(case, verdict, started)
        )


@contextmanager
def errors_in_scope(access: Access) -> Iterator[None]:
    """A database's error can quote a value, so it is kept from a proposer who may not use that."""
    try:
        yield
    except StatementFailed as error:
        if lacking := access.lacks_to_read(error.reads):
            raise Forbidden(f"This needs {lacking}, which the proposer was not granted.") from None
        raise InvalidOperation(error.detail) from None


def _case(
    proposer: Caller,
    resource: str,
    intent: Intent,
    outcome: Preview | NoPreview,
    facts: Facts,
    lacking: str | None,
) -> Case:
    preview = outcome if isinstance(outcome, Preview) else None
    return Case(
        proposer=proposer,
        resource=resource,
        operation=intent.operation,
        reason=intent.reason,
        confidence=intent.confidence,
        facts=facts,
        effect=outcome.effect if isinstance(outcome, Preview) else outcome,
        reversibility=preview.reversibility if preview else "irreversible",
        unpinned=preview.unpinned if preview else (),
        beyond_grants=lacking,
        acts_outside=preview is not None and preview.acts_outside,
    )


def _never_granted(proposer: Caller, resource: str, preview: Preview | None) -> bool:
    """False if an expired grant would have covered it, which is not held against the agent."""
    once = proposer.access(resource, datetime.min.replace(tzinfo=UTC))
    return preview is None or once.shortfall(preview.effect, preview.reads) is not None


def _details(preview: Preview, facts: Facts, statement: str | None) -> dict[str, Any]:
    return {
        "pins": preview.pins,
        "unpinned": preview.unpinned,
        "reads": preview.reads,
        "notes": preview.notes,
        "schema_changes": [it.model_dump() for it in preview.schema_changes],
        "target": facts.noun,
        "can_exclude": facts.can_narrow,
        "statement": statement,
        "footprints": [*footprints_of(preview.effect)] if statement else None,
    }


def summary_of(preview: Preview, details: Mapping[str, Any], contents: Contents) -> PreviewSummary:
    return PreviewSummary(
        digest=preview.digest,
        reversibility=preview.reversibility,
        changes=preview.effect.counts,
        effect=contents.effect(preview.effect),
        details=contents.note(details),
    )


def _targets(facts: Facts) -> int:
    return sum(it.target_count for it in facts.of_each_collection)


def _too_many(verdict: Verdict, facts: Facts, most: int) -> Verdict:
    noun = "rows" if facts.others else facts.noun
    reasoning = (
        f"It targets {_targets(facts):,} {noun}, and what was asked for allows at most "
        f"{most:,}. Edit it, or ask again."
    )
    fitting = tuple(
        it
        for it in verdict.alternatives
        if it.action == "only_safe" and len(it.safe_entity_ids) <= most
    )
    blocked = {"level": "blocked", "overridable": False, "reasoning": reasoning}
    return verdict.model_copy(update=blocked | {"alternatives": fitting})


def _unchecked(error: Exception, why: str, *, overridable: bool) -> Verdict:
    cause = getattr(error, "detail", type(error).__name__)
    return Verdict(
        level="blocked",
        reasoning=f"{why} The check failed, and what is unchecked is blocked: {cause}".strip(),
        policy_version="unchecked",
        overridable=overridable,
    )
