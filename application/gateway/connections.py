"""A client's connection: the database behind it, its grants, and its refusals."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NoReturn

from ...domain.aggregate import Ref
from ...domain.errors import Forbidden, InvalidRequest, LedgerError, NotFound
from ...domain.grants import TO_CHANGE, Access
from ...domain.principal import Caller
from ..access.calls import CallRecorder
from ..access.principals import Principals
from ..limits.freeze_check import FreezeCheck
from ..ports.clock import Clock
from ..ports.gateway import Relayed
from ..ports.store import Store
from ..resources.queries import ResourceQueries
from ..resources.registry import Registry


@dataclass(frozen=True)
class Origin:
    """Who a connection is, and where its work goes."""

    token_hash: str
    resource: str
    run_id: str
    has_own_run: bool
    """The run was made for this connection, and not named by its client."""
    connection: Ref | None = None
    """The resource's URL when the client connected, as its journal entry."""


@dataclass(frozen=True)
class Connections:
    store: Store
    clock: Clock
    calls: CallRecorder
    principals: Principals
    registry: Registry
    freeze_check: FreezeCheck
    resources: ResourceQueries

    def database_for(self, origin: Origin) -> tuple[Origin, Caller, Relayed]:
        caller = self.principals.holder_of(origin.token_hash)
        self._require_grant(caller, origin, to_write=False)
        binding = self.registry.registered(origin.resource)
        resource = self.registry.open(origin.resource, binding)
        if not isinstance(resource, Relayed):
            raise InvalidRequest(
                f"'{origin.resource}' is not a PostgreSQL database, so the gateway cannot reach it."
            )
        return replace(origin, connection=binding.connection), caller, resource

    def caller(self, origin: Origin) -> Caller:
        """Asked before each statement and commit, so that changes reach open connections."""
        caller = self.principals.holder_of(origin.token_hash)
        if self.registry.registered(origin.resource).connection != origin.connection:
            raise NotFound(f"'{origin.resource}' has been given a new address. Connect again.")
        return caller

    def access(self, origin: Origin, *, to_write: bool) -> Access:
        with self.store.cached_reads():
            return self._require_grant(self.caller(origin), origin, to_write=to_write)

    def refuse(self, origin: Origin, statements: Sequence[str], error: LedgerError) -> NoReturn:
        caller = self.principals.holder_of(origin.token_hash)
        with self.calls.recording(caller, "query") as subject:
            subject.resource, subject.request = origin.resource, {"statements": list(statements)}
            raise error

    def cancel(self, key: bytes) -> None:
        """The request names no database, and may be for a session that another server holds."""
        for name in self.store.views.resources():
            with suppress(LedgerError):
                resource = self.registry.resource(name)
                if isinstance(resource, Relayed) and resource.cancel(key):
                    return

    def _require_grant(self, caller: Caller, origin: Origin, *, to_write: bool) -> Access:
        access = self.resources.access_for_reading(caller, origin.resource)
        with self.calls.recording(caller, "query") as subject:
            subject.resource = origin.resource
            if not access.grants:
                raise Forbidden(f"You have no grant on '{origin.resource}'. Ask an admin for one.")
            if to_write:
                caller.require("agent", "reviewer", to="change a database")
                if not access.has(*TO_CHANGE):
                    raise Forbidden(f"You have no grant to change '{origin.resource}'.")
                self.freeze_check.require_none(origin.resource, caller.name)
        return access
