"""A client's commit, as an action. If a person must decide, the client waits with no lock held."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NoReturn, Protocol
from uuid import uuid4

from ...domain.action import Action, Status
from ...domain.effect import Effect
from ...domain.errors import LedgerError, StalePreview
from ...domain.facts import Facts
from ...domain.operation import Operation
from ...domain.principal import Caller
from ...domain.run import Run
from ..access.calls import CallRecorder
from ..actions.draft import Draft
from ..actions.execute import Execution
from ..actions.intent import Intent
from ..actions.propose import Proposals
from ..common.lookups import load_action, read_if_kept
from ..ports.clock import Clock
from ..ports.gateway import ClientTransaction
from ..ports.resource import NotPreviewable, Target
from ..ports.store import ActionFilter, Store, VersionConflict, Window
from ..settings import GatewaySettings
from .connections import Connections, Origin

LOOKBACK = 100
"""How many of a principal's latest actions a transaction is compared with."""
REJECTION_STANDS = timedelta(minutes=10)
_POLL_SECONDS = 0.1


class Waiting(Protocol):
    def announce(self, action: Action, seconds: float) -> None: ...

    def announce_no_wait(self) -> None: ...

    def is_gone(self) -> bool: ...


@dataclass(frozen=True)
class Commits:
    store: Store
    clock: Clock
    settings: GatewaySettings
    calls: CallRecorder
    connections: Connections
    proposals: Proposals
    execution: Execution

    def commit(self, origin: Origin, transaction: ClientTransaction, client: Waiting) -> Action:
        """Returns its action as that stands. Only `transaction.outcome` says if it committed."""
        caller = self.connections.caller(origin)
        find = partial(self._earlier, caller, origin, transaction)
        with self.calls.recording(caller, "propose") as subject:
            subject.run_id, subject.resource = origin.run_id, origin.resource
            subject.request = {"statements": transaction.statements}
            caller.require("agent", "reviewer", to="change a database")
            action = find("approved") or self.proposals.submit(
                _draft(
                    caller,
                    origin,
                    transaction.statements,
                    transaction.reason,
                    transaction,
                    partial(find, "pending", "blocked", "rejected"),
                )
            )
        if transaction.outcome != "not committed":
            return action
        try:
            return self._wait(origin, action, transaction, client)
        except LedgerError as error:
            error.action = error.action or action
            raise

    def block(self, origin: Origin, statements: Sequence[str], why: NotPreviewable) -> Action:
        """What can have no preview is a blocked action, as it is when it is proposed."""
        caller = self.connections.caller(origin)
        with self.calls.recording(caller, "propose") as subject:
            subject.run_id, subject.resource = origin.run_id, origin.resource
            subject.request = {"statements": list(statements)}
            caller.require("agent", "reviewer", to="change a database")
            listed = [{"statement": it} for it in statements]
            return self.proposals.submit(_draft(caller, origin, listed, None, _NoPreview(why)))

    def _wait(
        self, origin: Origin, action: Action, transaction: ClientTransaction, client: Waiting
    ) -> Action:
        seconds = min(transaction.wait_seconds, self.settings.longest_wait_seconds)
        deadline, is_announced = time.monotonic() + seconds, False
        while True:
            caller = self.connections.caller(origin)
            if action.status == "approved" and not client.is_gone():
                with suppress(VersionConflict):
                    action = self._execute(caller, action, transaction)
                    if action.status != "pending":  # A budget can still hold it.
                        return action
            elif action.status != "pending":
                return action
            transaction.let_go()
            if not is_announced and seconds:
                if transaction.keeps_locks():
                    client.announce_no_wait()
                    return action
                client.announce(action, seconds)
                is_announced = True
            left = deadline - time.monotonic()
            if left <= 0 or client.is_gone() or not transaction.pause(min(left, _POLL_SECONDS)):
                return action
            action = load_action(self.store, action.id)

    def _execute(self, caller: Caller, action: Action, transaction: ClientTransaction) -> Action:
        with self.calls.recording(caller, "execute") as subject:
            subject.set_action(action)
            if action.expire_if_due(self.clock.stamp()):
                self.store.save(action)
                return action
            try:
                return self.execution.execute_for_client(action, caller.name, transaction)
            except StalePreview:
                subject.on_record = True
                raise

    def _earlier(
        self, caller: Caller, origin: Origin, transaction: ClientTransaction, *statuses: Status
    ) -> Action | None:
        """The action that the same transaction made when it was sent before."""
        run_id = None if origin.has_own_run else origin.run_id
        where = ActionFilter(run_id, statuses, caller.name, origin.resource)
        found = self.store.views.actions(where, Window(limit=LOOKBACK, newest_first=True))
        now = self.clock.now()
        for action in self.store.load_many(Action, [id for _, id in found]) if found else ():
            has_lapsed = (
                now - action.last.timestamp > REJECTION_STANDS
                if action.status == "rejected"
                else action.approval is not None and now >= action.approval.expires_at
            )
            if has_lapsed or action.preview is None or action.proposed.execute != "manual":
                continue
            if sorted(map(repr, action.preview.changes)) != sorted(map(repr, transaction.counts)):
                continue
            kept = read_if_kept(self.store.journal, action.proposed.proposal) or {}
            salt = bytes.fromhex(kept["salt"]) if kept.get("via_gateway") else None
            if (
                salt
                and transaction.digest(salt) == action.preview.digest
                and self._can_go_on(action)
            ):
                return action
        return None

    def _can_go_on(self, action: Action) -> bool:
        """A block that cannot be overridden is judged again, as the grants may have changed."""
        run = self.store.load(Run, action.run_id)
        return action.validated.overridable and run is not None and run.status == "open"


def _draft(
    caller: Caller,
    origin: Origin,
    statements: Sequence[Any],
    reason: str | None,
    target: Target,
    find_earlier: Callable[[], Action | None] = lambda: None,
) -> Draft:
    intent = Intent(
        operation_name="transaction",
        params={"statements": list(statements)},
        reason=reason,
        confidence=None,
        via_gateway=True,
    )
    return Draft(
        id=str(uuid4()),
        run_id=origin.run_id,
        proposer=caller,
        actor=caller.name,
        resource=origin.resource,
        intent=intent,
        execute="manual",
        target=target,
        find_earlier=find_earlier,
    )


@dataclass(frozen=True)
class _NoPreview:
    why: NotPreviewable

    def preview(self, *_: object) -> NoReturn:
        raise self.why

    begin = apply = preview

    def inspect(self, operation: Operation, effect: Effect | None, now: datetime) -> Facts:
        return Facts(noun="rows")

    def statement_of(self, operation: Operation) -> None:
        return None
