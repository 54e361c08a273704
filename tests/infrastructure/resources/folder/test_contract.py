import pytest

from safety_ledger.domain.operation import Operation
from safety_ledger.infrastructure.resources.folder import renames
from safety_ledger.infrastructure.resources.folder.kind import FolderKind
from support.folder_oracle import Folder
from support.resource_contract import ResourceContract, Subject, config_for


class Deleting(Subject):
    first = Operation("delete", {"paths": ["docs"]})
    first_count = 3
    second = Operation("write", {"path": "docs/new.txt", "content": "new"})

    def __init__(self, place):
        self.folder = Folder(place / "root", {"docs/a": "a", "docs/b": "b", "other/c": "c"})
        self.resource = FolderKind().open(config_for(self.folder.url, place / "home"))
        self.read = {"path": "docs"}

    def state(self):
        return self.folder.dump()

    def change_what_first_would_do(self):
        self.folder.write("docs/a", "theirs")

    def change_what_first_did(self):
        self.change_what_first_would_do()

    def change_something_else(self):
        self.folder.write("unrelated", "theirs")

    def something_else_is_changed(self):
        return (self.folder / "unrelated").read_text() == "theirs"


class Overwriting(Deleting):
    first = Operation("write", {"path": "docs/a", "content": "ours"})
    first_count = 1
    second = Operation("move", {"source": "docs", "destination": "old/docs"})


class Moving(Deleting):
    first = Operation("move", {"source": "docs", "destination": "old/docs"})
    first_count = 4
    second = Operation("delete", {"glob": "old/**/a"})

    def change_what_first_did(self):
        self.folder.write("old/docs/theirs", "theirs")


class TestFolder(ResourceContract):
    @pytest.fixture(params=[Deleting, Overwriting, Moving])
    def subject(self, request, tmp_path):
        return request.param(tmp_path)


class TestWithPlainRenames(ResourceContract):
    """As on NFS, which can neither swap two names nor refuse to replace one."""

    @pytest.fixture
    def subject(self, tmp_path, monkeypatch):
        monkeypatch.setattr(renames, "_renameat2", None)
        return Overwriting(tmp_path)
