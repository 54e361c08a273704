"""Wraps each call to a use case: records it if it is refused, then checks the agent's triggers."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from ...domain.action import Action
from ...domain.errors import LedgerError, RateLimited, StoreUnavailable
from ...domain.oversight.autonomy import is_evasion
from ...domain.principal import Caller
from ...domain.refusal import Refusal
from ..common.retries import retry_on_conflict
from ..limits.demotion import demoted
from ..limits.rate_limits import RateLimits
from ..ports.clock import Clock
from ..ports.monitor import AgentMonitor, Occasion
from ..ports.store import Store

_OCCASIONS: dict[str, Occasion] = {"rollback": "rollback", "report": "report"}


@dataclass
class Subject:
    """What a call is about. The use case fills it in, for the record of a refusal."""

    run_id: str | None = None
    action_id: str | None = None
    resource: str | None = None
    request: Any = None
    """JSON, or a pydantic model."""
    on_record: bool = False
    """The action's own events already show the failure, so no refusal is recorded."""
    agent: str | None = None
    """The agent whose work this is, whoever is calling."""
    confirming: bool = False
    """An agent tried to confirm its own action."""

    def set_action(self, action: Action) -> Action:
        self.run_id, self.action_id = action.run_id, action.id
        self.resource = action.proposed.resource
        self.agent = action.proposed.proposer if action.proposed.by_agent else None
        return action


@dataclass(frozen=True)
class CallRecorder:
    store: Store
    clock: Clock
    rate_limits: RateLimits
    monitor: AgentMonitor

    @contextmanager
    def recording(self, caller: Caller, attempted: str) -> Iterator[Subject]:
        subject = Subject()
        try:
            yield subject
        except StoreUnavailable:
            raise
        except LedgerError as error:
            answer = error if subject.on_record else self._refuse(caller, attempted, subject, error)
            self._check_triggers(caller, subject, "refusal")
            if answer is not error:
                raise answer from error
            raise
        if attempted != "query":
            self._check_triggers(caller, subject, _OCCASIONS.get(attempted, "work"))

    def _check_triggers(self, caller: Caller, subject: Subject, occasion: Occasion) -> None:
        if agent := caller.agent_name or subject.agent:
            self.monitor.check(agent, occasion)

    def _refuse(
        self, caller: Caller, attempted: str, subject: Subject, error: LedgerError
    ) -> LedgerError:
        """Record the refusal, and return the error to answer with.

        Past the rate limit that is `RateLimited`, which is recorded only once so that an agent
        cannot fill the log. Its first attempt to evade the gate is recorded even then.
        """
        evasion = caller.is_agent and is_evasion(attempted, error, confirming=subject.confirming)
        if caller.is_agent or isinstance(error, RateLimited):
            recent = self.rate_limits.recent(caller.name)
            if not evasion or recent.evasions:
                error = self.rate_limits.too_many_refusals(caller.name, recent) or error
            if isinstance(error, RateLimited) and recent.limited:
                return error

        def save() -> None:
            refusal, contents = Refusal(str(uuid4())), self.store.journal.contents(None)
            refusal.record(
                self.clock.stamp(caller.name),
                attempted,
                error.code,
                contents.note({"detail": error.detail, "request": subject.request}),
                run_id=subject.run_id,
                action_id=subject.action_id,
                resource=subject.resource,
                evasion=evasion,
            )
            demotion = []
            if evasion:
                why = f"It tried to get round the gate, with the call '{attempted}'."
                demotion = demoted(
                    self.store, self.clock, caller.name, "violation", why, severe=True
                )
            self.store.save(refusal, *demotion, contents=contents)

        retry_on_conflict(save)
        return error
