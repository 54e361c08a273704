import os
import shutil
import struct
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from safety_ledger.application.ports.resource import NotPreviewable, UndoConflict
from safety_ledger.application.ports.rewrite import UNVERIFIED
from safety_ledger.domain.errors import InvalidOperation
from safety_ledger.infrastructure.resources.folder import builder
from safety_ledger.infrastructure.resources.folder.kind import FolderKind
from support.direct import Direct
from support.folder_oracle import Folder


def test_everything_about_a_tree_comes_back(world, folder, do):
    folder.write("docs/empty", None)
    folder.write("docs/bytes", bytes(range(256)) * 5_000)
    (folder / "docs/dangling").symlink_to("../nowhere")
    os.link(folder / "docs/c.txt", folder / "docs/deep/same")
    for path in ("docs/c.txt", "docs/empty"):
        os.setxattr(folder / path, "user.note", b"\x00\xff")
    if os.geteuid() == 0:
        for path in ("docs/bytes", "docs/dangling", "docs/empty"):
            os.chown(folder / path, 1234, 5678, follow_symlinks=False)
    (folder / "docs/bytes").chmod(0o6751)
    (folder / "docs/deep").chmod(0o555)
    folder.age()
    os.utime(folder / "docs/bytes", ns=(0, -1_234_567_891))
    before = folder.dump()
    do("delete", paths=["docs"])
    assert folder.names() == ["a", "b"]
    report = world.roll_back()
    assert (report.status, report.restored_count) == ("rolled_back", 8)
    assert report.actions[0].verified
    assert folder.dump() == before
    assert (folder / "docs/c.txt").samefile(folder / "docs/deep/same")


