"""Adding a resource to those that are guarded, and removing it."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ...domain.action import IN_FLIGHT
from ...domain.errors import InvalidRequest, InvalidState, LedgerError, ResourceUnavailable
from ...domain.principal import Caller
from ...domain.registration import Binding, Registration
from ..access.calls import CallRecorder
from ..common.retries import retry_on_conflict
from ..messages.answers import ResourceAnswer
from ..messages.requests import NewResource
from ..ports.clock import Clock
from ..ports.resource import Examined, Installed
from ..ports.store import ActionFilter, Store, VersionConflict, Window
from .circuit_breakers import CircuitBreakers
from .copies import CopyCheck
from .registry import Connector, Registry


@dataclass(frozen=True)
class Registrations:
    store: Store
    clock: Clock
    calls: CallRecorder
    registry: Registry
    connector: Connector
    breakers: CircuitBreakers

    def add(self, caller: Caller, request: NewResource) -> ResourceAnswer:
        with self.calls.recording(caller, "add_resource") as subject:
            subject.resource = request.name
            caller.require(to="add a resource")
            return retry_on_conflict(lambda: self._add(caller, request))

    def script(self, caller: Caller, request: NewResource) -> str:
        caller.require(to="add a resource")
        name, url, copied = request.name, request.url, None
        with suppress(InvalidRequest, ResourceUnavailable):  # The owner may have no way in yet.
            if found := self.connector.examine(name, url):
                copied = self._copies.copied_guard(name, url, found)
        return self.connector.script(name, url, copied)

    def remove(self, caller: Caller, name: str) -> ResourceAnswer:
        with self.calls.recording(caller, "remove_resource") as subject:
            caller.require(to="remove a resource")
            added = self.registry.registered(name)
            subject.resource = name
            kept = self.store.journal.read(added.connection)
            # Record the removal first, so that no action starts during the uninstall.
            registration = retry_on_conflict(lambda: self._remove(caller, name, added))
            self.registry.close_resource(added)
            try:
                self.connector.uninstall(name, kept["url"], kept["setup"])
            except LedgerError as error:
                subject.on_record = True
                self._restore_if_still_guarded(registration, added, error)
                raise
        return ResourceAnswer(name=name, kind=added.kind)

    @property
    def _copies(self) -> CopyCheck:
        return CopyCheck(self.store, self.registry, self.connector)

    def _add(self, caller: Caller, request: NewResource) -> ResourceAnswer:
        name, kind = request.name, self.connector.kind_of(request.url)
        registration = self.store.load(Registration, name) or Registration(name)
        if registration.current and not request.replace:
            raise InvalidState(
                f"There is already a resource '{name}'. If it has a new URL, use replace."
            )
        replacing = bool(registration.current)
        installed, found, restored = self._install(name, request.url, replacing=replacing)
        try:
            if replacing and not found:
                self._copies.require_same_markers(name, request.url, installed)
            self._register(caller, registration, request.url, installed, restored)
        except LedgerError:
            if installed.is_new:
                self._take_back(name, request.url, installed, is_database=found is not None)
            raise
        return ResourceAnswer(name=name, kind=kind)

    def _take_back(self, name: str, url: str, installed: Installed, *, is_database: bool) -> None:
        """Uninstall after a failed add, unless another admin has added the same thing meanwhile."""
        with suppress(LedgerError):
            names = self.store.views.resources()
            if name in names or (is_database and installed.identity in map(self._identity, names)):
                return
            self.connector.uninstall(name, url, installed.setup)

    def _identity(self, name: str) -> str:
        return str(self.store.journal.read(self.registry.registered(name).connection)["identity"])

    def _register(
        self,
        caller: Caller,
        registration: Registration,
        url: str,
        installed: Installed,
        restored: Any,
    ) -> None:
        name, kind = registration.id, self.connector.kind_of(url)
        contents = self.store.journal.contents(None)
        connection = {"url": url, "identity": installed.identity, "setup": installed.setup}
        if restored:
            connection["restored"] = restored
        registration.add(self.clock.stamp(caller.name), kind, contents.note(connection))

        def not_guarded_already() -> None:
            for other in set(self.store.views.resources()) - {name}:
                # One folder inside another would be a way round its freezes and hints.
                one, two = (
                    f"{it.rstrip('/')}/" for it in (self._identity(other), installed.identity)
                )
                if one.startswith(two) or two.startswith(one):
                    what = "That" if one == two else "Part of that"
                    raise InvalidRequest(f"{what} is already guarded, as the resource '{other}'.")

        outages = self.breakers.end_outage(name, caller.name)
        self.store.save(registration, *outages, contents=contents, guard=not_guarded_already)

    def _install(
        self, name: str, url: str, *, replacing: bool
    ) -> tuple[Installed, Examined | None, Any]:
        """A database is checked first, since installing can change a login that others share."""
        copied = restored = None
        try:
            if found := self.connector.examine(name, url):
                copied = self._copies.copied_guard(name, url, found)
                if replacing:
                    restored = self._copies.require_same_database(name, url, found)
        except ResourceUnavailable as error:
            raise InvalidRequest(error.detail) from None
        return self.connector.install(name, url, copied), found, restored

    def _remove(self, caller: Caller, name: str, added: Binding) -> Registration:
        def nothing_in_flight() -> None:
            busy = ActionFilter(resource=name, statuses=IN_FLIGHT)
            if self.registry.registered(name) != added or self.store.views.actions(
                busy, Window(limit=1)
            ):
                raise InvalidState(f"'{name}' is being changed. Try again.", retry_after=5)

        registration = self.store.load(Registration, name) or Registration(name)
        registration.remove(self.clock.stamp(caller.name))
        self.store.save(registration, guard=nothing_in_flight)
        return registration

    def _restore_if_still_guarded(
        self, registration: Registration, added: Binding, error: LedgerError
    ) -> None:
        """Undo the removal after a failed uninstall, unless the resource is unreachable."""
        if isinstance(error, InvalidState):  # It was uninstalled, but left something behind.
            return
        try:
            self.registry.open(registration.id, added).describe(lambda _: False)
        except ResourceUnavailable:
            self.registry.close_resource(added)
            return
        registration.undo_removal(self.clock.stamp(), error.code)
        with suppress(VersionConflict):  # Someone has added it again.
            self.store.save(registration)
        busy = isinstance(error, ResourceUnavailable)
        why = "It is busy. Try again." if busy else error.detail
        raise type(error)(
            f"'{registration.id}' was not removed. {why}", retry_after=error.retry_after
        ) from None
