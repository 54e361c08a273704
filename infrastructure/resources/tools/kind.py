"""The `tools://` and `caller://` schemes. Neither has an address."""

from ....application.ports.resource import Installed, Resource, ResourceConfig, ResourceKind
from ....domain.errors import InvalidRequest


class ToolsKind(ResourceKind):
    def install(self, config: ResourceConfig) -> Installed:
        if not config.declared:
            raise InvalidRequest(
                f"The settings declare no tools for '{config.name}'. "
                f"Add a [tools.{config.name}.TOOL] "
                "table to safety-ledger.toml, or use caller:// for tools that the agent runs."
            )
        return Installed(identity=f"tools://{config.name}")

    def open(self, config: ResourceConfig) -> Resource:
        from .http_tools import HttpTools

        if config.calls is None:
            raise InvalidRequest("HTTP tools need the ledger's log of calls.")
        return HttpTools(config.declared, config.calls)


class CallerKind(ResourceKind):
    def install(self, config: ResourceConfig) -> Installed:
        return Installed(identity=f"caller://{config.name}")

    def open(self, config: ResourceConfig) -> Resource:
        from .caller_tools import CallerTools

        return CallerTools(config.setup.get("handled", ()))
