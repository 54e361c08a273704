"""Declaring and lifting freezes, and asking whether one is in the way."""

from uuid import uuid4

from ..domain.errors import Frozen, NotFound
from ..domain.freeze import Freeze
from ..domain.principal import Caller
from .answers import FreezeAnswer
from .claims import is_abandoned
from .presenting import read_if_kept
from .refusals import refusals_recorded
from .registry import Registry
from .requests import DeclareFreeze, Unfreeze
from .services import Services, patiently, until_saved
from .store_port import ActionFilter, Window


class Freezes:
    def __init__(self, services: Services, registry: Registry) -> None:
        self._services, self._store, self._registry = services, services.store, registry

    def declare(self, caller: Caller, request: DeclareFreeze) -> FreezeAnswer:
        with refusals_recorded(self._services, caller, "freeze"):
            caller.require("reviewer", to="freeze")
            # A misspelt name would freeze nothing, and say that it had.
            if request.resource is not None:
                self._registry.registered(request.resource)
            if request.principal is not None:
                self._services.caller_named(request.principal)
            freeze, contents = Freeze(str(uuid4())), self._store.journal.contents(None)
            freeze.declare(
                self._services.stamp(caller.name),
                contents.note(request.reason),
                resource=request.resource,
                principal=request.principal,
                starts_at=request.starts_at,
                ends_at=request.ends_at,
            )
            self._store.save(freeze, contents=contents)
        late = self._wait_for_work_under_way(freeze)
        return self._answer(freeze).model_copy(update={"still_executing": late})

    def lift(self, caller: Caller, request: Unfreeze) -> list[FreezeAnswer]:
        """Lift those with exactly this resource and principal. Returns those that are left."""

        def lift() -> None:
            contents = self._store.journal.contents(None)
            lifted = [
                freeze
                for freeze in self._standing()
                if (freeze.declared.resource, freeze.declared.principal)
                == (request.resource, request.principal)
            ]
            # Ending today's freeze must not call off next week's.
            lifted = [it for it in lifted if it.has_started(self._services.now())] or lifted
            for freeze in lifted:
                freeze.lift(self._services.stamp(caller.name), contents.note(request.reason))
            self._store.save(*lifted, contents=contents)

        with refusals_recorded(self._services, caller, "unfreeze"):
            caller.require(to="lift a freeze")
            until_saved(lift)
        return self.standing(caller)

    def get(self, id: str) -> FreezeAnswer:
        freeze = self._store.load(Freeze, id)
        if freeze is None:
            raise NotFound(f"There is no freeze '{id}'.")
        return self._answer(freeze)

    def standing(self, caller: Caller) -> list[FreezeAnswer]:
        return [
            self._answer(freeze)
            for freeze in self._standing()
            if not caller.is_agent or freeze.declared.principal in (None, caller.name)
        ]

    def require_none(self, resource: str, principal: str) -> None:
        now = self._services.now()
        for freeze in self._standing():
            if freeze.stops(resource, principal, now):
                it = self._answer(freeze)
                until = f"until {it.ends_at:%FT%T%z}" if it.ends_at else "until an admin lifts it"
                why = it.reason or "its reason was erased."
                raise Frozen(f"{it.by} declared a freeze, which holds {until}: {why}")

    def _wait_for_work_under_way(self, freeze: Freeze) -> list[str]:
        """What was claimed just before could otherwise commit after the call has returned.

        Returns the actions that have not ended. A tool that its caller runs is not waited for.
        """
        limits, now = self._services.limits, self._services.now()
        for _ in patiently(limits.statement_seconds + limits.lock_wait_seconds):
            executing = self._store.views.actions(ActionFilter(statuses=("executing",)), Window())
            actions = [
                it
                for it in (self._services.action(id) for _, id in executing)
                if it.status == "executing"
                and freeze.stops(it.proposed.resource, it.proposed.proposer, now)
            ]
            ours = (it for it in actions if it.proposed.executor == "ledger")
            if all(is_abandoned(self._services, it) for it in ours):
                break
        return [it.id for it in actions]

    def _standing(self) -> list[Freeze]:
        ids = self._store.views.freezes(self._services.now())
        return [freeze for id in ids if (freeze := self._store.load(Freeze, id))]

    def _answer(self, freeze: Freeze) -> FreezeAnswer:
        it = freeze.declared
        return FreezeAnswer(
            id=freeze.id,
            by=it.actor,
            reason=read_if_kept(self._store.journal, it.reason),
            resource=it.resource,
            principal=it.principal,
            starts_at=it.starts_at,
            ends_at=it.ends_at,
        )
