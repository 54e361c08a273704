"""Proposes the second half of a soft delete.

It is proposed only after the first half has executed, so that its preview shows the archived rows,
and it needs a decision of its own.
"""

from contextlib import suppress
from dataclasses import dataclass
from uuid import UUID, uuid5

from ...domain.action import Action
from ...domain.aggregate import LEDGER
from ...domain.errors import LedgerError
from ...domain.principal import Caller
from ..access.calls import CallRecorder
from ..common.lookups import load_action, load_caller
from ..common.retries import is_transient, retry_on_conflict
from ..ports.clock import Clock
from ..ports.store import Store
from .draft import Draft
from .intent import Intent
from .propose import Proposals


@dataclass(frozen=True)
class DeferredDeletes:
    store: Store
    clock: Clock
    calls: CallRecorder
    proposals: Proposals

    def propose_for(self, action: Action) -> Action:
        """Returns the archiving action. After a transient error, recovery tries again."""
        if action.status != "executed" or not action.owes_deferred_delete:
            return action
        proposer = load_caller(self.store, action.proposed.proposer)
        try:
            deferred_delete_id: str | None = self.proposals.submit(self._draft(action, proposer)).id
        except LedgerError as error:
            if is_transient(error):
                return action
            deferred_delete_id = None
            with (
                suppress(LedgerError),
                self.calls.recording(proposer, "propose") as subject,
            ):
                subject.set_action(action)
                raise

        def settle() -> Action:
            first = load_action(self.store, action.id)
            if first.owes_deferred_delete:
                first.settle_deferred_delete(self.clock.stamp(), deferred_delete_id)
                self.store.save(first)
            return first

        return retry_on_conflict(settle)

    def _draft(self, action: Action, proposer: Caller) -> Draft:
        first = Intent.of(action, self.store.journal)
        if first.sequel is None or action.executed is None:
            raise ValueError("This action has no deferred delete to propose.")
        return Draft(
            id=str(uuid5(UUID(action.id), "sequel")),
            run_id=action.run_id,
            proposer=proposer,
            actor=LEDGER,
            resource=action.proposed.resource,
            intent=Intent(
                operation_name=first.sequel.operation_name,
                params=first.sequel.params,
                reason=first.reason,
                confidence=first.confidence,
            ),
            execute="on_approval",
            not_before=action.executed.timestamp + first.sequel.after,
            follows=action.id,
        )
