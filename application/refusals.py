"""Puts refused calls on the record, and lets oversight look at the agent after every call."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from ..domain.action import Action
from ..domain.errors import LedgerError, RateLimited, StoreUnavailable
from ..domain.oversight.autonomy import is_evasion
from ..domain.principal import Caller
from ..domain.refusal import Refusal
from .oversight import flood
from .oversight.demotion import demoted
from .services import Occasion, Services, until_saved


@dataclass
class Subject:
    """What the call was about, filled in as that becomes known."""

    run_id: str | None = None
    action_id: str | None = None
    resource: str | None = None
    request: Any = None
    """JSON, or a model."""
    on_record: bool = False
    """The action's own events already tell of it."""
    agent: str | None = None
    """Whose work it is, if that is an agent's."""
    confirming: bool = False
    goes_on: bool = False
    """The same call will report the outcome, and oversight looks then."""

    def is_about(self, action: Action) -> Action:
        self.run_id, self.action_id = action.run_id, action.id
        self.resource = action.proposed.resource
        self.agent = action.proposed.proposer if action.proposed.by_agent else None
        return action


_OCCASIONS: dict[str, Occasion] = {"rollback": "rollback", "report": "report"}


@contextmanager
def refusals_recorded(services: Services, caller: Caller, attempted: str) -> Iterator[Subject]:
    subject, occasion = Subject(), _OCCASIONS.get(attempted, "work")
    try:
        yield subject
    except StoreUnavailable:
        raise
    except LedgerError as error:
        answer = (
            error if subject.on_record else _record(services, caller, attempted, subject, error)
        )
        _look(services, caller, subject, "refusal")
        if answer is not error:
            raise answer from error
        raise
    if attempted != "query" and not subject.goes_on:
        _look(services, caller, subject, occasion)


def _look(services: Services, caller: Caller, subject: Subject, occasion: Occasion) -> None:
    if agent := caller.name if caller.is_agent else subject.agent:
        services.look_at(agent, occasion)


def _record(
    services: Services, caller: Caller, attempted: str, subject: Subject, error: LedgerError
) -> LedgerError:
    """Returns what to answer with. A flood is recorded once, so that it cannot fill the log."""
    evasion = caller.is_agent and is_evasion(attempted, error, confirming=subject.confirming)
    if caller.is_agent or isinstance(error, RateLimited):
        recent = flood.lately(services, caller.name)
        if not evasion or recent.evasions:  # No flood hides the first.
            error = flood.too_many_refusals(services, caller.name, recent) or error
        if isinstance(error, RateLimited) and recent.limited:
            return error

    def record() -> None:
        refusal, contents = Refusal(str(uuid4())), services.store.journal.contents(None)
        refusal.record(
            services.stamp(caller.name),
            attempted,
            error.code,
            contents.note({"detail": error.detail, "request": subject.request}),
            run_id=subject.run_id,
            action_id=subject.action_id,
            resource=subject.resource,
            evasion=evasion,
        )
        why = f"It tried to get round the gate, with the call '{attempted}'."
        lower = demoted(services, caller.name, "violation", why, severe=True) if evasion else []
        services.store.save(refusal, *lower, contents=contents)

    until_saved(record)
    return error
