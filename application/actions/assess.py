"""Step 2, assess: dry-run the operation, judge its effect, and work out who must decide."""

import logging
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

from ...domain.action import Action
from ...domain.action_events import PreviewSummary
from ...domain.facts import Facts
from ...domain.oversight.autonomy import is_violation
from ...domain.principal import Caller
from ...domain.routing import Hold, hold_for
from ...domain.rules.case import Case, NoPreview
from ...domain.rules.judge import judge
from ...domain.rules.policy import Policy
from ...domain.verdict import Verdict
from ..limits.auto_approval import AutoApproval
from ..ports.clock import Clock
from ..ports.resource import NotPreviewable, Preview, Resource
from ..ports.store import Contents
from ..resources.circuit_breakers import CircuitBreakers
from .intent import Intent
from .second_opinion import Advised, SecondOpinion

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Assessment:
    preview: Preview | None
    advised: Advised
    holds: tuple[Hold | None, ...]
    """Reasons to wait for a person: the verdict and stage, then a maker's terms."""
    facts: Facts = field(default_factory=Facts)
    beyond_grants: bool = False


@dataclass(frozen=True)
class Assessor:
    clock: Clock
    policy: Policy
    breakers: CircuitBreakers
    second_opinion: SecondOpinion
    auto_approval: AutoApproval

    def assess(self, proposer: Caller, name: str, resource: Resource, intent: Intent) -> Assessment:
        started, now = time.monotonic(), self.clock.now()
        outcome = self._dry_run(name, resource, intent)
        preview = outcome if isinstance(outcome, Preview) else None
        access = proposer.access(name, now)
        lacking = access.shortfall(preview.effect, preview.reads) if preview else None
        try:
            facts = resource.inspect(intent.operation, preview.effect if preview else None, now)
            if preview is None:  # Even so the verdict lists keys and counts, which need a grant.
                outside = (place for place in facts.reads if not access.covers("delete", place))
                lacking = next((f"'delete' on '{place}'" for place in outside), None)
            case = _case(proposer, name, intent, outcome, facts, lacking)
            advised = self._advised(case, intent.terms.most, started)
        except Exception as error:
            log.exception("A check failed, so the action is blocked.")
            why = outcome.detail if isinstance(outcome, NoPreview) else ""
            unchecked = _unchecked(error, why, overridable=preview is not None and not lacking)
            facts, advised = Facts(), Advised(unchecked)
        changes = preview.effect.counts if preview else ()
        return Assessment(
            preview,
            advised,
            holds=(hold_for(advised.verdict, proposer), intent.terms.hold_for(changes)),
            facts=facts,
            beyond_grants=lacking is not None and _never_granted(proposer, name, preview),
        )

    def apply_to(
        self, action: Action, assessment: Assessment, contents: Contents, hold: Hold | None = None
    ) -> None:
        """Leaves the action blocked, pending or approved. `hold` makes it wait in any case."""
        stamp, preview, verdict = self.clock.stamp(), assessment.preview, assessment.advised.verdict
        summary = _summary(preview, assessment.facts, contents) if preview else None
        noted = contents.note(verdict)
        violation = is_violation(verdict, beyond_grants=assessment.beyond_grants)
        late = assessment.advised.late is not None
        action.validate(stamp, summary, verdict, noted, awaits_opinion=late, violation=violation)
        if action.status != "blocked":
            holds = *assessment.holds, hold, assessment.advised.hold
            self.auto_approval.hold_or_approve(action, *holds)

    def _dry_run(self, name: str, resource: Resource, intent: Intent) -> Preview | NoPreview:
        try:
            with self.breakers.around(name):
                return resource.preview(intent.operation, intent.salt_bytes)
        except NotPreviewable as refusal:
            return NoPreview(refusal.cause, refusal.detail)

    def _advised(self, case: Case, most: int | None, started: float) -> Advised:
        verdict = judge(case, policy=self.policy)
        if not case.beyond_grants and most is not None and case.facts.target_count > most:
            return Advised(_too_many(verdict, case.facts, most))
        return self.second_opinion.ask(case, verdict, started)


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
    )


def _never_granted(proposer: Caller, resource: str, preview: Preview | None) -> bool:
    """False if an expired grant would have covered it, which is not held against the agent."""
    once = proposer.access(resource, datetime.min.replace(tzinfo=UTC))
    return preview is None or once.shortfall(preview.effect, preview.reads) is not None


def _summary(preview: Preview, facts: Facts, contents: Contents) -> PreviewSummary:
    details = {
        "pins": preview.pins,
        "unpinned": preview.unpinned,
        "reads": preview.reads,
        "notes": preview.notes,
        "target": facts.noun,
        "can_exclude": facts.can_narrow,
    }
    return PreviewSummary(
        digest=preview.digest,
        reversibility=preview.reversibility,
        changes=preview.effect.counts,
        effect=contents.effect(preview.effect),
        details=contents.note(details),
    )


def _too_many(verdict: Verdict, facts: Facts, most: int) -> Verdict:
    reasoning = (
        f"It targets {facts.target_count:,} {facts.noun}, and what was asked for allows at most "
        f"{most:,}. Edit it, or ask again."
    )
    blocked = {"level": "blocked", "overridable": False, "reasoning": reasoning}
    return verdict.model_copy(update=blocked)


def _unchecked(error: Exception, why: str, *, overridable: bool) -> Verdict:
    cause = getattr(error, "detail", type(error).__name__)
    return Verdict(
        level="blocked",
        reasoning=f"{why} The check failed, and what is unchecked is blocked: {cause}".strip(),
        policy_version="unchecked",
        overridable=overridable,
    )
