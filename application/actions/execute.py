"""Step 4, execute: claim an approved action, apply it with a marker, and record the outcome.

The claim is an event, so one of any number of threads and processes wins it. After that, only the
resource's marker says whether the attempt committed.
"""

import logging
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

from ...domain.action import Action
from ...domain.aggregate import LEDGER, Aggregate, Ref, Stamp
from ...domain.effect import Effect
from ...domain.errors import (
    CircuitOpen,
    ContentsUnavailable,
    InvalidOperation,
    InvalidState,
    LedgerError,
    ResourceUnavailable,
    StalePreview,
    StoreUnavailable,
)
from ...domain.routing import STALE
from ..common.lookups import load_action, load_caller
from ..ports.clock import Clock
from ..ports.monitor import AgentMonitor
from ..ports.resource import AlreadyExecuted, Approval, NotPreviewable, Unknowable
from ..ports.store import Contents, Store, VersionConflict
from ..resources.circuit_breakers import CircuitBreakers
from ..resources.registry import Registry
from .admission import Admission, MustWait
from .assess import Assessment, Assessor
from .claims import Claims
from .intent import Intent
from .late_opinions import LateOpinions

log = logging.getLogger(__name__)

STALE_RETRIES = 3
"""How often an unattended action may go stale and be assessed again before a person is asked."""


@dataclass(frozen=True)
class Unsaved:
    """What a new action has not saved yet. It goes in the same commit as the claim."""

    contents: Contents | None = None
    others: Sequence[Aggregate] = ()
    guard: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class Work:
    """What an execution reads from the journal, or from memory for a new action."""

    intent: Intent
    pins: Any
    previewed: Effect
    unsaved: Unsaved = field(default_factory=Unsaved)


