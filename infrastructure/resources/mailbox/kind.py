"""The `imaps://` and `imap://` schemes."""

from ....application.ports.resource import Installed, Resource, ResourceConfig, ResourceKind
from ....domain.errors import InvalidOperation, InvalidRequest, ResourceUnavailable
from .address import Address
from .resource import MailboxResource


class MailboxKind(ResourceKind):
    def install(self, config: ResourceConfig) -> Installed:
        address, resource = Address.of(config.url), MailboxResource(config)
        try:
            with resource.server() as server:
                for role, name in (("trash", address.trash), ("archive", address.archive)):
                    if name and name not in server.folders.names:
                        raise InvalidRequest(f"The mailbox has no folder '{name}' for the {role}.")
        except (ResourceUnavailable, InvalidOperation) as error:
            raise InvalidRequest(error.detail) from None
        is_new = not resource.attempts.folder.exists()
        return Installed(address.identity, resource.attempts.install(), is_new)

    def open(self, config: ResourceConfig) -> Resource:
        return MailboxResource(config)

    def uninstall(self, config: ResourceConfig) -> None:
        MailboxResource(config).attempts.uninstall()
