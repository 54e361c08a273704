"""A tool call in the ledger's own process: propose, claim, do the work and report, as one step."""

from collections.abc import Callable
from copy import deepcopy

from ...domain.action import Action
from ...domain.principal import Caller
from ..proposals import Proposals
from ..requests import Proposal
from .messages import Report
from .reporting import Reporting


class Calling:
    def __init__(self, proposals: Proposals, reporting: Reporting) -> None:
        self._proposals, self._reporting = proposals, reporting

    def call(self, caller: Caller, proposal: Proposal, work: Callable[[], Report]) -> Action:
        """The work is done only if the action needs nobody. Otherwise it comes back waiting.

        If the work raises, nobody knows how far it got, so the action is `unknown`.
        """
        # The work may change the arguments, and the record must have those that were approved.
        proposal = proposal.model_copy(update={"params": deepcopy(proposal.params)})
        action, previewed = self._proposals.propose_and_claim(caller, proposal)
        if action.status != "executing":
            return action
        try:
            report = work()
        except BaseException as error:
            unknown = Report(outcome="unknown", detail=f"The tool raised {type(error).__name__}.")
            self._reporting.report(caller, action.id, unknown)
            raise
        return self._reporting.report_in_hand(caller, action, previewed, report)
