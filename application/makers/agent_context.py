"""What a maker may do: read and propose, with the grants of the principal that it works for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...domain.errors import Forbidden
from ...domain.principal import Caller
from ..actions.propose import Proposals
from ..limits.freeze_check import FreezeCheck
from ..ports.clock import Clock
from ..resources.queries import ResourceQueries
from ..resources.registry import Registry
from .ports import MakerPorts, ResourceView, Survey


@dataclass(frozen=True)
class AgentContext:
    clock: Clock
    ports: MakerPorts
    registry: Registry
    resources: ResourceQueries
    freeze_check: FreezeCheck
    proposals: Proposals
    caller: Caller
    _described: dict[str, Mapping[str, Any]] = field(default_factory=dict, init=False)

    def describe(self, resource: str) -> Mapping[str, Any]:
        if resource not in self._described:
            self._described[resource] = self.resources.describe(self.caller, resource)
        return self._described[resource]

    def query(self, resource: str, params: Mapping[str, Any]) -> dict[str, Any]:
        return self.resources.query(self.caller, resource, params)

    def for_a_model(self, resource: str, result: Any) -> Any:
        """The principal may read secret columns, and its model may not."""
        return self.resources.secrets.of(resource).in_rows(result)

    def survey(self, resource: str, only: Sequence[str]) -> Survey:
        view = ResourceView(
            self.describe(resource),
            lambda params: self.query(resource, params),
            self.resources.read_scope(self.caller, resource),
            only,
            self.ports.limits.sweep_items,
        )
        return self.ports.survey(view)

    def may_change(self, resource: str) -> bool:
        return self.caller.access(resource, self.clock.now()).has("write", "delete")

    def require_able_to_change(self, resource: str) -> None:
        """Proposing checks this too, but only after the slow reads and model calls."""
        self.caller.require("agent", "reviewer", to="propose an action")
        self.registry.registered(resource)
        if not self.may_change(resource):
            raise Forbidden(f"You have no grant to change '{resource}'. Ask an admin for one.")
        self.freeze_check.require_none(resource, self.caller.name)
