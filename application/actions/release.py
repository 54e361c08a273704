"""Lets a run's waiting actions go ahead, once a bound or an allowance may cover them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ...domain.action import Action
from ...domain.principal import Caller
from ..common.lookups import action_ids, load_action
from ..common.retries import retried_next_round
from ..ports.clock import Clock
from ..ports.monitor import AgentMonitor
from ..ports.store import Store
from .deferred_deletes import DeferredDeletes
from .execute import Execution


@dataclass(frozen=True)
class Releases:
    store: Store
    clock: Clock
    execution: Execution
    deferred_deletes: DeferredDeletes
    monitor: AgentMonitor

    def waiting(self, run_id: str) -> Iterator[Action]:
        """Oldest first. Each is loaded when its turn comes, and may have been decided by then."""
        return (load_action(self.store, id) for id in action_ids(self.store, ("pending",), run_id))

    def in_order(
        self, caller: Caller, actions: Iterator[Action], approve: Callable[[Action], bool]
    ) -> list[str]:
        """Returns the IDs of those that were approved.

        A later one may build on an earlier one, so it stops at the first that `approve` turns
        down, or that fails to execute.
        """
        approved = []
        for action in actions:
            goes_on = False
            with retried_next_round(f"Action {action.id}"):
                if not approve(action):
                    break
                self.store.save(action)
                approved.append(action.id)
                goes_on = not action.runs_at_once(self.clock.now()) or self._execute(caller, action)
            if action.proposed.by_agent:
                self.monitor.check(action.proposed.proposer)
            if not goes_on:
                break
        return approved

    def _execute(self, caller: Caller, action: Action) -> bool:
        action = self.execution.execute(action, caller.name)
        self.deferred_deletes.propose_for(action)
        return action.status == "executed"
