"""Step 4, execute: run an approved action again, and commit it if it does what was approved."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from uuid import uuid4

from ...domain.action import UNDECIDED, Action
from ...domain.aggregate import LEDGER, Ref
from ...domain.effect import Effect
from ...domain.errors import Frozen, InvalidOperation, InvalidState, LedgerError, StalePreview
from ...domain.returned_rows import ReturnedRows
from ...domain.routing import STALE, Hold
from ..common.lookups import load_action, load_caller
from ..limits.bounds import recorded_pattern
from ..ports.clock import Clock
from ..ports.monitor import AgentMonitor
from ..ports.resource import Approval, NewPreview, NotPreviewable, Preview, Target
from ..ports.rewrite import Marker
from ..ports.store import Store, VersionConflict
from ..resources.registry import Registry
from .admission import MustWait
from .assess import Assessment, Assessor
from .attempts import Attempts, Unsaved, copy_of
from .claims import receipt_for
from .intent import Intent
from .late_opinions import LateOpinions
from .run_once import Candidate, RunOnce

STALE_RETRIES = 3
"""How often an unattended action may go stale and be assessed again before a person is asked."""


@dataclass(frozen=True)
class Work:
    """What an execution reads from the journal, or from memory for a new action."""

    intent: Intent
    details: Mapping[str, Any]
    previewed: Effect
    unsaved: Unsaved = field(default_factory=Unsaved)
    target: Target | None = None
    """A gateway client's transaction, which is applied instead of the resource."""


