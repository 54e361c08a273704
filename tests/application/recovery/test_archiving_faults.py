"""Archiving that breaks off loses no contents, and leaves none where a purge would miss them."""

import errno
import os
import zipfile
from datetime import timedelta
from pathlib import Path

import pytest
from freezegun import freeze_time

from safety_ledger.domain.errors import StoreUnavailable
from safety_ledger.infrastructure.journal.archive import Archive
from support.faults import at_step
from support.folder_oracle import Folder


class Killed(BaseException):
    """Nothing catches it, so nothing tidies up."""


def raising(error):
    def fault():
        raise error

    return fault


@pytest.fixture
def folder(world, tmp_path):
    """After a run that deleted its one file, and has since become due for the archive."""
    folder = Folder(tmp_path / "files", {"a.txt": "private"})
    world.admin.add_resource("files", folder.url)
    world.approve(world.agent.propose("files", "delete", {"paths": ["a.txt"]}, run_id="run"))
    with freeze_time() as clock:
        clock.tick(timedelta(days=31))
        yield folder


def archived(world):
    return sorted((world.home / "archive").glob("*"))


def test_a_purge_removes_the_file_of_a_server_that_died_after_writing_it(
    world, folder, monkeypatch
):
    def add_and_die(*arguments):
        add(*arguments)
        raise Killed

    add = Archive.add_entries
    with monkeypatch.context() as patch:
        patch.setattr(Archive, "add_entries", add_and_die)
        with pytest.raises(Killed):
            world.ledger.retention.age()
    world.ledger.retention.age()
    assert [path.suffix for path in archived(world)].count(".zip") == 2
    world.admin.purge("run")
    assert archived(world) == []


def test_a_purge_while_the_file_is_being_written_leaves_none(world, folder):
    with at_step(1, [(Archive, "add_entries")], lambda: world.admin.purge("run")) as reached:
        world.ledger.retention.age()
    assert (reached, archived(world)) == ([1], [])


def test_a_full_archive_keeps_nothing_of_the_try(world, folder):
    full = raising(OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)))
    with (
        at_step(2, [(zipfile.ZipFile, "writestr")], full),
        pytest.raises(StoreUnavailable, match="No space"),
    ):
        world.ledger.retention.age()
    rows = world.ledger.store.db.execute("SELECT * FROM archive_files")
    assert (archived(world), rows, world.roll_back().status) == ([], [], "rolled_back")


def test_contents_that_could_not_be_read_for_a_moment_stay_in_the_vault(world, folder):
    busy = raising(OSError(errno.EMFILE, os.strerror(errno.EMFILE)))
    with at_step(1, [(Path, "open")], busy) as reached:
        world.ledger.retention.age()
    assert (reached, world.agent.get_run("run").tier) == ([1], "archive")
    assert (world.roll_back().status, folder.texts()) == ("rolled_back", {"a.txt": "private"})


def test_half_a_file_that_a_kill_left_in_the_archive_goes_after_a_day(world, folder):
    (world.home / "archive").mkdir()
    old, fresh = (world.home / "archive" / name for name in ("new-abcd_123", "new-efgh_456"))
    for path, hours in ((old, 25), (fresh, 23)):
        path.write_text("private")
        os.utime(path, (world.ledger.clock.now().timestamp() - hours * 3_600,) * 2)
    world.ledger.retention.age()
    assert (old.exists(), fresh.exists()) == (False, True)


def test_a_slower_server_does_not_point_entries_at_a_file_that_lacks_them(world, folder):
    def another_server_archives_and_the_run_goes_on():
        world.ledger.retention.age()
        world.agent.propose("files", "write", {"path": "b.txt", "content": ""}, run_id="run")

    with at_step(1, [(Archive, "add_entries")], another_server_archives_and_the_run_goes_on):
        world.ledger.retention.age()
    assert (world.roll_back().status, folder.texts()) == ("rolled_back", {"a.txt": "private"})
