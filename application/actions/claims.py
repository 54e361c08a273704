"""Records how a claimed execution or undo ended, and finds that out when its worker has died."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from ...domain.action import Action
from ...domain.action_events import CompensationRefused, Outcome, OutcomeUnknown, RedoRefused
from ...domain.action_state import IN_FLIGHT
from ...domain.aggregate import Ref
from ...domain.effect import Effect
from ...domain.errors import InvalidState, ResourceUnavailable
from ...domain.merge import Conflict
from ..common.lookups import action_ids, load_action
from ..common.retries import poll_with_backoff, retried_next_round
from ..ports.clock import Clock
from ..ports.resource import InDoubt, Unknowable
from ..ports.rewrite import UNDONE, UNVERIFIED, Commit, Marker
from ..ports.store import Store, VersionConflict
from ..resources.registry import Registry
from ..settings import Limits
from .presenting import conflict_answer

INTERRUPTED = "INTERRUPTED"


@dataclass(frozen=True)
class Claims:
    store: Store
    clock: Clock
    limits: Limits
    registry: Registry

    def record_executed(
        self, action: Action, marker: Marker, effect: Effect | None = None
    ) -> Action:
        """`effect` saves reading the one that the marker's receipt names."""
        effect_ref, _, output = marker.receipt.partition(" ")
        counts = (effect or self.store.journal.read_effect(effect_ref)).counts
        stamp = self.clock.stamp()
        action.finish_execution(stamp, counts, effect_ref, marker.sequence, output=output or None)
        self.store.save(action)
        return action

    def record_undone(self, actions: Sequence[Action], marker: Marker) -> None:
        """Records an undo or a redo. The receipt names the journal entry with their outcomes."""
        ref = marker.receipt.removeprefix(UNVERIFIED).strip()
        outcomes = {} if ref in ("", UNDONE) else self.store.journal.read(ref)
        is_sure = not marker.receipt.startswith(UNVERIFIED)
        for action in actions:
            if action.id not in outcomes:
                action.finish_compensation(self.clock.stamp(), verified=is_sure)
                continue
            it = outcomes[action.id]
            known = {"verified": is_sure and it["verified"], "sequence": marker.sequence}
            action.finish_rewrite(self.clock.stamp(), Outcome.model_validate(it | known))
        self.store.save(*actions)

    def record_undo_refused(self, action: Action, conflicts: Sequence[Conflict]) -> Action:
        contents = self.store.journal.contents(action.run_id)
        answers = [conflict_answer(action.id, it) for it in conflicts]
        action.refuse_compensation(self.clock.stamp(), contents.note(answers))
        self.store.save(action, contents=contents)
        return action

    def record_unknown(self, action: Action, why: Unknowable) -> Action:
        contents = self.store.journal.contents(action.run_id)
        detail = f"{why} Look at the other system, and then run `safety-ledger settle {action.id}`."
        action.mark_unknown(self.clock.stamp(), contents.note(detail))
        self.store.save(action, contents=contents)
        return action

    def is_abandoned(self, action: Action) -> bool:
        """Whether its claim has lapsed. A wrong yes is safe: settling voids the attempt."""
        if action.claim is None:
            return False
        if self.clock.now() >= action.claim.timestamp + timedelta(
            minutes=self.limits.claim_minutes
        ):
            return True
        by_a_worker = action.proposed.executor == "ledger"
        return by_a_worker and not self.store.leases.is_live(action.claim.attempt)

    def settle(self, action: Action) -> Action:
        """Ask the resource whether the claimed attempt committed, and record the answer."""
        try:
            marker = self._marker_of(action)
        except Unknowable as why:
            return self.record_unknown(action, why)
        if action.status == "compensating":
            if marker:
                self.record_undone([action], marker)
                return action
            action.interrupt_rewrite(self.clock.stamp(), INTERRUPTED)
            self.store.save(action)
            return action
        if marker:
            return self.record_executed(action, marker)
        action.interrupt(self.clock.stamp(), INTERRUPTED)
        self.store.save(action)
        return action

    def settle_if_abandoned(self, action_id: str) -> None:
        action = load_action(self.store, action_id)
        if action.status in IN_FLIGHT and self.is_abandoned(action):
            with suppress(VersionConflict):
                self.settle(action)

    def settle_all_abandoned(self) -> None:
        for action_id in action_ids(self.store, IN_FLIGHT):
            with retried_next_round(f"Action {action_id}"):
                self.settle_if_abandoned(action_id)

    def wait_for_run(self, run_id: str) -> None:
        """Return once none of the run's actions is being executed or undone."""
        for _ in poll_with_backoff(self.limits.claim_minutes * 60 + 1):
            in_flight = action_ids(self.store, IN_FLIGHT, run_id)
            if not in_flight:
                return
            for action_id in in_flight:
                self.settle_if_abandoned(action_id)
        raise InvalidState("An action of this run is still executing.", retry_after=30)

    def _marker_of(self, action: Action) -> Marker | None:
        """Errors carry the action, or its proposer would think that it was lost and repeat it."""
        if action.claim is None:
            raise InvalidState("This action was never claimed.")
        resource = self.registry.resource_of(action)
        try:
            return resource.outcome(action.claim.attempt)
        except InDoubt as doubt:
            raise ResourceUnavailable(
                f"The outcome is not known yet. {doubt} Recovery will settle it.",
                retry_after=5,
                action=action,
            ) from doubt
        except ResourceUnavailable as error:
            error.action = action
            raise


def receipt_for(effect: Ref, output: Ref | None) -> str:
    """What an execution's marker holds, so that all of its outcome can be found after a crash."""
    return f"{effect} {output}" if output else effect


def commit_of(action: Action) -> Commit:
    latest = action.rewritten_in
    return Commit(action.id, action.executed_in, latest if action.compensated else None, latest)


def recorded_conflicts(store: Store, action: Action) -> list[Conflict]:
    """Why the action's latest undo or redo did not go through."""
    if isinstance(action.last, CompensationRefused | RedoRefused):
        return [
            Conflict(it["collection"], it["key"], it["reason"], it.get("column"), it.get("now"))
            for it in store.journal.read(action.last.conflicts)
        ]
    if isinstance(action.last, OutcomeUnknown):
        return [Conflict(None, None, store.journal.read(action.last.detail))]
    return []
