"""Looking at resources, as far as the caller's grants allow."""

from collections.abc import Mapping
from typing import Any

from ..domain.errors import (
    Forbidden,
)
from ..domain.plain_data import require_plain
from ..domain.principal import Caller
from .answers import ResourceAnswer
from .oversight.breakers import Breakers
from .refusals import refusals_recorded
from .registry import Registry
from .resource_port import InScope
from .services import Services


class Reading:
    def __init__(self, services: Services, registry: Registry) -> None:
        self._services, self._store, self._registry = services, services.store, registry
        self._breakers = Breakers(services)

    def visible_to(self, caller: Caller) -> list[ResourceAnswer]:
        now = self._services.now()
        return [
            ResourceAnswer(name=name, kind=self._registry.registered(name).kind)
            for name in self._store.views.resources()
            if not caller.is_agent or caller.access(name, now).grants
        ]

    def describe(self, caller: Caller, name: str) -> dict[str, Any]:
        access = caller.access(name, self._services.now())
        if not access.grants:
            raise Forbidden(f"You have no grant on '{name[:80]}'. Ask an admin for one.")
        added = self._registry.registered(name)
        described = self._registry.resource(name).describe(
            lambda place: any(access.covers(p, place) for p in ("read", "write", "delete"))
        )
        return {"name": name, "kind": added.kind, **described}

    def query(self, caller: Caller, name: str, params: Mapping[str, Any]) -> dict[str, Any]:
        with refusals_recorded(self._services, caller, "query") as subject:
            require_plain(dict(params), "The query")
            self._registry.registered(name)
            subject.resource, subject.request = name, params
            in_scope = self.read_scope(caller, name)
            with self._breakers.around(name):
                return self._registry.resource(name).query(params, in_scope)

    def diagnose(self, caller: Caller, name: str, *, fix: bool) -> list[str]:
        if fix:
            caller.require(to="change how a resource is guarded")
        caller.require("reviewer", "auditor", to="examine a resource")
        return self._registry.resource(name).diagnose(fix)

    def read_scope(self, caller: Caller, name: str) -> InScope:
        access = caller.access(name, self._services.now())
        if not access.has("read"):
            raise Forbidden(f"You have no grant to read '{name}'. Ask an admin for one.")
        return lambda place: access.covers("read", place)
