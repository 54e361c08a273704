"""A proposal, an edit or a sequel, in the one form that `Proposals` takes."""

from dataclasses import dataclass
from datetime import datetime

from ..domain.action_events import ExecuteMode
from ..domain.principal import Caller
from .idempotency import Keyed
from .intent import NO_TERMS, Intent, Terms
from .randomness import random_bytes, random_id
from .requests import Proposal


@dataclass(frozen=True)
class Draft:
    """An action that is about to exist."""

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
    spares: frozenset[str] = frozenset()
    """Keys of targets that a reviewer has left out."""
    may_repeat: bool = True
    """False where the ID was drawn at random."""
    claims: bool = False
    """Its proposer will do the work, and is to be given the claim if nobody need approve."""

    @classmethod
    def of(
        cls,
        caller: Caller,
        proposal: Proposal,
        keyed: Keyed | None = None,
        terms: Terms | None = None,
        *,
        claims: bool = False,
    ) -> "Draft":
        return cls(
            id=keyed.action_id if keyed else random_id(),
            run_id=proposal.run_id or f"run-{random_bytes(6).hex()}",
            proposer=caller,
            actor=caller.name,
            resource=proposal.resource,
            intent=Intent(
                operation_name=proposal.operation,
                params=proposal.params,
                reason=proposal.reason,
                confidence=proposal.confidence,
                fingerprint=keyed.fingerprint if keyed else None,
                terms=terms or NO_TERMS,
            ),
            execute=proposal.execute,
            not_before=proposal.not_before,
            may_repeat=keyed is not None,
            claims=claims,
        )

    @property
    def adds_to_queue(self) -> bool:
        """An agent's new proposal. An edit takes another's place, and a sequel is the ledger's."""
        return self.proposer.is_agent and self.replaces is None and self.follows is None
