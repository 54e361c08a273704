"""Steps 2 and 4 in one transaction: run an operation, judge what it did, and commit that.

This is for an action that may need nobody. It runs once, and cannot go stale. If it does need a
person, the transaction is rolled back, and the run has been its dry run.
"""

import math
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial

from ...domain.action import Action
from ...domain.effect import Effect
from ...domain.principal import Caller
from ...domain.routing import stage_hold
from ...domain.rules.case import NoPreview
from ...domain.rules.policy import Policy
from ...domain.run import Run
from ..common.lookups import load_action
from ..ports.clock import Clock
from ..ports.resource import AlreadyExecuted, NotPreviewable, Target, Uncommitted, target_for
from ..ports.rewrite import Marker
from ..ports.store import Store, VersionConflict
from ..resources.circuit_breakers import CircuitBreakers
from .admission import MustWait
from .assess import Assessment, Assessor, CheckFailed, errors_in_scope
from .attempts import Attempts, Unsaved
from .claims import receipt_for
from .intent import Intent

Build = Callable[[Assessment], tuple[Action, Unsaved]]
"""Gives the action with that assessment applied, and what must be saved with it."""


@dataclass(frozen=True)
class Candidate:
    action_id: str
    run_id: str
    proposer: Caller
    actor: str
    resource_name: str
    resource: Target
    intent: Intent


@dataclass(frozen=True)
class RunOnce:
    store: Store
    clock: Clock
    policy: Policy
    breakers: CircuitBreakers
    assessor: Assessor
    attempts: Attempts

    def may_need_nobody(self, it: Candidate) -> bool:
        """No lock may wait for a model, so an action that one is asked about is previewed first."""
        if self.assessor.second_opinion.is_asked or it.intent.terms.needs_person:
            return False
        if stage_hold("low", it.proposer) is None:
            return True
        run, now = self.store.load(Run, it.run_id), self.clock.now()
        return run is not None and bool(run.allowance_at(now) or run.bounds_at(now))

    def execute_or_assess(self, it: Candidate, build: Build) -> Action | Assessment:
        """The action, if it went ahead. Otherwise nothing has been saved or changed.

        Raises `VersionConflict` if its claim could not be saved.
        """
        assess = partial(
            self.assessor.assess, it.proposer, it.resource_name, it.resource, it.intent
        )
        with ExitStack() as transaction:
            run = self._begin(it, transaction)
            if isinstance(run, Uncommitted) and run.commit:
                with suppress(CheckFailed):
                    assessment = assess(run.preview, rules_only=True)
                    action, unsaved = build(assessment)
                    if action.status == "approved":
                        with suppress(MustWait):
                            return self._commit(it, action, unsaved, run, transaction)
                    if run.can_be_approved and not self.assessor.second_opinion.is_asked:
                        return assessment
        if isinstance(run, Uncommitted):
            return assess(run.preview if run.can_be_approved else None)
        return assess(run)

    def _begin(self, it: Candidate, transaction: ExitStack) -> Uncommitted | NoPreview | None:
        access = it.proposer.access(it.resource_name, self.clock.now())
        intent, most = it.intent, self._most_without_a_person(it.run_id)
        try:
            with errors_in_scope(access), self.breakers.around(it.resource_name):
                target = target_for(it.resource, intent.operation, access)
                begun = target.begin(intent.operation, intent.salt_bytes, it.action_id, most)
                return transaction.enter_context(begun)
        except NotPreviewable as refusal:
            return NoPreview(refusal.cause, refusal.detail)
        except AlreadyExecuted:  # The ledger was restored from a backup. `apply` will say so too.
            return None

    def _most_without_a_person(self, run_id: str) -> float:
        if any(rule.scratch for rule in self.policy.rules):
            return math.inf
        run = self.store.load(Run, run_id)
        bounds = run.bounds_at(self.clock.now()) if run else []
        return max(self.policy.review_above, *(it.items for it in bounds), 0)

    def _commit(
        self,
        it: Candidate,
        action: Action,
        unsaved: Unsaved,
        run: Uncommitted,
        transaction: ExitStack,
    ) -> Action:
        """The preview's effect is the real one, so the claim's commit also keeps the undo data."""
        if not (action.preview and unsaved.contents and run.commit):
            raise ValueError("Only a newly assessed action can be committed.")
        stamp, effect, output = self.clock.stamp(it.actor), run.preview.effect, None
        if run.returned:
            access = it.proposer.access(it.resource_name, stamp.at)
            output = unsaved.contents.note(run.returned.output(access, run.preview.reads))
        receipt, mark_and_commit = receipt_for(action.preview.effect, output), run.commit

        def commit() -> tuple[Marker, Effect]:
            with transaction.pop_all():
                return mark_and_commit(attempt, receipt), effect

        with self.store.leases.attempt() as attempt:
            claimed = self.attempts.claim(action, stamp, attempt, effect, unsaved)
            try:
                return self.attempts.finish(claimed, commit)
            except VersionConflict:  # Recovery has recorded the outcome meanwhile.
                return load_action(self.store, action.id)
