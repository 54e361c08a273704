"""The part of a proposal that is kept in the journal."""

import secrets
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from ...domain.action import Action
from ...domain.effect import ChangeCount, affected_count
from ...domain.operation import Operation
from ...domain.routing import Hold
from ..ports.store import Journal

_MADE = "A sweep or a model chose this, so a person must see it first."
_OWN = " Approve it or, if it is your own, execute it with confirm."
_EDITED = Hold("maker", "It was edited, and nobody has seen this preview yet.")


class DeferredDelete(BaseModel):
    """The delete that a soft delete proposes once its archiving has executed."""

    operation_name: str
    params: dict[str, Any]
    after: timedelta

    @classmethod
    def of(cls, delete: Operation, after: timedelta) -> "DeferredDelete":
        return cls(operation_name=delete.name, params=delete.params, after=after)


class Terms(BaseModel):
    """Limits that a maker puts on its own proposal, which `Assessor` enforces."""

    model_config = ConfigDict(frozen=True)

    most: int | None = None
    """The most items that it may target."""
    needs_person: bool = False
    edited: bool = False
    """It needs a person because it is a reviewer's edit, which could reach what they never saw."""

    def hold_for(self, changes: Iterable[ChangeCount], *, by_agent: bool = True) -> Hold | None:
        """The effect is counted, since a cascade can exceed `most` when the targets do not."""
        if self.needs_person:
            return _EDITED if self.edited else Hold("maker", _MADE if by_agent else _MADE + _OWN)
        if self.most is not None and (count := affected_count(changes)) > self.most:
            return Hold(
                "maker",
                f"It changes {count:,} items in all, and what was asked for names at most "
                f"{self.most:,}, so a person decides.",
            )
        return None


NO_TERMS = Terms()


class Intent(BaseModel):
    model_config = ConfigDict(frozen=True)

    operation_name: str
    params: dict[str, Any]
    reason: str | None
    confidence: float | None
    salt: str = Field(default_factory=lambda: secrets.token_hex(16))
    """Keys the digest, so that the log reveals nothing once this entry is erased."""
    fingerprint: str | None = None
    """The request's hash, if it came with an idempotency key."""
    sequel: DeferredDelete | None = None
    """The stored name for a deferred delete, as in `has_sequel` and `action.sequel_settled`."""
    terms: Terms = NO_TERMS
    via_gateway: bool = False
    """It is a client's own transaction. Only a client that is waiting for it can have it commit."""

    @classmethod
    def of(cls, action: Action, journal: Journal) -> "Intent":
        return cls.model_validate(journal.read(action.proposed.proposal))

    @property
    def operation(self) -> Operation:
        return Operation(self.operation_name, self.params)

    @property
    def salt_bytes(self) -> bytes:
        return bytes.fromhex(self.salt)
