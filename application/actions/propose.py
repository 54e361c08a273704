"""Step 1, propose: check the caller, assess the operation, and save the new action.

An action that needs nobody is executed in the same call, and is saved together with its claim.
"""

from dataclasses import dataclass
from functools import partial

from ...domain.action import Action
from ...domain.action_events import Executor
from ...domain.action_state import UNDECIDED
from ...domain.aggregate import Aggregate
from ...domain.errors import (
    IdempotencyMismatch,
    InvalidOperation,
    InvalidRequest,
    LedgerError,
)
from ...domain.principal import Caller
from ...domain.registration import Binding
from ...domain.run import Run
from ..access.calls import CallRecorder
from ..access.idempotency import IdempotencyKey
from ..common.lookups import load_action
from ..common.retries import retry_on_conflict
from ..limits.demotion import demoted
from ..limits.freeze_check import FreezeCheck
from ..limits.rate_limits import RateLimits
from ..messages.requests import Proposal
from ..ports.clock import Clock
from ..ports.resource import Resource
from ..ports.store import Store, VersionConflict
from ..resources.registry import Registry
from .admission import require_grant_to_change
from .assess import Assessment, Assessor
from .attempts import Unsaved
from .draft import Draft
from .execute import Execution, Work
from .intent import NO_TERMS, Intent, Terms
from .run_once import Candidate, RunOnce


@dataclass(frozen=True)
class Proposals:
    store: Store
    clock: Clock
    calls: CallRecorder
    registry: Registry
    freeze_check: FreezeCheck
    rate_limits: RateLimits
    assessor: Assessor
    run_once: RunOnce
    execution: Execution

    def propose(
        self, caller: Caller, proposal: Proposal, key: str | None = None, terms: Terms = NO_TERMS
    ) -> Action:
        with self.calls.recording(caller, "propose") as subject:
            subject.run_id, subject.resource = proposal.run_id, proposal.resource
            subject.request = proposal
            caller.require("agent", "reviewer", to="propose an action")
            keyed = IdempotencyKey.of(caller, key, "propose", proposal)
            return self.submit(Draft.of(caller, proposal, keyed, terms))

    def submit(self, draft: Draft) -> Action:
        """Create the action, or return the one that an earlier identical call created."""
        with self.store.cached_reads():
            if repeat := self._repeat_of(draft):
                return repeat
            # A dry run executes unapproved work, so every other check comes before it.
            binding = self._require_allowed(draft)
            resource = self.registry.open(draft.resource, binding)
            try:
                return self._create(draft, binding, resource)
            except IdempotencyMismatch:
                raise
            except LedgerError as error:
                if isinstance(error.action, Action):  # It was saved, so its proposer needs its ID.
                    return error.action
                # It may have met the work of a concurrent call with the same key.
                if isinstance(error, InvalidOperation) and (repeat := self._repeat_of(draft)):
                    return repeat
                raise

    def find_repeat(self, action_id: str, fingerprint: str | None) -> Action | None:
        """The action that an earlier call with the same idempotency key made, if there is one."""
        action = self.store.load(Action, action_id)
        if action is not None and fingerprint is not None:
            first = Intent.of(action, self.store.journal).fingerprint
            IdempotencyKey.require_same(fingerprint, first, action)
        return action

    def _repeat_of(self, draft: Draft) -> Action | None:
        return self.find_repeat(draft.id, draft.intent.fingerprint) if draft.may_repeat else None

    def _create(self, draft: Draft, binding: Binding, resource: Resource) -> Action:
        proposer, name, intent = draft.proposer, draft.resource, draft.intent
        target = draft.target or resource
        it = Candidate(draft.id, draft.run_id, proposer, draft.actor, name, target, intent)
        build = partial(self._build, draft, binding, resource.executor)
        assessment: Assessment | None = None

        def create() -> Action:
            nonlocal assessment
            try:
                if assessment is None:
                    if draft.is_due(self.clock.now()) and self.run_once.may_need_nobody(it):
                        outcome = self.run_once.execute_or_assess(it, build)
                    else:
                        outcome = self.assessor.assess(proposer, name, target, intent)
                    if isinstance(outcome, Action):
                        return outcome
                    assessment = outcome
                action, unsaved = build(assessment)
                if action.status != "approved" and (earlier := draft.find_earlier()):
                    return earlier
                return self._execute_or_save(draft, action, assessment, unsaved)
            except VersionConflict:
                # A concurrent call with the same key may have saved it, or this call did and
                # then lost the claim that follows a stale preview.
                if repeat := self.find_repeat(draft.id, intent.fingerprint):
                    return repeat
                raise

        return retry_on_conflict(create)

    def _require_allowed(self, draft: Draft) -> Binding:
        name = draft.proposer.name
        if draft.adds_to_queue:
            self.rate_limits.require_within_limits(name)
        binding = self.registry.registered(draft.resource)
        require_grant_to_change(draft.proposer, draft.resource, self.clock.now())
        self.freeze_check.require_none(draft.resource, name)
        self._require_own_open_run(draft)
        return binding

    def _require_own_open_run(self, draft: Draft) -> None:
        if run := self.store.load(Run, draft.run_id):
            run.require_open_for(draft.proposer.name)

    def _build(
        self, draft: Draft, binding: Binding, executor: Executor, assessment: Assessment
    ) -> tuple[Action, Unsaved]:
        """The new action with its verdict, and all that must be saved in the same commit."""
        _require_excluded_items_survive(draft.excluded, assessment)
        stamp, contents = self.clock.stamp(draft.actor), self.store.journal.contents(draft.run_id)
        run = self.store.load(Run, draft.run_id) or Run(draft.run_id)
        if run.version == 0:
            run.open(stamp, draft.proposer.name)
        others: list[Aggregate] = [run]
        if draft.replaces:
            others.append(replaced := load_action(self.store, draft.replaces))
            replaced.supersede(stamp, draft.id)

        action = draft.new_action(stamp, contents, binding.generation, executor)
        self.assessor.apply_to(action, assessment, contents)
        if action.validated.violation:
            why = f"Its action {action.id} went against policy, and was blocked."
            others += demoted(self.store, self.clock, draft.proposer.name, "violation", why)

        def guard() -> None:
            self._require_own_open_run(draft)
            if draft.adds_to_queue and action.status in UNDECIDED:
                self.rate_limits.require_queue_room(draft.proposer.name)

        return action, Unsaved(contents, others, guard)

    def _execute_or_save(
        self, draft: Draft, action: Action, assessment: Assessment, unsaved: Unsaved
    ) -> Action:
        if assessment.preview and action.runs_at_once(self.clock.now()):
            work = Work(draft.intent, assessment.details, assessment.preview.effect, unsaved)
            return self.execution.execute(action, draft.actor, work)
        self.store.save(*unsaved.others, action, contents=unsaved.contents, guard=unsaved.guard)
        self.execution.resume_after_opinion(action, assessment)
        return action


def _require_excluded_items_survive(keys: frozenset[str], assessment: Assessment) -> None:
    """A row that a reviewer left out can still be reached by a cascade from one that they kept."""
    if not (keys and assessment.preview):
        return
    for batch in assessment.preview.effect.batches(assessment.facts.noun):
        for key, _, after in batch.changes:
            if after is None and key in keys:
                raise InvalidRequest(
                    f"'{key}' would still be deleted, along with another item that it belongs to. "
                    "Leave that one out as well."
                )
