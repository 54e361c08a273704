"""What a relayed session or a migration shares with the rest of its resource."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from ....application.ports.resource import ResourceConfig
from ..sql.resource import RelationalResource
from .catalog_cache import CatalogCache
from .session.checker_pool import CheckerPool
from .session.connection import Connection
from .session.errors import retried
from .session.pool import ResourcePool

T = TypeVar("T")


@dataclass(frozen=True)
class Database:
    resource: RelationalResource
    owners: ResourcePool
    agents: ResourcePool
    checker: CheckerPool
    catalogs: CatalogCache

    @property
    def config(self) -> ResourceConfig:
        return self.resource.config

    def as_owner(self, work: Callable[[Connection], T]) -> T:
        """On one of the owner's connections, and again if it loses a race."""

        def once(_: int) -> T:
            with self.owners.connection() as db:
                return work(db)

        return retried(self.config, once)