@dataclass(frozen=True)
class Execution:
    store: Store
    clock: Clock
    registry: Registry
    attempts: Attempts
    assessor: Assessor
    run_once: RunOnce
    late_opinions: LateOpinions
    monitor: AgentMonitor

    def execute(self, action: Action, actor: str, work: Work | None = None) -> Action:
        """Raises `VersionConflict` if another worker claimed it first, and `StalePreview` if the
        data has changed and a person must look again."""
        while True:
            with self.store.leases.attempt() as attempt:
                action.require_executable(self.clock.now())
                work = work or self._load_work(action)
                if (claimed := self._claim(action, actor, attempt, work)) is None:
                    return action
                try:
                    return self.attempts.finish(
                        claimed, partial(self._apply, claimed, attempt, work)
                    )
                except (StalePreview, NotPreviewable) as why:
                    if work.target:  # Only its client can run it again, and the approval stands.
                        claimed.interrupt(self.clock.stamp(), StalePreview.code)
                        self.store.save(claimed)
                        raise
                    made = why.preview if isinstance(why, NewPreview) else None
                    action, work = self._reassess(claimed, actor, work.intent, made), None
                except VersionConflict:  # Recovery has recorded the outcome meanwhile.
                    return load_action(self.store, action.id)
            if action.status in UNDECIDED:
                raise self._went_stale(action)
            if action.status != "approved":
                return action

    def execute_for_client(self, action: Action, actor: str, transaction: Target) -> Action:
        return self.execute(action, actor, self._load_work(action, transaction))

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
        action.require_executable(self.clock.now())
        return (
            self._claim(action, actor, f"caller.{uuid4().hex}", self._load_work(action)) or action
        )

    def _went_stale(self, action: Action) -> StalePreview:
        detail = (
            "The data changed after the preview, so nothing was done. The action has a new "
            "preview, which needs a new decision."
        )
        if action.status == "pending" and recorded_pattern(self.store.journal, action):
            detail += (
                " If the rows keep changing, approve it with a bound (up_to_items, or --up-to), "
                "which covers the statement on whichever rows it finds."
            )
        return StalePreview(detail, action=action)

    def _load_work(self, action: Action, target: Target | None = None) -> Work:
        journal, preview = self.store.journal, action.preview
        if preview is None:
            raise InvalidState("This action has no preview, so it cannot be executed.")
        intent, effect = Intent.of(action, journal), journal.read_effect(preview.effect)
        if intent.via_gateway and target is None:
            raise InvalidState(
                "This came through the gateway, so it commits only while its client waits. Once "
                "it is approved, the client can send the same transaction again."
            )
        return Work(intent, journal.read(preview.details), effect, target=target)

    def _claim(self, action: Action, actor: str, attempt: str, work: Work) -> Action | None:
        """None if a budget or the like now asks for a person. `action` is then held."""
        stamp, unsaved = self.clock.stamp(actor), work.unsaved
        try:
            return self.attempts.claim(action, stamp, attempt, work.previewed, unsaved)
        except MustWait as wait:
            action.hold(self.clock.stamp(), wait.hold)
            self.store.save(*unsaved.others, action, contents=unsaved.contents, guard=unsaved.guard)
            return None

    def _apply(self, action: Action, attempt: str, work: Work) -> tuple[Marker, Effect]:
        if action.approval is None or action.preview is None:
            raise InvalidState("Only an approved action can be applied.")
        journal, preview_ref, proposed = self.store.journal, action.preview.effect, action.proposed
        kept, output = work.previewed, None

        def keep_output(returned: ReturnedRows | None) -> None:
            nonlocal output
            if returned:
                proposer = load_caller(self.store, proposed.proposer)
                access = proposer.access(proposed.resource, self.clock.now())
                shown = returned.output(access, work.details["reads"])
                output = journal.keep_note(action.run_id, shown)

        def keep(effect: Effect) -> Ref:
            nonlocal kept
            # A digest leaves clocks open, and one may have ticked since.
            if action.approval and action.approval.changes_nothing and effect.counts:
                raise StalePreview("It would now change something.")
            kept = effect
            ref = journal.keep(action.run_id, effect, preview_ref, work.unsaved.contents)
            return receipt_for(ref, output)

        intent, pins = work.intent, work.details["pins"]
        approval = Approval(action.approval.digest, intent.salt_bytes, pins, action.id, keep_output)
        resource, target = self.registry.resource_of(action), work.target
        if target is None and pins.get("changes_schema"):
            target = resource.migrator_for(intent.operation)
        return (target or resource).apply(intent.operation, approval, attempt, keep), kept

    def _reassess(self, action: Action, actor: str, intent: Intent, made: Preview | None) -> Action:
        """Assess a stale action again. One that needs nobody runs once, so it can't go stale."""
        is_bound = action.approval is not None and action.approval.bound_of is not None
        hold = None if action.unseen and action.times_stale < STALE_RETRIES else STALE

        def build(assessment: Assessment, hold: Hold | None = hold) -> tuple[Action, Unsaved]:
            again, contents = copy_of(action), self.store.journal.contents(action.run_id)
            again.go_stale(self.clock.stamp())
            self.assessor.apply_to(again, assessment, contents, hold)
            return again, Unsaved(contents)

        try:
            name, resource = action.proposed.resource, self.registry.resource_of(action)
            proposer = load_caller(self.store, action.proposed.proposer)
            it = Candidate(action.id, action.run_id, proposer, actor, name, resource, intent)
            outcome: Action | Assessment | None = None
            with suppress(Frozen, InvalidState):  # Its next claim is refused in the same way.
                if is_bound:  # The model has already been asked about this statement.
                    outcome = self.run_once.execute_or_assess(it, partial(build, hold=STALE))
                elif hold is None and self.run_once.may_need_nobody(it):
                    outcome = self.run_once.execute_or_assess(it, build)
            outcome = outcome or self.assessor.assess(proposer, name, resource, intent, made)
        except InvalidOperation as error:  # Its target has gone, which is not the agent's error.
            return self.attempts.record_failure(action, StalePreview(error.detail))
        except LedgerError as error:
            if error.action:  # The second attempt has recorded it.
                raise
            return self.attempts.record_failure(action, error)
        if isinstance(outcome, Action):
            return outcome
        again, unsaved = build(outcome)
        if again.status == "approved" and action.times_stale >= STALE_RETRIES:
            again.hold(self.clock.stamp(), STALE)
        self.store.save(again, contents=unsaved.contents)
        self.resume_after_opinion(again, outcome)
        return again
