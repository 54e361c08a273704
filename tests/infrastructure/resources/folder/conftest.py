from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from support.folder_oracle import Folder


@pytest.fixture
def tmp_path():
    """On a disk, which reuses inode numbers and keeps extended attributes. Memory may not."""
    with TemporaryDirectory(prefix="safety-ledger-folder-", dir="/var/tmp") as name:
        yield Path(name).resolve()


@pytest.fixture
def folder(world, tmp_path):
    contents = {"a": "first", "b": "second", "docs/c.txt": "third", "docs/deep/d.txt": "fourth"}
    folder = Folder(tmp_path / "root", contents)
    world.admin.add_resource("files", folder.url)
    return folder


@pytest.fixture
def outside(tmp_path):
    """A folder beside the guarded one, which must end each test as it began."""
    outside = Folder(tmp_path / "outside", {"c.txt": "third", "deep/d.txt": "fourth"})
    before = outside.dump()
    yield outside
    assert outside.dump() == before


@pytest.fixture
def resource_name():
    return "files"