def test_a_restored_file_does_not_inherit_its_folders_access_list(world, folder, do):
    entries = [(1, 7, 0), (2, 7, 1234), (4, 5, 0), (16, 7, 0), (32, 0, 0)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    os.setxattr(folder / "docs", "system.posix_acl_default", acl)
    folder.write("docs/shared", "It has the list.")
    before = folder.dump()
    do("delete", glob="docs/*")
    world.roll_back()
    assert folder.dump() == before


def test_a_sparse_file_stays_sparse(world, folder, do):
    os.truncate(folder / "a", 8 * 2**20)
    before = folder.dump()
    do("delete", paths=["a"])
    world.roll_back()
    assert folder.dump() == before
    assert (folder / "a").stat().st_blocks * 512 < 2 * 2**20


def test_a_tree_deeper_than_any_path_comes_back(world, folder, do):
    path = "/".join(["d" * 200] * 25)
    do("write", path=path, content="deep", run="setup")
    do("delete", paths=["d" * 200])
    assert world.roll_back().restored_count == 25
    assert world.agent.query("files", path=path)["rows"][0][-1] == "deep"


def test_someone_elses_new_file_stays(world, folder, do):
    do("write", path="a", content="edited")
    folder.write("theirs", "theirs")
    assert world.roll_back().status == "rolled_back"
    assert ((folder / "a").read_text(), (folder / "theirs").read_text()) == ("first", "theirs")


def test_a_mode_that_someone_changed_since_is_kept(world, folder, do):
    do("write", path="a", content="edited")
    do("move", source="b", destination="moved")
    for name in ("a", "moved"):
        (folder / name).chmod(0o600)
    assert world.roll_back().status == "rolled_back"
    assert (folder / "a").read_text() == "first"
    assert [(folder / name).stat().st_mode & 0o777 for name in "ab"] == [0o600, 0o600]


EDIT = ("write", {"path": "a", "content": "edited"})
CREATE = ("write", {"path": "new/file", "content": "ours"})
DELETE = ("delete", {"paths": ["docs/deep"]})
MOVE = ("move", {"source": "docs", "destination": "moved"})


@pytest.mark.parametrize(
    ("action", "since", "reason"),
    [
        (EDIT, lambda f: f.write("a", "theirs"), "'a' was edited since"),
        (EDIT, lambda f: (f / "a").rename(f / "z"), "'a' was deleted or moved"),
        (CREATE, lambda f: f.write("new/theirs", ""), "'new/theirs' was put in 'new'"),
        (CREATE, lambda f: (f / "new/file").chmod(0o700), "mode of 'new/file'"),
        (DELETE, lambda f: f.write("docs/deep", "theirs"), "in use again"),
        (DELETE, lambda f: (f / "docs/deep").symlink_to("nowhere"), "in use again"),
        (DELETE, lambda f: shutil.rmtree(f / "docs"), "the folder 'docs' is gone"),
        (MOVE, lambda f: f.write("docs", None), "in use again"),
        (MOVE, lambda f: f.write("moved/deep/theirs", ""), "was put in 'moved/deep'"),
        (MOVE, lambda f: f.write("moved/c.txt", "theirs"), "'moved/c.txt' was edited"),
    ],
)
def test_later_work_is_a_conflict(world, folder, do, action, since, reason):
    do(action[0], **action[1])
    do("delete", paths=["b"])
    since(folder)
    before = folder.dump()
    report = world.roll_back()
    assert report.status == "conflict"
    assert [reason in conflict.reason for conflict in report.conflicts] == [True]
    assert folder.dump() == before


def test_a_conflict_names_the_run_behind_it(world, folder, do):
    do("write", path="a", content="ours")
    do("write", path="a", content="theirs", run="later")
    assert world.roll_back().conflicts[0].other_run_id == "later"
    assert [world.roll_back(run).status for run in ("later", "run")] == ["rolled_back"] * 2


def test_damaged_contents_are_found_before_anything_is_undone(world, folder, do):
    do("delete", paths=["a"])
    (kept,) = world.home.glob("vault/*")
    do("delete", paths=["b"])
    kept.write_text("FIRST")
    report = world.roll_back()
    assert report.status == "conflict"
    assert "do not match their hash" in report.conflicts[0].reason
    assert not {"a", "b"} & set(folder.names())


def test_what_does_not_come_back_exactly_is_not_put_in_place(tmp_path, monkeypatch):
    folder = Folder(tmp_path / "root", {"docs/a": "a"})
    direct = Direct(FolderKind(), folder.url, tmp_path / "home")
    effect = direct.do("delete", paths=["docs"])
    monkeypatch.setattr(builder, "time_number", lambda text: 0)
    with pytest.raises(UndoConflict, match="did not come back exactly"):
        direct.undo(effect)
    assert folder.names() == []


class TestAsAnOrdinaryUser:
    @pytest.fixture
    def place(self):
        with tempfile.TemporaryDirectory(dir="/tmp") as place:
            os.chmod(place, 0o777)
            yield Path(place)

    @contextmanager
    def unprivileged(self):
        was = os.geteuid()
        os.seteuid(was or 65534)
        try:
            yield
        finally:
            os.seteuid(was)

    def test_read_only_folders_go_and_come_back(self, place):
        with self.unprivileged():
            folder = Folder(place / "root", {"docs/locked/a": "a"})
            os.setxattr(folder / "docs/locked/a", "user.note", b"x")
            for path in ("docs/locked/a", "docs/locked", "docs"):
                (folder / path).chmod(0o500)
            direct, before = Direct(FolderKind(), folder.url, place / "home"), folder.dump()
            effect = direct.do("delete", paths=["docs"])
            assert folder.names() == []
            direct.undo(effect)
            assert folder.dump() == before

    def test_what_it_may_not_read_or_change_is_refused_beforehand(self, place):
        with self.unprivileged():
            folder = Folder(place / "root", {"docs/secret": "a", "locked/b": "b", "c": "c"})
            for path, mode in (("docs/secret", 0), ("locked", 0o500), ("c", 0o400)):
                (folder / path).chmod(mode)
            direct = Direct(FolderKind(), folder.url, place / "home")
            with pytest.raises(NotPreviewable, match="'docs/secret' cannot be read"):
                direct.preview("delete", paths=["docs"])
            with pytest.raises(InvalidOperation, match="may not change 'locked'"):
                direct.preview("delete", paths=["locked/b"])
            with pytest.raises(InvalidOperation, match="may not change 'c'"):
                direct.preview("write", path="c", content="")

    @pytest.mark.skipif(os.geteuid() != 0, reason="only root can make another user's file")
    def test_another_users_file_comes_back_as_the_ledgers_with_no_privileges(self, place):
        folder = Folder(place / "root", {"tool": "text"})
        folder.root.chmod(0o777)
        (folder / "tool").chmod(0o4755)
        with self.unprivileged():
            direct = Direct(FolderKind(), folder.url, place / "home")
            assert "other users" in direct.preview("delete", paths=["tool"]).notes[0]
            assert direct.undo(direct.do("delete", paths=["tool"])).receipt == UNVERIFIED
        found = (folder / "tool").stat()
        assert (found.st_uid, found.st_mode & 0o7777) == (65534, 0o755)

    @pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another group")
    def test_a_group_that_it_cannot_restore_is_announced_and_not_verified(self, place):
        folder = Folder(place / "root", {"shared": "text"})
        folder.root.chmod(0o777)
        os.chown(folder / "shared", 65534, 4242)
        with self.unprivileged():
            direct = Direct(FolderKind(), folder.url, place / "home")
            assert "other users or groups" in direct.preview("delete", paths=["shared"]).notes[0]
            assert direct.undo(direct.do("delete", paths=["shared"])).receipt == UNVERIFIED

    def test_a_glob_that_reaches_a_folder_that_it_may_not_read_is_refused(self, place):
        with self.unprivileged():
            folder = Folder(place / "root", {"docs/a.tmp": "a", "lost+found/b.tmp": "b"})
            (folder / "lost+found").chmod(0)
            direct, glob = Direct(FolderKind(), folder.url, place / "home"), {"glob": "**/*.tmp"}
            why = r"may not read 'lost\+found'.*Narrow the glob"
            with pytest.raises(InvalidOperation, match=why):
                direct.preview("delete", **glob)
            with pytest.raises(InvalidOperation, match=why):
                direct.resource.query(glob, lambda path: True)
            found = direct.resource.query(glob, lambda path: path.startswith("docs/"))
            assert [row[0] for row in found["rows"]] == ["docs/a.tmp"]
            (folder / "lost+found").chmod(0o700)
