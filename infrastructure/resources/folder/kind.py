"""The `file://` scheme."""

import os
from pathlib import Path

from ....application.ports.resource import Installed, Resource, ResourceConfig, ResourceKind
from ....domain.errors import InvalidRequest, ResourceUnavailable
from ..common.local_paths import path_of
from .paths import raw, spelt
from .resource import FolderResource


class FolderKind(ResourceKind):
    def install(self, config: ResourceConfig) -> Installed:
        root = _root(config)
        resource = FolderResource(root, config)
        is_new = not resource.attempts.folder.exists()
        try:
            with resource.tree() as tree:
                found = {"root": spelt(bytes(root)), "inode": str(tree.inode)}
                setup = resource.attempts.install() | found
        except ResourceUnavailable as error:
            raise InvalidRequest(error.detail) from None
        return Installed(identity=f"file://{setup['root']}", setup=setup, is_new=is_new)

    def open(self, config: ResourceConfig) -> Resource:
        return FolderResource(_root(config), config)

    def uninstall(self, config: ResourceConfig) -> None:
        resource = FolderResource(_root(config), config)
        resource.attempts.uninstall()
        resource.recorder().remove()


def _root(config: ResourceConfig) -> Path:
    """Links are resolved once, when the folder is added, so that none can redirect it later."""
    if "root" in config.setup:
        return Path(os.fsdecode(raw(config.setup["root"])))
    url = config.url.replace("://localhost/", ":///", 1)
    return Path(os.path.realpath(path_of(url, "file:///absolute/folder")))
