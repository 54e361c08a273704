"""Executes an approved action once: claim it, apply it with a marker, record the outcome.

The claim is an event, so one of any number of threads and processes wins it. After that the
resource's marker is the only authority on whether the attempt committed.
"""

import logging
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

from ..domain.action import Action
from ..domain.aggregate import LEDGER, Aggregate, Ref, Stamp
from ..domain.effect import Effect
from ..domain.errors import (
    CircuitOpen,
    InvalidOperation,
    InvalidState,
    LedgerError,
    ResourceUnavailable,
    StalePreview,
    StoreUnavailable,
)
from ..domain.routing import STALE
from .admission import Admission, MustWait
from .assessment import Assessor
from .claims import lose_track, marker_of
from .intent import Intent
from .oversight.breakers import Breakers
from .randomness import random_bytes
from .registry import Registry
from .resource_port import Approval, Marker, NotPreviewable, Unknowable
from .services import Services
from .store_port import Contents, Outrun

log = logging.getLogger(__name__)

STALE_RETRIES = 3
PASSING_FAULTS = (ResourceUnavailable, StoreUnavailable, CircuitOpen)
INTERRUPTED = "INTERRUPTED"


@dataclass(frozen=True)
class Work:
    """What an execution needs besides the action. Unsaved parts go in with the claim."""

    intent: Intent
    pins: Any
    previewed: Effect
    contents: Contents | None = None
    alongside: Sequence[Aggregate] = ()
    guard: Callable[[], None] = lambda: None


class Execution:
    def __init__(
        self, services: Services, registry: Registry, assessor: Assessor, admission: Admission
    ) -> None:
        self._services, self._store = services, services.store
        self._registry, self._assessor, self._admission = registry, assessor, admission
        self._breakers = Breakers(services)

    def run(self, action: Action, actor: str, work: Work | None = None) -> Action:
        """Raises `Outrun` if someone else claimed it, and `StalePreview` if it needs a person."""
        while True:
            with self._store.leases.attempt() as attempt:
                claimed = _claimed(action, self._services.stamp(actor), attempt)
                work = work or self._load(action)
                if not self._claim(action, claimed, work):
                    return action
                try:
                    return self._apply(claimed, attempt, work)
                except (StalePreview, NotPreviewable):
                    action, work = self._reassess(claimed, work.intent), None
                except Outrun:
                    return self._services.action(action.id)  # Recovery settled it meanwhile.
            if action.status == "failed":
                return action
            if action.status != "approved":
                raise StalePreview(
                    "The data changed after the preview, so nothing was done. The action has a "
                    "new preview, which needs a new decision.",
                    action=action,
                )

    def run_fresh(self, action: Action, actor: str, work: Work) -> Action:
        """For a new action, which its proposer must get back whatever became of it."""
        try:
            return self.run(action, actor, work)
        except LedgerError as error:
            if not isinstance(error.action, Action):
                raise
            return error.action

    def run_unasked(self, action: Action) -> None:
        """For the ledger's own threads. No call follows, after which oversight would look."""
        try:
            self.run(action, LEDGER)
        finally:
            if action.proposed.by_agent:
                self._services.look_at(action.proposed.proposer)

    def hand_over(self, action: Action, actor: str, work: Work | None = None) -> Action:
        """Claim it for a caller who does the work. It comes back pending if it must wait."""
        claimed = _claimed(action, self._services.stamp(actor), f"caller.{random_bytes(16).hex()}")
        return claimed if self._claim(action, claimed, work or self._load(action)) else action

    def settle(self, action: Action, attempt: str) -> Action:
        """Ask the resource what became of an attempt, and record that."""
        try:
            marker = marker_of(self._registry.resource_of(action), action, attempt)
        except Unknowable as why:
            return lose_track(self._services, action, why)
        if marker is None:
            action.interrupt(self._services.stamp(), INTERRUPTED)
            self._store.save(action)
            return action
        return self._finish(action, marker, self._store.journal.read_effect(marker.receipt))

    def _load(self, action: Action) -> Work:
        journal, preview = self._store.journal, action.preview
        if preview is None:
            raise InvalidState("This action has no preview, so it cannot be executed.")
        pins = journal.read(preview.details)["pins"]
        return Work(Intent.of(action, journal), pins, journal.read_effect(preview.effect))

    def _claim(self, action: Action, claimed: Action, work: Work) -> bool:
        def admit() -> None:
            work.guard()
            self._admission.check(claimed, work.previewed)

        try:
            self._store.save(*work.alongside, claimed, contents=work.contents, guard=admit)
        except MustWait as wait:
            action.hold(self._services.stamp(), wait.hold)
            self._store.save(*work.alongside, action, contents=work.contents, guard=work.guard)
            return False
        return True

    def _apply(self, action: Action, attempt: str, work: Work) -> Action:
        if action.approval is None or action.preview is None:
            raise InvalidState("Only an approved action can be applied.")
        approval = Approval(action.approval.digest, work.intent.salt_bytes, work.pins)
        preview_ref, kept = action.preview.effect, list[Effect]()

        def keep(effect: Effect) -> Ref:
            kept.append(effect)
            return self._store.journal.keep(action.run_id, effect, preview_ref, work.contents)

        try:
            resource = self._registry.resource_of(action)
            with self._breakers.around(action.proposed.resource, executing=True):
                marker = resource.apply(work.intent.operation, approval, attempt, keep)
        except (StalePreview, NotPreviewable):
            raise
        except LedgerError as error:
            return self._stop(action, error)
        except Unknowable as why:
            return lose_track(self._services, action, why)
        except Exception as error:
            log.exception("Execution of action %s ended in doubt.", action.id)
            if self.settle(action, attempt).status == "approved":
                raise ResourceUnavailable(
                    f"The attempt broke off ({type(error).__name__}) and changed nothing.",
                    retry_after=5,
                    action=action,
                ) from error
            return action
        return self._finish(action, marker, kept[-1])

    def _finish(self, action: Action, marker: Marker, effect: Effect) -> Action:
        stamp = self._services.stamp()
        action.finish_execution(stamp, effect.counts, marker.receipt, marker.sequence)
        self._store.save(action)
        return action

    def _stop(self, action: Action, error: LedgerError) -> Action:
        """Nothing changed. A passing fault leaves the approval standing, and any other ends it."""
        if isinstance(error, PASSING_FAULTS):
            action.interrupt(self._services.stamp(), error.code)
            self._store.save(action)
            error.action = action
            raise error
        contents = self._store.journal.contents(action.run_id)
        action.fail(self._services.stamp(), error.code, contents.note(error.detail))
        self._store.save(action, contents=contents)
        return action

    def _reassess(self, action: Action, intent: Intent) -> Action:
        try:
            proposer = self._services.caller_named(action.proposed.proposer)
            resource = self._registry.resource_of(action)
            assessment = self._assessor.assess(proposer, action.proposed.resource, resource, intent)
        except InvalidOperation as error:  # Its target has gone, which is not the agent's error.
            return self._stop(action, StalePreview(error.detail))
        except LedgerError as error:
            return self._stop(action, error)
        hold = None if action.unseen and action.times_stale < STALE_RETRIES else STALE
        contents = self._store.journal.contents(action.run_id)
        action.go_stale(self._services.stamp())
        self._assessor.record(action, assessment, contents, hold)
        self._store.save(action, contents=contents)
        return action


def _claimed(action: Action, stamp: Stamp, attempt: str) -> Action:
    """A copy, so that a claim which is turned down leaves no trace on the action."""
    claimed = copy(action)
    claimed.pending = [*action.pending]
    claimed.start_execution(stamp, attempt)
    return claimed
