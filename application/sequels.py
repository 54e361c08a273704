"""Proposes the second half of a soft delete.

It is proposed only after the first half has executed, so that its preview shows the archived rows,
and it needs a decision of its own.
"""

from contextlib import suppress
from uuid import UUID, uuid5

from ..domain.action import Action
from ..domain.aggregate import LEDGER
from ..domain.errors import Frozen, LedgerError
from .draft import Draft
from .intent import Intent
from .proposals import Proposals
from .refusals import refusals_recorded
from .services import Services, until_saved


class Sequels:
    def __init__(self, services: Services, proposals: Proposals) -> None:
        self._services, self._proposals = services, proposals

    def propose_for(self, action: Action) -> Action:
        """Returns the first action. While something passing is in the way, it stays due."""
        if action.status != "executed" or not action.owes_sequel:
            return action
        proposer = self._services.caller_named(action.proposed.proposer)
        try:
            sequel_id: str | None = self._proposals.submit(self._draft(action)).id
        except LedgerError as error:
            if isinstance(error, Frozen) or error.retry_after or error.http_status == 503:
                return action
            sequel_id = None
            with (
                suppress(LedgerError),
                refusals_recorded(self._services, proposer, "propose") as subject,
            ):
                subject.is_about(action)
                raise

        def settle() -> Action:
            first = self._services.action(action.id)
            if first.owes_sequel:
                first.settle_sequel(self._services.stamp(), sequel_id)
                self._services.store.save(first)
            return first

        return until_saved(settle)

    def _draft(self, action: Action) -> Draft:
        first = Intent.of(action, self._services.store.journal)
        if first.sequel is None or action.executed is None:
            raise ValueError("This action has no sequel to propose.")
        return Draft(
            id=str(uuid5(UUID(action.id), "sequel")),
            run_id=action.run_id,
            proposer=self._services.caller_named(action.proposed.proposer),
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
