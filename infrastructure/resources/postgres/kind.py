"""The `postgresql://` and `postgres://` schemes."""

from collections.abc import Collection
from contextlib import closing

from ....application.ports.resource import (
    Examined,
    Installed,
    Resource,
    ResourceConfig,
    ResourceKind,
)
from ....domain.errors import InvalidRequest, ResourceUnavailable
from .install import copies, installation
from .resource import PostgresResource
from .session.errors import own_errors
from .session.pool import connect, options_of


class PostgresKind(ResourceKind):
    def install(self, config: ResourceConfig) -> Installed:
        try:
            with own_errors(config), closing(connect(options_of(config.url), config.name)) as owner:
                return installation.install(owner, config)
        except ResourceUnavailable as error:
            raise InvalidRequest(error.detail) from None

    def open(self, config: ResourceConfig) -> Resource:
        return PostgresResource(config)

    def uninstall(self, config: ResourceConfig) -> None:
        try:
            with own_errors(config), closing(connect(options_of(config.url), config.name)) as owner:
                installation.uninstall(owner, config)
        except ResourceUnavailable as error:
            raise ResourceUnavailable(
                f"The resource is removed, but its triggers and login are still there. "
                f"{error.detail} To take them out, add it again and remove it."
            ) from None

    def examine(self, config: ResourceConfig, attempts: Collection[str]) -> Examined:
        return copies.examine(config, attempts)

    def is_same_database(self, known: ResourceConfig, new: ResourceConfig) -> bool | None:
        return copies.is_same_database(known, new)

    def script(self, config: ResourceConfig) -> str:
        return installation.script_for(config)