@dataclass(frozen=True)
class Execution:
    store: Store
    clock: Clock
    registry: Registry
    breakers: CircuitBreakers
    admission: Admission
    claims: Claims
    assessor: Assessor
    late_opinions: LateOpinions
    monitor: AgentMonitor

    def execute(self, action: Action, actor: str, work: Work | None = None) -> Action:
        """Raises `VersionConflict` if another worker claimed it first, and `StalePreview` if the
        data has changed and a person must look again."""
        while True:
            with self.store.leases.attempt() as attempt:
                claimed = _claimed_copy(action, self.clock.stamp(actor), attempt)
                work = work or self._load_work(action)
                if not self._save_claim(action, claimed, work):
                    return action
                try:
                    return self._apply(claimed, attempt, work)
                except (StalePreview, NotPreviewable):
                    action, work = self._reassess(claimed, work.intent), None
                except VersionConflict:  # Recovery has recorded the outcome meanwhile.
                    return load_action(self.store, action.id)
            if action.status == "failed":
                return action
            if action.status != "approved":
                raise StalePreview(
                    "The data changed after the preview, so nothing was done. The action has a "
                    "new preview, which needs a new decision.",
                    action=action,
                )

    def execute_new(self, action: Action, actor: str, work: Work) -> Action:
        """If it fails after it was saved, return the action so that its proposer learns its ID."""
        try:
            return self.execute(action, actor, work)
        except LedgerError as error:
            if not isinstance(error.action, Action):
                raise
            return error.action

    def execute_in_background(self, action: Action) -> None:
        """For the ledger's own threads, where no `CallRecorder` checks the triggers afterwards."""
        try:
            self.execute(action, LEDGER)
        finally:
            if action.proposed.by_agent:
                self.monitor.check(action.proposed.proposer)

    def resume_after_opinion(self, action: Action, assessment: Assessment) -> None:
        """If the saved action waits for the model, execute it once a late opinion allows that."""
        if late := assessment.advised.late:
            self.late_opinions.follow(action, late, self.execute_in_background)

    def claim_for_caller(self, action: Action, actor: str) -> Action:
        """For a tool that its caller executes. The action comes back pending if it must wait."""
        claimed = _claimed_copy(action, self.clock.stamp(actor), f"caller.{uuid4().hex}")
        return claimed if self._save_claim(action, claimed, self._load_work(action)) else action

    def _load_work(self, action: Action) -> Work:
        journal, preview = self.store.journal, action.preview
        if preview is None:
            raise InvalidState("This action has no preview, so it cannot be executed.")
        pins = journal.read(preview.details)["pins"]
        return Work(Intent.of(action, journal), pins, journal.read_effect(preview.effect))

    def _save_claim(self, action: Action, claimed: Action, work: Work) -> bool:
        """Returns False if a budget or the like now asks for a person. `action` is then held."""
        unsaved = work.unsaved

        def admit() -> None:
            unsaved.guard()
            self.admission.check(claimed, work.previewed)

        try:
            self.store.save(*unsaved.others, claimed, contents=unsaved.contents, guard=admit)
        except MustWait as wait:
            action.hold(self.clock.stamp(), wait.hold)
            self.store.save(*unsaved.others, action, contents=unsaved.contents, guard=unsaved.guard)
            return False
        return True

    def _apply(self, action: Action, attempt: str, work: Work) -> Action:
        if action.approval is None or action.preview is None:
            raise InvalidState("Only an approved action can be applied.")
        approval = Approval(action.approval.digest, work.intent.salt_bytes, work.pins, action.id)
        preview_ref, kept = action.preview.effect, list[Effect]()

        def keep(effect: Effect) -> Ref:
            kept.append(effect)
            return self.store.journal.keep(
                action.run_id, effect, preview_ref, work.unsaved.contents
            )

        try:
            resource = self.registry.resource_of(action)
            with self.breakers.around(action.proposed.resource, executing=True):
                marker = resource.apply(work.intent.operation, approval, attempt, keep)
        except (StalePreview, NotPreviewable):
            raise
        except AlreadyExecuted as done:  # The ledger was restored from a backup.
            try:
                marker, effect = done.marker, self.store.journal.read_effect(done.marker.receipt)
            except ContentsUnavailable:  # The preview had the same digest, so it can stand in.
                marker, effect = replace(done.marker, receipt=preview_ref), work.previewed
            return self.claims.record_executed(action, marker, effect)
        except LedgerError as error:
            return self._record_failure(action, error)
        except Unknowable as why:
            return self.claims.record_unknown(action, why)
        except Exception as error:
            log.exception("Execution of action %s ended in doubt.", action.id)
            if self.claims.settle(action).status == "approved":
                raise ResourceUnavailable(
                    f"The attempt broke off ({type(error).__name__}) and changed nothing.",
                    retry_after=5,
                    action=action,
                ) from error
            return action
        return self.claims.record_executed(action, marker, kept[-1])

    def _record_failure(self, action: Action, error: LedgerError) -> Action:
        """Nothing changed. After an outage the approval stands, and the error is raised again."""
        if isinstance(error, ResourceUnavailable | StoreUnavailable | CircuitOpen):
            action.interrupt(self.clock.stamp(), error.code)
            self.store.save(action)
            error.action = action
            raise error
        contents = self.store.journal.contents(action.run_id)
        action.fail(self.clock.stamp(), error.code, contents.note(error.detail))
        self.store.save(action, contents=contents)
        return action

    def _reassess(self, action: Action, intent: Intent) -> Action:
        try:
            proposer = load_caller(self.store, action.proposed.proposer)
            resource = self.registry.resource_of(action)
            assessment = self.assessor.assess(proposer, action.proposed.resource, resource, intent)
        except InvalidOperation as error:  # Its target has gone, which is not the agent's error.
            return self._record_failure(action, StalePreview(error.detail))
        except LedgerError as error:
            return self._record_failure(action, error)
        hold = None if action.unseen and action.times_stale < STALE_RETRIES else STALE
        contents = self.store.journal.contents(action.run_id)
        action.go_stale(self.clock.stamp())
        self.assessor.apply_to(action, assessment, contents, hold)
        self.store.save(action, contents=contents)
        self.resume_after_opinion(action, assessment)
        return action


def _claimed_copy(action: Action, stamp: Stamp, attempt: str) -> Action:
    """A copy, so that the action is unchanged if the claim is refused."""
    claimed = copy(action)
    claimed.pending = [*action.pending]
    claimed.start_execution(stamp, attempt)
    return claimed
