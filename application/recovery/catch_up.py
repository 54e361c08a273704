"""What the ledger does without being asked: at start-up, and then on a timer."""

from dataclasses import dataclass
from datetime import timedelta

from ..actions.claims import Claims
from ..actions.deferred_deletes import DeferredDeletes
from ..actions.execute import Execution
from ..actions.late_opinions import LateOpinions
from ..actions.record import Recordings
from ..common.lookups import load_action
from ..common.retries import retried_next_round
from ..ports.clock import Clock
from ..ports.store import Store
from ..rollback.runner import RollbackRunner

KEYS_REMEMBERED = timedelta(days=7)


@dataclass(frozen=True)
class Recovery:
    store: Store
    clock: Clock
    claims: Claims
    execution: Execution
    rollback_runner: RollbackRunner
    deferred_deletes: DeferredDeletes
    late_opinions: LateOpinions
    recordings: Recordings

    def settle(self) -> None:
        """Settle abandoned claims and expire old approvals. This changes no guarded data."""
        self.claims.settle_all_abandoned()
        for action_id in self.store.views.due_actions(self.clock.now()):
            action = load_action(self.store, action_id)
            if action.expire_if_due(self.clock.stamp()):
                with retried_next_round(f"Action {action_id}"):
                    self.store.save(action)
        self.recordings.catch_up()

    def catch_up(self) -> None:
        """Settle, finish interrupted rollbacks, and execute approved actions that are due."""
        self.settle()
        for run_id in self.store.views.runs_rolling_back():
            with retried_next_round(f"The rollback of {run_id}"):
                self.rollback_runner.resume(run_id)
        for action_id in self.store.views.due_actions(self.clock.now()):
            action, now = load_action(self.store, action_id), self.clock.now()
            if action.runs_at_once(now) and action.approval and now < action.approval.expires_at:
                with retried_next_round(f"Action {action_id}"):
                    self.execution.execute_in_background(action)
            elif action.owes_deferred_delete:
                with retried_next_round(f"The deferred delete of {action_id}"):
                    self.deferred_deletes.propose_for(action)
        self.store.idempotency_keys.forget_before(self.clock.now() - KEYS_REMEMBERED)

    def ask_lost_opinions_again(self) -> None:
        """A job of its own, so that waiting for the model holds up no other recovery."""
        self.late_opinions.ask_again(self.execution.execute_in_background)
