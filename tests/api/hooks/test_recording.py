"""What a tool call did to a folder is an action, and rolls back."""

import os

import freezegun
import pytest

from support.hooks import Session
from support.world import ALL

GIT = "git -c user.name=tester -c user.email=tester@example.com"


def actions(world, run="session"):
    return sorted(world.reviewer.actions(run_id=run), key=lambda it: it.proposed_at)


@pytest.mark.parametrize(
    "command",
    [
        "rm -rf .env src",
        "echo more >> README.md; : > .env; mkdir -p a/b; echo new > a/b/c",
        "mv src lib; mv .env lib/env",
        "chmod -R o-rx,g+w src; chmod 600 .env",
        "rm .env; mkdir .env; touch .env/x; rm -r src; ln -s README.md src",
        "ln .env hard; touch $'odd \\xff\\n\"name\"'; rm README.md",
    ],
)
def test_a_command_is_undone_and_redone_exactly(world, folder, session, undone, command):
    first = folder.dump()
    session.run(command)
    changed = folder.names()

    [action] = actions(world)
    assert (action.status, action.recorded, action.reason) == ("executed", True, command)
    assert (action.approvals, action.validation.approved) == ([], False)
    undone()
    assert folder.dump() == first
    assert world.reviewer.redo("session").status == "redone"
    assert folder.names() == changed


def test_a_persons_edits_between_calls_are_kept_and_after_takes_the_rest(
    world, folder, session, undone
):
    session.run("echo one > one")
    folder.write("README.md", "A person's words.\n")
    folder.write("theirs", "x")
    session.run("rm README.md .env")
    folder.write("src/app.py", "edited")

    undone(after=actions(world)[0].id)
    assert {
        it: folder.texts()[it] for it in ("README.md", ".env", "one", "theirs", "src/app.py")
    } == {
        "README.md": "A person's words.\n",
        ".env": "KEY=secret\n",
        "one": "one\n",
        "theirs": "x",
        "src/app.py": "edited",
    }
    folder.write("one", "a person's now")
    assert world.roll_back("session").conflicts[0].reason == "'one' was edited since."


def test_a_call_that_changes_nothing_stores_nothing(world, folder, session):
    def stored():
        return world.event_types(), {
            it for it in world.home.rglob("*") if "ledger.db" not in it.name
        }

    session.run("true")
    before = stored()
    assert session.run("cat .env; touch README.md; mkdir __pycache__; touch t; rm t") == ""
    assert stored() == before


def test_contents_are_stored_once_and_go_when_nothing_needs_them(world, folder, session):
    def copies():
        files = (it for it in world.home.rglob("*") if it.is_file())
        return {it.stat().st_ino for it in files if it.read_bytes() == b"KEY=secret\n"}

    session.run("cp .env a; cp .env b")
    session.run("rm a")
    assert len(copies()) == 1
    session.run("rm b .env")
    world.admin.purge("session")
    assert copies() == set()


def test_the_agent_is_told_what_it_destroyed_and_how_to_undo_it(world, folder, session):
    folder.write(".env", "KEY=new\n")
    told = session.run("rm -rf .env src")
    [action] = actions(world)
    assert 'It deleted ".env", "src", "src/app.py", "src/empty".' in told
    assert told.endswith(f"safety-ledger rollback session --only {action.id}")
    assert action.verdict_in_words == "recorded, would have been held"


def test_ordinary_editing_raises_no_alarm(world, folder, session):
    folder.write("src/app.py", "print('just written')\n")
    edit = session.begin(tool="Edit", file_path="src/app.py")
    folder.write("src/app.py", "print('edited by the agent')\n")
    told = [session.end(edit), session.run("sed -i s/agent/formatter/ src/app.py")]
    told += [session.run("mv src lib"), session.run("echo new > new.txt")]
    assert told == [""] * 4
    assert actions(world)[0].reason == "Edit src/app.py"
    assert "would have held" in session.run(": > lib/app.py")


def test_it_earns_no_autonomy_and_its_agent_can_undo_it(world, folder, session, monkeypatch):
    coder = world.principal("coder", grants=[{"resource": "project", "permissions": ALL}])
    monkeypatch.setenv("SAFETY_LEDGER_TOKEN", world.tokens["coder"])
    card, first = world.admin.report_card("coder"), folder.dump()
    session.run("rm .env")
    assert (actions(world)[0].proposer, world.admin.report_card("coder")) == ("coder", card)
    assert coder.rollback("session").status == "rolled_back"
    assert folder.dump() == first

    world.admin.pause_agent("coder", "It went wrong")
    assert "It went wrong" in session.refusal()
    world.principal("stranger")
    monkeypatch.setenv("SAFETY_LEDGER_TOKEN", world.tokens["stranger"])
    assert "no grant" in session.refusal()


@pytest.mark.parametrize("scope", [{}, {"resource": "project"}, {"principal": "local"}])
def test_under_a_freeze_or_a_pause_the_call_is_refused(world, session, scope):
    session.run("true")
    world.admin.freeze("A release", **scope)
    assert "A release" in session.refusal()
    assert session.send("before", **session.call(tool="Read", file_path=".env")) is None
    assert session.send("before", **session.call(tool="mcp__ledger__wait_for_decision")) is None
    assert "deny" in str(session.send("before", **session.call(tool="mcp__ledger_files__delete")))
    world.admin.unfreeze("Done", **scope)
    session.run("true")


def test_a_session_goes_on_after_its_run_was_rolled_back_or_purged(world, folder, session, undone):
    first = folder.dump()
    for _ in range(2):
        session.run("rm .env")
        assert world.reviewer.get_run("session").status == "open"
        undone()
    world.admin.purge("session")
    session.run("rm .env")
    undone("session-2")
    assert folder.dump() == first


