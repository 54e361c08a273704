"""Looking at resources, as far as the caller's grants allow."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ...domain.errors import Forbidden
from ...domain.grants import Access
from ...domain.plain_data import require_plain
from ...domain.principal import Caller
from ..access.calls import CallRecorder
from ..common.secrets import Secrets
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
    secrets: Secrets

    def visible_to(self, caller: Caller) -> list[ResourceAnswer]:
        now = self.clock.now()
        return [
            ResourceAnswer(name=name, kind=self.registry.registered(name).kind)
            for name in self.store.views.resources()
            if not (caller.is_agent or caller.is_limited) or caller.access(name, now).grants
        ]

    def describe(self, caller: Caller, name: str) -> dict[str, Any]:
        access = caller.access(name, self.clock.now())
        if not access.grants:
            raise Forbidden(f"You have no grant on '{name[:80]}'. Ask an admin for one.")
        added = self.registry.registered(name)
        described = self.registry.resource(name).describe(
            lambda place: any(access.covers(p, place) for p in ("read", "write", "delete"))
        )
        for table in described.get("collections", ()):
            for column in table.get("columns", ()):
                if self.secrets.of(name).has(table["name"], column["name"]):
                    column["secret"] = True
        return {"name": name, "kind": added.kind, **described}

    def query(self, caller: Caller, name: str, params: Mapping[str, Any]) -> dict[str, Any]:
        with self.calls.recording(caller, "query") as subject:
            require_plain(dict(params), "The query")
            if caller.knows_of(name):
                self.registry.registered(name)
            subject.resource, subject.request = name, params
            in_scope = self.read_scope(caller, name)
            with self.breakers.around(name):
                return self.registry.resource(name).query(params, in_scope)

    def diagnose(self, caller: Caller, name: str, *, fix: bool) -> list[str]:
        if fix:
            caller.require(to="change how a resource is guarded")
        caller.require("reviewer", "auditor", to="examine a resource")
        if caller.is_limited and not caller.oversees(name):
            raise Forbidden(f"Examining '{name[:80]}' needs a grant on all of it.")
        return self.registry.resource(name).diagnose(fix)

    def access_for_reading(self, caller: Caller, name: str) -> Access:
        """SQL can reach a column in many ways, so a person is kept from a secret one's table."""
        access, secret = caller.access(name, self.clock.now()), self.secrets.of(name)
        if caller.role in ("agent", "admin") or not (secret and access.grants):
            return access
        tables = self.registry.resource(name).describe(secret.may_be_in)["collections"]
        barred = (
            it["name"]
            for it in tables
            for c in it.get("columns", ())
            if secret.has(it["name"], c["name"])
        )
        return replace(access, barred=frozenset(barred))

    def read_scope(self, caller: Caller, name: str) -> InScope:
        access = self.access_for_reading(caller, name)
        if not access.has("read"):
            raise Forbidden(f"You have no grant to read '{name}'. Ask an admin for one.")
        return lambda place: access.covers("read", place)
