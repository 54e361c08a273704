"""What a relayed session or a migration shares with the rest of its resource."""

from dataclasses import dataclass

from ....application.ports.resource import ResourceConfig
from ..sql.resource import RelationalResource
from .catalog_cache import CatalogCache
from .session.checker_pool import CheckerPool
from .session.pool import ResourcePool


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
