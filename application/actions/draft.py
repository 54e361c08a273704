"""A new action, whether proposed, edited, deferred, sent through the gateway or recorded."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from uuid import uuid4

from ...domain.action import Action
from ...domain.action_events import ExecuteMode, Executor, Proposed
from ...domain.aggregate import Stamp
from ...domain.principal import Caller
from ..access.idempotency import IdempotencyKey
from ..messages.requests import Proposal
from ..ports.resource import Target
from ..ports.store import Contents
from .intent import Intent, Terms


@dataclass(frozen=True)
class Draft:
    id: str
    run_id: str
    proposer: Caller
    actor: str
    resource: str
    intent: Intent
    execute: ExecuteMode
    not_before: datetime | None = None
    replaces: str | None = None
    follows: str | None = None
    excluded: frozenset[str] = frozenset()
    """Keys of targets that a reviewer has left out."""
    target: Target | None = None
    """Stands in for the resource: a client's transaction, which has already run."""
    find_earlier: Callable[[], Action | None] = lambda: None
    """Asked if it cannot go ahead by itself. An action that it finds is returned in its place."""
    recorded: bool = False

    @classmethod
    def of(
        cls, caller: Caller, proposal: Proposal, keyed: IdempotencyKey | None, terms: Terms
    ) -> "Draft":
        return cls(
            id=keyed.action_id if keyed else str(uuid4()),
            run_id=proposal.run_id or f"run-{secrets.token_hex(6)}",
            proposer=caller,
            actor=caller.name,
            resource=proposal.resource,
            intent=Intent(
                operation_name=proposal.operation,
                params=proposal.params,
                reason=proposal.reason,
                confidence=proposal.confidence,
                fingerprint=keyed.fingerprint if keyed else None,
                terms=terms,
            ),
            execute=proposal.execute,
            not_before=proposal.not_before,
        )

    def new_action(
        self, stamp: Stamp, contents: Contents, resource_generation: int, executor: Executor
    ) -> Action:
        action = Action(self.id)
        action.propose(
            Proposed(
                **action.envelope(stamp),
                run_id=self.run_id,
                proposer=self.proposer.name,
                by_agent=self.proposer.is_agent,
                resource=self.resource,
                resource_generation=resource_generation,
                operation=self.intent.operation_name,
                proposal=contents.note(self.intent),
                execute=self.execute,
                not_before=self.not_before,
                replaces=self.replaces,
                follows=self.follows,
                has_sequel=self.intent.sequel is not None,
                executor=executor,
                recorded=self.recorded,
            )
        )
        return action

    def is_due(self, now: datetime) -> bool:
        """Whether it is to execute as soon as it is approved."""
        is_awaited = self.execute == "on_approval" or self.intent.via_gateway
        return is_awaited and (self.not_before or now) <= now

    @property
    def may_repeat(self) -> bool:
        """Whether its ID comes from an idempotency key or an earlier action, and so may exist."""
        return self.intent.fingerprint is not None or self.follows is not None

    @property
    def adds_to_queue(self) -> bool:
        """Whether it counts against rate limits. Edits and deferred deletes do not."""
        return self.proposer.is_agent and self.replaces is None and self.follows is None
