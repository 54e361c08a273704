"""Calls that fail, overlap or never end, and two sessions in one folder."""

import time

import pytest

from support.folder_oracle import Folder
from support.hooks import Session


def doubts(world, run="session"):
    found = sorted(world.reviewer.actions(run_id=run), key=lambda it: it.proposed_at)
    return [it.attribution_doubt for it in found]


def test_a_call_that_fails_is_recorded(folder, session, undone):
    first, call = folder.dump(), session.begin("rm .env; false")
    session.shell("rm .env")
    session.send("PostToolUseFailure", **call)
    undone()
    assert folder.dump() == first


def test_overlapping_calls_of_one_session_are_all_its_work(world, folder, session, undone):
    first, slow = folder.dump(), session.begin("slow")
    session.shell("rm .env")
    session.run("rm README.md")
    assert [bool(it) for it in doubts(world)] == [True, False]
    session.shell("rm -r src")
    session.end(slow)

    assert doubts(world) == [None] * 3
    undone()
    assert folder.dump() == first


@pytest.mark.parametrize("noticed_by", ["the next prompt", "the rollback", "its age"])
def test_after_a_call_that_never_ends_a_person_chooses(world, folder, session, noticed_by):
    world.restart(f"[recording]\ncall_minutes = {0.001 if noticed_by == 'its age' else 30}\n")
    session.begin("rm -r src; mkdir made; sleep 999")
    session.shell("rm -r src; mkdir made")
    folder.write("README.md", "A person's words.")
    if noticed_by == "the next prompt":
        session.send("UserPromptSubmit")
    elif noticed_by == "its age":
        time.sleep(0.1)
        world.ledger.recovery.settle()
    if noticed_by != "the rollback":
        folder.write("later", "Nobody's.")

    report = world.roll_back("session")
    keys = {it.key for it in report.conflicts}
    assert (report.status, keys) == (
        "conflict",
        {"README.md", "made", "src", "src/app.py", "src/empty"},
    )
    assert "has not ended" in report.conflicts[0].reason
    assert (
        world.settle(dict.fromkeys(keys, "before") | {"README.md": "now"}, "session").status
        == "rolled_back"
    )
    assert (folder.texts()["README.md"], "src/app.py" in folder.texts()) == (
        "A person's words.",
        True,
    )
    assert "made" not in folder.names()


def test_two_sessions_that_take_turns_each_have_their_own(folder, session, undone):
    session.run("rm .env")
    Session(folder, "other", "codex").run("rm README.md")
    session.run("rm -r src")
    undone()
    assert [(folder / it).exists() for it in (".env", "src", "README.md")] == [True, True, False]


def test_what_changed_while_two_sessions_ran_is_in_doubt_in_both(world, folder, session):
    other = Session(folder, "other")
    ours, theirs = session.begin("rm .env"), other.begin("rm README.md")
    session.shell("rm .env README.md")
    session.end(ours)
    other.end(theirs)
    assert doubts(world) == ["A call of the run other ran at the same time."]

    for run, own, foreign in (("session", ".env", "README.md"), ("other", "README.md", ".env")):
        assert not (folder / own).exists()
        assert world.roll_back(run).status == "conflict"
        assert world.settle({own: "before", foreign: "now"}, run).status == "rolled_back"
    assert {".env", "README.md"} <= folder.texts().keys()


def test_an_editing_tool_is_only_taken_to_change_the_file_that_it_names(
    world, folder, session, undone
):
    other = Session(folder, "other", "codex")
    patch = "*** Begin Patch\n*** Add File: new/file.txt\n+x\n*** End Patch"
    command, edit = session.begin("rm .env"), other.begin(patch, "apply_patch")
    session.shell("rm .env; mkdir new; echo x > new/file.txt")
    session.end(command)
    folder.write("README.md", "A person's words, while the agent waits for leave.")
    other.end(edit)

    assert doubts(world, "other") == [None, "It changed while a tool was editing another file."]
    undone()
    assert {".env", "new/file.txt"} <= folder.texts().keys()


def test_an_end_whose_start_was_missed_is_in_doubt(world, folder, session):
    session.run("true")
    session.shell("rm .env")
    session.end(session.call("rm .env"))
    assert world.roll_back("session").status == "conflict"


def test_a_folder_that_came_from_outside_is_not_removed_without_asking(world, folder, session):
    folder.write(".git/HEAD", "The only copy.")
    time.sleep(2.1)  # A file's change time cannot be set.
    session.run("mv .git backup")
    assert "moved here" in world.roll_back("session").conflicts[0].reason


def test_each_of_two_sessions_is_told_what_went_while_both_ran(world, folder, session):
    other = Session(folder, "other")
    ours, theirs = session.begin("rm .env"), other.begin("sleep 1")
    session.shell("rm .env")
    assert "rollback session" not in other.end(theirs)
    assert "rollback session" in session.end(ours)
    assert doubts(world) == ["A call of the run other ran at the same time."]


@pytest.mark.parametrize("command", ["gzip large.txt", "mv data.parquet data.bak"])
def test_what_may_be_the_only_copy_is_not_removed_without_asking(world, folder, session, command):
    world.restart('[recording]\nlargest_file_mb = 0.001\nalso_leave_out = ["*.parquet"]\n')
    session.shell("yes | head -2000 > large.txt; echo rows > data.parquet")
    session.run(command)
    assert "only copy" in world.roll_back("session").conflicts[0].reason


def test_a_call_that_ends_in_another_guarded_folder_is_recorded_where_it_began(
    world, folder, session, tmp_path, undone
):
    other = Folder(tmp_path / "other", {"a": "a"})
    world.admin.add_resource("other", other.url)
    Session(other, "earlier").run("true")
    call = session.begin("rm .env; cd ../other")
    session.shell("rm .env")
    assert ".env" in session.end(call | {"cwd": str(other.root)})
    undone()
