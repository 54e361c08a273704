"""Moves an action on when the model's opinion arrives after the proposal has been answered."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from ...domain.action import UNDECIDED, Action
from ...domain.bound import Pattern
from ...domain.errors import StoreUnavailable
from ...domain.routing import STALE, Hold, hold_for
from ...domain.rules.case import Case
from ...domain.verdict import Verdict
from ..common.lookups import load_action, load_caller
from ..common.retries import retried_next_round, retry_on_conflict
from ..limits.auto_approval import AutoApproval
from ..limits.bounds import pattern_of
from ..ports.clock import Clock
from ..ports.store import Store
from ..resources.registry import Registry
from .intent import Intent
from .second_opinion import Advised, SecondOpinion

Execute = Callable[[Action], None]


@dataclass(frozen=True)
class LateOpinions:
    store: Store
    clock: Clock
    registry: Registry
    second_opinion: SecondOpinion
    auto_approval: AutoApproval

    def follow(self, action: Action, answer: Future[Advised], execute: Execute) -> None:
        """In a new thread, wait for the opinion on a saved action, and then apply it."""
        action_id, version = action.id, action.validated.originator_version

        def wait_and_apply() -> None:
            with suppress(StoreUnavailable), retried_next_round(f"The opinion on {action_id}"):
                self._apply(action_id, version, answer.result(), execute)

        threading.Thread(target=wait_and_apply, daemon=True).start()

    def ask_again(self, execute: Execute) -> None:
        """Ask for any opinion that was lost because its process ended."""
        for action_id in self.store.views.due_actions(self.clock.now()):
            action = load_action(self.store, action_id)
            if action.status == "pending" and action.validated.awaits_opinion:
                with retried_next_round(f"The opinion on {action_id}"):
                    verdict = Verdict.model_validate(
                        self.store.journal.read(action.validated.verdict)
                    )
                    advised = self.second_opinion.ask_and_wait(self._case(action), verdict)
                    self._apply(action_id, action.validated.originator_version, advised, execute)

    def _apply(self, action_id: str, version: int, advised: Advised, execute: Execute) -> None:
        action = retry_on_conflict(lambda: self._revalidate(action_id, version, advised))
        if action.unseen and action.runs_at_once(self.clock.now()):
            execute(action)

    def _revalidate(self, action_id: str, version: int, advised: Advised) -> Action:
        action, verdict = load_action(self.store, action_id), advised.verdict
        was = action.validated
        # A person's approval stands, unless the model has found something worse since.
        open_to_it = action.status in UNDECIDED or (
            action.status == "approved" and verdict.level != was.level
        )
        if was.originator_version != version or not was.awaits_opinion or not open_to_it:
            return action
        earlier = action.held if action.held and action.held.by != "model" else None
        stamp, contents = self.clock.stamp(), self.store.journal.contents(action.run_id)
        action.validate(stamp, action.preview, verdict, contents.note(verdict))
        if action.status == "pending":
            terms = Intent.of(action, self.store.journal).terms
            self.auto_approval.hold_or_approve(
                action,
                hold_for(verdict, load_caller(self.store, action.proposed.proposer)),
                Hold(earlier.by, earlier.detail) if earlier else None,
                # An action shows one hold, so the earlier one may have hidden these two.
                terms.hold_for(action.preview.changes if action.preview else ()),
                STALE if earlier and action.times_stale else None,
                advised.hold,
                pattern=partial(self._pattern, action, verdict),
            )
        self.store.save(action, contents=contents)
        return action

    def _pattern(self, action: Action, verdict: Verdict) -> Pattern | None:
        details = self.store.journal.read(action.preview.details) if action.preview else {}
        return pattern_of(action, details, verdict)

    def _case(self, action: Action) -> Case:
        journal, preview = self.store.journal, action.preview
        if preview is None:
            raise ValueError("A pending action has a preview.")
        intent, effect = Intent.of(action, journal), journal.read_effect(preview.effect)
        resource, details = self.registry.resource_of(action), journal.read(preview.details)
        changes_schema = details["pins"].get("changes_schema")
        target = (resource.migrator_for(intent.operation) if changes_schema else None) or resource
        return Case(
            proposer=load_caller(self.store, action.proposed.proposer),
            resource=action.proposed.resource,
            operation=intent.operation,
            reason=intent.reason,
            confidence=intent.confidence,
            facts=target.inspect(intent.operation, effect, self.clock.now()),
            effect=effect,
            reversibility=preview.reversibility,
            unpinned=details["unpinned"],
        )
