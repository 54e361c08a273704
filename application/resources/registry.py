"""Reaches a guarded resource by its name, and keeps it open."""

import threading
from collections.abc import Collection, Mapping
from typing import Any, Protocol

from ...domain.action import Action
from ...domain.errors import InvalidOperation, NotFound
from ...domain.registration import Binding, Registration
from ..ports.resource import Examined, Installed, Resource
from ..ports.store import Store


class Connector(Protocol):
    """Finds the kind for a URL's scheme, and calls it. See `ResourceKind`."""

    def kind_of(self, url: str) -> str: ...

    def examine(self, name: str, url: str, attempts: Collection[str] = ()) -> Examined | None:
        """None for a kind that does not hold its own markers, as a database does."""

    def is_same_database(
        self, name: str, url: str, setup: Mapping[str, Any], new_url: str
    ) -> bool | None:
        """Whether the new URL reaches this very resource. None if it is down, and may have."""

    def install(self, name: str, url: str, copied_guard: str | None) -> Installed: ...

    def script(self, name: str, url: str, copied_guard: str | None) -> str: ...

    def open(self, name: str, url: str, setup: Mapping[str, Any]) -> Resource: ...

    def uninstall(self, name: str, url: str, setup: Mapping[str, Any]) -> None: ...


class Registry:
    def __init__(self, store: Store, connector: Connector) -> None:
        self._store, self._connector = store, connector
        self._open: dict[Binding, Resource] = {}
        self._opening = threading.Lock()

    def registered(self, name: str) -> Binding:
        registration = self._store.load(Registration, name)
        if registration is None or registration.current is None:
            raise NotFound(
                f"There is no resource '{name[:80]}'. An admin adds one with "
                "`safety-ledger resource add NAME URL`."
            )
        return registration.current

    def resource(self, name: str) -> Resource:
        return self.open(name, self.registered(name))

    def resource_of(self, action: Action) -> Resource:
        name = action.proposed.resource
        registration = self._store.load(Registration, name)
        added = registration.current if registration else None
        if added is None or added.generation != action.proposed.resource_generation:
            raise InvalidOperation(f"The resource '{name}' was removed after this was proposed.")
        return self.open(name, added)

    def open(self, name: str, added: Binding) -> Resource:
        with self._opening:
            if added not in self._open:
                kept = self._store.journal.read(added.connection)
                setup = kept["setup"]
                if added.handlers:
                    setup = {**setup, "handled": {tool for tool, _ in added.handlers}}
                self._open[added] = self._connector.open(name, kept["url"], setup)
            return self._open[added]

    def close(self) -> None:
        for added in list(self._open):
            self.close_resource(added)

    def close_resource(self, added: Binding) -> None:
        with self._opening:
            resource = self._open.pop(added, None)
        if resource is not None:
            resource.close()
