"""Looking at resources, as far as the caller's grants allow."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...domain.errors import Forbidden
from ...domain.plain_data import require_plain
from ...domain.principal import Caller
from ..access.calls import CallRecorder
from ..messages.answers import ResourceAnswer
from ..ports.clock import Clock
from ..ports.resource import InScope
from ..ports.store import Store
from .circuit_breakers import CircuitBreakers
from .registry import Registry


@dataclass(frozen=True)
class ResourceQueries:
    store: Store
    clock: Clock
    calls: CallRecorder
    registry: Registry
    breakers: CircuitBreakers

    def visible_to(self, caller: Caller) -> list[ResourceAnswer]:
        now = self.clock.now()
        return [
            ResourceAnswer(name=name, kind=self.registry.registered(name).kind)
            for name in self.store.views.resources()
            if not caller.is_agent or caller.access(name, now).grants
        ]

    def describe(self, caller: Caller, name: str) -> dict[str, Any]:
        access = caller.access(name, self.clock.now())
        if not access.grants:
            raise Forbidden(f"You have no grant on '{name[:80]}'. Ask an admin for one.")
        added = self.registry.registered(name)
        described = self.registry.resource(name).describe(
            lambda place: any(access.covers(p, place) for p in ("read", "write", "delete"))
        )
        return {"name": name, "kind": added.kind, **described}

    def query(self, caller: Caller, name: str, params: Mapping[str, Any]) -> dict[str, Any]:
        with self.calls.recording(caller, "query") as subject:
            require_plain(dict(params), "The query")
            self.registry.registered(name)
            subject.resource, subject.request = name, params
            in_scope = self.read_scope(caller, name)
            with self.breakers.around(name):
                return self.registry.resource(name).query(params, in_scope)

    def diagnose(self, caller: Caller, name: str, *, fix: bool) -> list[str]:
        if fix:
            caller.require(to="change how a resource is guarded")
        caller.require("reviewer", "auditor", to="examine a resource")
        return self.registry.resource(name).diagnose(fix)

    def read_scope(self, caller: Caller, name: str) -> InScope:
        access = caller.access(name, self.clock.now())
        if not access.has("read"):
            raise Forbidden(f"You have no grant to read '{name}'. Ask an admin for one.")
        return lambda place: access.covers("read", place)
