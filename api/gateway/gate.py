"""One connection's way to the ledger's use cases, with their answers as a client's errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from ...application.gateway.connections import Origin
from ...application.ledger import Ledger
from ...application.ports.gateway import ClientTransaction
from ...application.ports.resource import NotPreviewable
from ...domain.action import Action
from ...domain.errors import LedgerError
from ...domain.grants import Access
from . import protocol, refusals
from .socket_client import SocketClient


@dataclass(frozen=True)
class LedgerGate:
    ledger: Ledger
    origin: Origin
    client: SocketClient
    console_url: str

    def access(self, *, to_write: bool) -> Access:
        try:
            return self.ledger.connections.access(self.origin, to_write=to_write)
        except LedgerError as error:
            raise refusals.of_error(error) from None

    def refuse(self, statements: Sequence[str], why: LedgerError | NotPreviewable) -> NoReturn:
        try:
            if isinstance(why, LedgerError):
                self.ledger.connections.refuse(self.origin, statements, why)
            action = self.ledger.commits.block(self.origin, statements, why)
            raise refusals.of_action(self.ledger.actions.present(action), self._link(action))
        except LedgerError as error:
            raise refusals.of_error(error) from None

    def commit(self, transaction: ClientTransaction) -> None:
        action: Action | None = None
        try:
            action = self.ledger.commits.commit(self.origin, transaction, self)
            if transaction.outcome == "committed" or self._settled_as_done(transaction, action):
                self._notify_if_in_another_run(action)
                return
            refusal = refusals.of_action(self.ledger.actions.present(action), self._link(action))
        except LedgerError as error:
            action = error.action if isinstance(error.action, Action) else action
            refusal = refusals.of_error(error, self._link(action))
        if transaction.outcome == "committed":  # Recovery will record that.
            return
        if transaction.outcome == "in doubt" and (action is None or action.status != "approved"):
            raise refusals.in_doubt(
                action.run_id if action else self.origin.run_id, self._link(action)
            )
        raise refusal

    def announce(self, action: Action, seconds: float) -> None:
        self._notice(
            refusals.held(self.ledger.actions.present(action), self._link(action), seconds)
        )

    def announce_no_wait(self) -> None:
        self._notice(refusals.NO_WAIT)

    def is_gone(self) -> bool:
        return self.client.has_cancelled or self.client.is_gone()

    def _settled_as_done(self, transaction: ClientTransaction, action: Action) -> bool:
        return transaction.outcome == "in doubt" and action.status == "executed"

    def _notify_if_in_another_run(self, action: Action) -> None:
        if action.run_id != self.origin.run_id:
            self._notice(f"Safety Ledger: this took up an approval in the run '{action.run_id}'.")

    def _notice(self, text: str) -> None:
        self.client.send(protocol.report("NOTICE", "00000", text))
        self.client.flush()

    def _link(self, action: Action | None) -> str:
        return f"{self.console_url}/actions/{action.id}" if action else ""
