"""Kills, damage, and files that the user may not read or change."""

import os
import shutil
import subprocess

import pytest

from safety_ledger.application.actions.record import Recordings
from safety_ledger.domain.errors import InvalidState
from safety_ledger.infrastructure.resources.folder.recording.contents import Contents
from support.folder_oracle import Folder
from support.hooks import Session
from support.processes import COMMAND


class Killed(BaseException):
    pass


def test_a_kill_just_after_contents_are_released_loses_nothing(
    folder, session, undone, monkeypatch
):
    def remove_and_die(self, hashes, remove=Contents.remove):
        remove(self, hashes)
        raise Killed

    first, call = folder.dump(), session.begin("rm .env")
    session.shell("rm .env")
    with monkeypatch.context() as patch:
        patch.setattr(Contents, "remove", remove_and_die)
        with pytest.raises(Killed):
            session.end(call)
    session.run("rm README.md")
    undone()
    assert folder.dump() == first


def test_a_change_that_cannot_be_recorded_yet_holds_up_no_other_run(
    folder, session, undone, monkeypatch
):
    def save(self, name, seen, mark, save=Recordings._save):
        if seen.calls[0].run_id == "session":
            raise InvalidState("It is being rolled back.")
        save(self, name, seen, mark)

    first, call = folder.dump(), session.begin("rm .env")
    session.shell("rm .env")
    with monkeypatch.context() as patch:
        patch.setattr(Recordings, "_save", save)
        assert "NOT yet recorded" in session.send("after", **call)["systemMessage"]
        Session(folder, "other").run("rm README.md")
        undone("other")
    undone()
    assert folder.dump() == first


def test_contents_that_were_deleted_from_the_home_are_reported(world, session):
    call = session.begin("rm .env")  # First, since it stores a very recent file again.
    shutil.rmtree(world.home / "snapshots/project/contents")
    session.shell("rm .env")
    assert "deleted '.env' (not stored)" in session.end(call)


def test_a_damaged_snapshot_stops_only_its_own_folder(world, session, tmp_path, undone):
    session.run("true")
    (world.home / "snapshots/project/snapshot.db").write_text("not a database" * 100)
    assert "damaged. Delete" in session.refusal()
    other = Folder(tmp_path / "other", {"a": "a"})
    world.admin.add_resource("other", other.url)
    Session(other, "other").run("rm a")
    undone("other")

    world.restart('[recording]\non_failure = "warn"\n')
    world.admin.freeze("A release")
    assert "A release" in session.refusal()
    world.admin.remove_resource("project")
    assert "A release" in session.refusal()


def test_a_file_that_is_replaced_by_a_pipe_is_reported(session):
    assert "changed '.env'" in session.run("rm .env; mkfifo .env")


def test_a_log_that_grew_since_it_was_hashed_is_kept_as_it_was(tmp_path):
    (tmp_path / "log").write_text("abc and more")
    sha256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    with (tmp_path / "log").open("rb") as file:
        assert Contents(tmp_path).add(file, sha256, 3)
    assert (tmp_path / sha256).read_text() == "abc"


def as_a_user(folder, *arguments):
    """Root gives up its right to ignore permissions."""
    start = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    command = [*start, COMMAND, *arguments]
    return subprocess.run(command, cwd=folder.root, capture_output=True, text=True)


def test_a_folder_that_the_call_made_writable_is_filled_and_locked_again(
    world, folder, monkeypatch
):
    (folder / "src").chmod(0o555)
    first = folder.dump()
    as_a_user(folder, "record", "project", "--run=r", "--", "sh", "-c", "chmod u+w src; rm src/*py")
    assert "src/app.py" not in folder.names()
    world.principal("person", role="reviewer")
    monkeypatch.setenv("SAFETY_LEDGER_TOKEN", world.tokens["person"])
    done = as_a_user(folder, "rollback", "r", "--yes")
    assert done.returncode == 0, done.stdout + done.stderr
    assert folder.dump() == first


def test_the_loss_of_what_could_not_be_read_is_reported(folder):
    for path in (".env", "src"):
        (folder / path).chmod(0)
    command = "mv -f README.md .env; chmod 700 src; rm src/app.py"
    told = as_a_user(folder, "record", "project", "--", "sh", "-c", command).stderr
    assert "changed '.env' (unreadable), changed 'src' (unreadable)" in " ".join(told.split())