def test_what_the_ledger_does_during_a_call_is_not_the_calls_work(world, folder, session, undone):
    first = folder.dump()
    session.run("rm -r src")
    call = session.begin("safety-ledger rollback; rm README.md")
    session.shell("rm README.md")
    undone(only=actions(world)[0].id)
    world.approve(world.agent.propose("project", "delete", {"paths": [".env"]}, run_id="other"))
    session.end(call)

    assert [it.key for it in world.reviewer.changes(actions(world)[1].id)] == ["README.md"]
    undone("other")
    undone()
    assert folder.texts().keys() == {os.fsdecode(it) for it in first if first[it][0][0] == "-"}


def test_git_is_never_written_and_a_moved_branch_is_in_the_report(world, folder, session, undone):
    session.shell(f"git init -qb main; git add .; {GIT} commit -qm one; echo draft > README.md")
    session.run(
        f"git clean -qfdx -e node_modules; git checkout -q .; {GIT} commit -q --allow-empty -m two"
    )
    session.run("git checkout -qb other")
    repository = {path: it for path, it in folder.dump().items() if path.startswith(b".git/")}

    notes = " ".join(undone().notes)
    assert [(folder / it).read_text() for it in (".env", "README.md")] == [
        "KEY=secret\n",
        "draft\n",
    ]
    assert "moved the branch 'main' from" in notes
    assert "checked out 'other' in the place of 'main'" in notes
    assert repository == {
        path: it for path, it in folder.dump().items() if path.startswith(b".git/")
    }


def test_a_new_folder_stays_for_a_cache_in_it(folder, session, undone):
    session.run("mkdir -p a/b/__pycache__; touch a/x a/b/y a/b/__pycache__/z")
    assert "'a/b/__pycache__'" in undone().notes[0]
    assert [it for it in folder.names() if it.startswith("a")] == [
        "a",
        "a/b",
        "a/b/__pycache__",
        "a/b/__pycache__/z",
    ]


@pytest.mark.parametrize(
    ("command", "words", "is_verified"),
    [
        ("rm -r node_modules .env", "deleted 'node_modules' (left out)", True),
        ("rm large .env", "deleted 'large' (too large)", False),
        ("echo small > large", "changed 'large' (too large)", False),
        ("rm -r .git", "deleted '.git' (left out)", False),
    ],
)
def test_what_is_not_covered_is_said_and_never_called_restored(
    world, folder, session, command, words, is_verified
):
    world.restart("[recording]\nlargest_file_mb = 0.001\n")
    folder.write("large", "x" * 2000)
    folder.write(".git/HEAD", "")
    assert words in session.run(command)
    report = world.roll_back("session")
    assert (words in report.notes[0], report.actions[0].verified) == (True, is_verified)
    assert (folder / ".env").exists()
    assert command.startswith("rm large") or (folder / "large").exists()


def test_a_file_that_grows_past_the_size_gets_its_contents_back(world, folder, session, undone):
    world.restart("[recording]\nlargest_file_mb = 0.001\n")
    first = folder.dump()
    session.run("seq 1000 >> README.md")
    undone()
    assert folder.dump() == first


def test_changing_what_is_left_out_is_nobodys_change(world, folder, session):
    call = session.begin("sleep 60")
    world.restart('[recording]\nleave_out = ["/src/"]\n')
    Session(folder, "other").run("true")
    session.end(call)
    assert list(world.reviewer.actions()) == []


def test_a_folder_that_was_deleted_whole_comes_back_once_it_is_added_again(world, folder, session):
    texts = {path: it for path, it in folder.texts().items() if "node_modules" not in path}
    assert "would have held" in session.run(f"rm -rf {folder.root}")
    assert "cannot be opened" in session.refusal()
    folder.root.mkdir()
    world.admin.add_resource("project", folder.url, replace=True)
    assert (world.roll_back("session").status, folder.texts()) == ("rolled_back", texts)


def test_a_hook_with_no_snapshot_refuses_the_call_unless_it_is_set_to_warn(world, folder, session):
    world.restart("[recording]\nstore_mb = 0.00001\n")
    assert "raise store_mb" in session.refusal()
    world.restart('[recording]\nstore_mb = 0.00001\non_failure = "warn"\n')
    assert list(session.send("before", **session.call("true"))) == ["systemMessage"]
    (world.home / "safety-ledger.toml").write_text("[recording")
    assert "settings" in session.refusal()
    world.restart("")
    session.run("true")
    world.admin.remove_resource("project")
    assert "No guarded folder holds" in session.refusal()
    assert list((world.home / "snapshots").iterdir()) == []


def test_old_runs_expire_for_room_and_with_time(world, folder, session):
    world.restart("[recording]\nstore_mb = 0.002\n")
    with freezegun.freeze_time("2030-01-01", tick=True) as clock:
        folder.write("first", "1" * 1500)
        session.run("rm first")
        folder.write("second", "2" * 1500)
        later = Session(folder, "later")
        assert "raise store_mb" in later.refusal()

        clock.move_to("2030-01-03")
        later.run("rm second")
        assert [world.reviewer.get_run(it).status for it in ("session", "later")] == [
            "expired",
            "open",
        ]
        assert f"{world.reviewer.get_run('later').undoable_until:%F}" == "2030-02-02"
        clock.move_to("2030-03-01")
        world.ledger.recorded_runs.expire()
        assert world.reviewer.get_run("later").status == "expired"
    assert [*world.home.glob("vault/*"), *world.home.glob("snapshots/*")] == []
