"""`Idempotency-Key`: a repeated call does nothing more, and gets the first call's result.

A call that makes an action derives the action's ID from the key, so the two commit together. Any
other call is remembered beside the log, with a pointer to its result. A refusal is not remembered.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeVar
from uuid import UUID

from pydantic import BaseModel

from ...domain.action import Action
from ...domain.errors import IdempotencyMismatch, InvalidState
from ...domain.principal import Caller
from ..common.retries import poll_with_backoff
from ..messages.requests import Request
from ..ports.clock import Clock
from ..ports.store import Store
from ..settings import Limits

T = TypeVar("T")


def _hash(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class IdempotencyKey:
    key: str
    """Hashed with the caller's name, so that two callers' keys never collide."""
    fingerprint: str

    @classmethod
    def of(
        cls, caller: Caller, key: str | None, call: str, request: BaseModel | None
    ) -> Self | None:
        if not key:
            return None
        body = (
            request.for_fingerprint()
            if isinstance(request, Request)
            else request and request.model_dump(mode="json")
        )
        return cls(_hash(caller.name, key), _hash(key, call, body))

    @property
    def action_id(self) -> str:
        return str(UUID(self.key[:32], version=4))

    @staticmethod
    def require_same(
        fingerprint: str | None, first: str | None, action: Action | None = None
    ) -> None:
        if fingerprint != first:
            raise IdempotencyMismatch(
                "This Idempotency-Key was used for a different request. Use a new key.",
                action=action,
            )


@dataclass(frozen=True)
class Idempotency:
    store: Store
    clock: Clock
    limits: Limits

    def once(
        self,
        keyed: IdempotencyKey | None,
        call: Callable[[], T],
        pointer: Callable[[T], str],
        replay: Callable[[str], T],
    ) -> T:
        if keyed is None:
            return call()
        keys, leases = self.store.idempotency_keys, self.store.leases
        with leases.attempt() as attempt:
            for _ in poll_with_backoff(self.limits.claim_minutes * 60):
                first = keys.begin(keyed.key, keyed.fingerprint, attempt, self.clock.now())
                IdempotencyKey.require_same(keyed.fingerprint, first.fingerprint)
                if first.outcome is not None:
                    return replay(first.outcome)
                if first.attempt == attempt:
                    try:
                        result = call()
                    except Exception:
                        keys.forget(keyed.key, attempt)
                        raise
                    keys.finish(keyed.key, pointer(result))
                    return result
                if not leases.is_live(first.attempt):
                    keys.forget(keyed.key, first.attempt)
        raise InvalidState("The first call with this key is still running.", retry_after=30)
