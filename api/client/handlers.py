"""The compensations that this process can make on one `caller://` resource."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...application.tools.messages import CompensationRequest
from ...domain.errors import InvalidRequest
from .reporting import Harmless

if TYPE_CHECKING:
    from .client import Client

Compensate = Callable[[CompensationRequest], Any]


@dataclass(frozen=True)
class Handler:
    compensate: Compensate
    harmless: Harmless = ()


class Handlers:
    def __init__(self, client: "Client", resource: str) -> None:
        self.client, self.resource = client, resource
        self.by_tool: dict[str, Handler] = {}
        self._prepared: set[str] = set()

    def register(self) -> None:
        if self.by_tool:
            self.client.register_handler(self.resource, self.by_tool)

    def prepare(self, tool: str) -> None:
        """Register the tool's compensation, or its first proposal is labelled irreversible."""
        if tool in self.by_tool and tool not in self._prepared:
            self.client.register_handler(self.resource, [tool])
        elif not self._prepared:
            require_caller_executed(self.client, self.resource)
        self._prepared.add(tool)


def require_caller_executed(client: "Client", resource: str) -> None:
    """On any other kind, a tool named `delete` would be taken for the ledger's own operation."""
    if (kind := client.describe(resource)["kind"]) != "caller":
        raise InvalidRequest(
            f"'{resource}' is a {kind} resource, on which the ledger acts itself. An admin adds "
            "one for your own tools with `safety-ledger resource add NAME caller://`."
        )
