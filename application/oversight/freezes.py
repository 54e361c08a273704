"""Declares and lifts freezes. `limits/freeze_check.py` enforces them."""

from dataclasses import dataclass
from uuid import uuid4

from ...domain.errors import Forbidden, InvalidRequest, InvalidState
from ...domain.freeze import Freeze, FreezeDeclared
from ...domain.principal import Caller
from ..access.calls import CallRecorder
from ..actions.claims import Claims
from ..common.lookups import action_ids, load_action, load_caller, load_existing, read_if_kept
from ..common.retries import poll_with_backoff, retry_on_conflict
from ..common.visibility import VisibleTo
from ..limits.freeze_check import FreezeCheck
from ..messages.answers import FreezeAnswer
from ..messages.requests import DeclareFreeze, Unfreeze
from ..ports.clock import Clock
from ..ports.store import EventFilter, Store, Window
from ..resources.registry import Registry
from ..settings import Limits


@dataclass(frozen=True)
class PastPause:
    freeze: FreezeAnswer
    lifted_by: str | None
    """None if it ran out."""
    lifted_because: str | None


@dataclass(frozen=True)
class Freezes:
    store: Store
    clock: Clock
    limits: Limits
    calls: CallRecorder
    registry: Registry
    freeze_check: FreezeCheck
    claims: Claims

    def declare(self, caller: Caller, request: DeclareFreeze) -> FreezeAnswer:
        with self.calls.recording(caller, "freeze"):
            caller.require("reviewer", to="freeze")
            visible = VisibleTo(self.store, caller)
            is_within = (request.resource and caller.oversees(request.resource)) or (
                request.principal and visible.principal(request.principal)
            )
            if not (visible.is_all or is_within):
                raise Forbidden(
                    "Name a resource that your grants cover whole, or an agent that works only "
                    "within them."
                )
            # A misspelt name would freeze nothing, and say that it had.
            if request.resource is not None:
                self.registry.registered(request.resource)
            if request.principal is not None:
                load_caller(self.store, request.principal)
            freeze, contents = Freeze(str(uuid4())), self.store.journal.contents(None)
            freeze.declare(
                self.clock.stamp(caller.name),
                contents.note(request.reason),
                resource=request.resource,
                principal=request.principal,
                starts_at=request.starts_at,
                ends_at=request.ends_at,
            )
            self.store.save(freeze, contents=contents)
        late = list(filter(visible.action_id, self._wait_for_work_under_way(freeze)))
        return self._answer(freeze).model_copy(update={"still_executing": late})

    def lift(self, caller: Caller, request: Unfreeze) -> list[FreezeAnswer]:
        """Lift the freezes that are named, or else those with exactly this resource and principal.

        Returns the rest.
        """

        def lift() -> None:
            contents = self.store.journal.contents(None)
            lifted = self._named(request) if request.freeze_ids else self._of_scope(request)
            for freeze in lifted:
                freeze.lift(self.clock.stamp(caller.name), contents.note(request.reason))
            self.store.save(*lifted, contents=contents)

        with self.calls.recording(caller, "unfreeze"):
            caller.require(to="lift a freeze")
            retry_on_conflict(lift)
        return self.standing(caller)

    def pauses_of(self, agent: str) -> list[FreezeAnswer]:
        """The freezes that hold for this agent alone, on every resource."""
        return [
            self._answer(it)
            for it in self.freeze_check.standing()
            if _scope(it) == (None, agent) and it.has_started(self.clock.now())
        ]

    def past_pauses(self, agent: str, limit: int) -> list[PastPause]:
        """The latest freezes of this agent alone that are over, newest first."""
        where = EventFilter(principal=agent, types=[FreezeDeclared.TOPIC])
        events = self.store.views.events(where, Window(limit=limit, newest_first=True))
        ids = [it.event.originator_id.partition(":")[2] for it in events]
        standing = {it.id for it in self.freeze_check.standing()}
        return [
            PastPause(
                self._answer(it),
                it.lifting.actor if it.lifting else None,
                read_if_kept(self.store.journal, it.lifting.reason) if it.lifting else None,
            )
            for it in self.store.load_many(Freeze, ids)
            if it.declared.principal == agent and it.id not in standing
        ]

    def get(self, id: str) -> FreezeAnswer:
        return self._answer(load_existing(self.store, Freeze, id))

    def standing(self, caller: Caller) -> list[FreezeAnswer]:
        return [
            self._answer(freeze)
            for freeze in self.freeze_check.standing()
            if caller.may_see(freeze.declared.principal)
            and VisibleTo(self.store, caller).freeze(freeze)
        ]

    def _of_scope(self, request: Unfreeze) -> list[Freeze]:
        scope = request.resource, request.principal
        found = [it for it in self.freeze_check.standing() if _scope(it) == scope]
        # Ending today's freeze must not call off next week's.
        return [it for it in found if it.has_started(self.clock.now())] or found

    def _named(self, request: Unfreeze) -> list[Freeze]:
        named = [load_existing(self.store, Freeze, id) for id in set(request.freeze_ids or ())]
        scope, standing = (request.resource, request.principal), self.freeze_check.standing()
        for freeze in named:
            if any(scope) and _scope(freeze) != scope:
                raise InvalidRequest(f"The freeze '{freeze.id}' has another resource or principal.")
            if freeze.lifted or freeze.id not in {it.id for it in standing}:
                over = f"lifted, by {freeze.lifting.actor}" if freeze.lifting else "over"
                others = [self._answer(it) for it in standing if _scope(it) == _scope(freeze)]
                newer = (f" Another, by {it.by}, still stands: {it.reason}" for it in others[-1:])
                raise InvalidState(f"Already {over}, so nothing was done.{''.join(newer)}")
        return named

    def _wait_for_work_under_way(self, freeze: Freeze) -> list[str]:
        """An action claimed just before the freeze could otherwise commit after this call returns.

        Returns the actions still executing. A tool that its caller runs is not waited for.
        """
        limits, now = self.limits, self.clock.now()
        for _ in poll_with_backoff(limits.statement_seconds + limits.lock_wait_seconds):
            executing = action_ids(self.store, ("executing",))
            actions = [
                it
                for it in (load_action(self.store, id) for id in executing)
                if it.status == "executing"
                and freeze.stops(it.proposed.resource, it.proposed.proposer, now)
            ]
            ours = (it for it in actions if it.proposed.executor == "ledger")
            if all(self.claims.is_abandoned(it) for it in ours):
                break
        return [it.id for it in actions]

    def _answer(self, freeze: Freeze) -> FreezeAnswer:
        it = freeze.declared
        return FreezeAnswer(
            id=freeze.id,
            by=it.actor,
            reason=read_if_kept(self.store.journal, it.reason),
            resource=it.resource,
            principal=it.principal,
            starts_at=it.starts_at,
            ends_at=it.ends_at,
        )


def _scope(freeze: Freeze) -> tuple[str | None, str | None]:
    return freeze.declared.resource, freeze.declared.principal
