"""A maker's reach: the ledger's use cases, as one principal, and nothing more."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...domain.errors import Forbidden
from ...domain.principal import Caller
from ..ledger import Ledger
from .workshop import Outlook, Survey


class Desk:
    def __init__(self, ledger: Ledger, caller: Caller) -> None:
        self.ledger, self.caller = ledger, caller
        self.services, self.workshop = ledger.services, ledger.workshop
        self._described: dict[str, Mapping[str, Any]] = {}

    def describe(self, resource: str) -> Mapping[str, Any]:
        if resource not in self._described:
            self._described[resource] = self.ledger.reading.describe(self.caller, resource)
        return self._described[resource]

    def query(self, resource: str, params: Mapping[str, Any]) -> dict[str, Any]:
        return self.ledger.reading.query(self.caller, resource, params)

    def survey(self, resource: str, only: Sequence[str]) -> Survey:
        outlook = Outlook(
            self.describe(resource),
            lambda params: self.query(resource, params),
            self.ledger.reading.read_scope(self.caller, resource),
            only,
            self.workshop.habits.sweep_items,
        )
        return self.workshop.survey(outlook)

    def may_change(self, resource: str) -> bool:
        return self.caller.access(resource, self.services.now()).has("write", "delete")

    def require_able_to_change(self, resource: str) -> None:
        """The gate would refuse too, but only after the reading and the model's time."""
        self.caller.require("agent", "reviewer", to="propose an action")
        self.ledger.registry.registered(resource)
        if not self.may_change(resource):
            raise Forbidden(f"You have no grant to change '{resource}'. Ask an admin for one.")
        self.ledger.freezes.require_none(resource, self.caller.name)
