import hashlib
import os

import pytest

from support.processes import cli

FILES = {
    "report.txt": "the report",
    "drafts/report copy.txt": "the report",
    "drafts/same size.txt": "the rep0rt",
    "old.log": "old",
    "linked.txt": "something points here",
    "pkg/__init__.py": "",
    "pkg/sub/__init__.py": "",
    "empty/inner": None,
    "mount": None,
    "kept/.gitkeep": "",
    ".git/objects/report": "the report",
    ".git/refs": None,
}


def freshen(files, *paths):
    for path in paths:
        os.utime(files / path)


def found(candidates):
    return {it.key: [finding.analyser for finding in it.findings] for it in candidates}


def test_a_sweep_removes_what_it_should_and_is_rolled_back(world, folder, submit):
    files = folder(FILES)
    (files / "broken").symlink_to("nowhere")
    (files / "pkg/relative").symlink_to("../linked.txt")
    (files / ".git/absolute").symlink_to(files / "mount")
    freshen(files, "drafts/same size.txt", "pkg/__init__.py", "pkg/sub/__init__.py")
    before, sweep = files.dump(), world.agent.sweep("files", run_id="run")
    assert found(sweep.candidates) == {
        "broken": ["structural"],
        "drafts/report copy.txt": ["stale", "duplicate"],
        "empty": ["structural"],
        "empty/inner": ["structural"],
        "old.log": ["stale"],
    }
    assert {it.key: it.spared_because for it in sweep.spared} == {
        "linked.txt": "files pkg/relative needs it.",
        "mount": "files .git/absolute needs it.",
        "report.txt": "It is the copy that stays, and the last copy never goes.",
    }
    world.reviewer.edit(sweep.plan.steps[0].action.id, exclude=["old.log"])
    assert submit("run").plan.status == "completed"
    gone = {os.fsdecode(path) for path in before.keys() - files.dump().keys()}
    assert gone == {"broken", "drafts/report copy.txt", "empty", "empty/inner"}
    assert world.roll_back().status == "rolled_back"
    assert files.dump() == before


def test_a_file_that_arrives_in_an_empty_folder_is_not_swept_with_it(world, folder):
    files = folder({"empty": None})
    action = world.agent.sweep("files").plan.steps[0].action
    files.write("empty/new.txt", "Someone's work")
    stale = world.http("admin").post(
        f"/v1/actions/{action.id}/approve", json={"digest": action.preview.digest}
    )
    again = stale.json()["action"]
    assert (again["status"], again["validation"]["overridable"]) == ("blocked", False)
    assert files.texts() == {"empty/new.txt": "Someone's work"}


def test_only_and_grants_narrow_it(world, folder):
    folder({"a/one": "same", "b/two": "same", "b/three.bin": "other", "c/secret": "same"})
    sweep = world.agent.sweep("files", only=["a"], analysers=["duplicate"], dry_run=True)
    assert [(it.key, it.findings[0].keeps) for it in sweep.candidates] == [("a/one", "b/two")]
    grant = {"resource": "files", "permissions": ["read"], "scope": ["a/*", "b/*", "c"]}
    sweep = world.principal("scoped", grants=[grant]).sweep("files", dry_run=True)
    assert found(sweep.candidates) == {"b/three.bin": ["stale"], "b/two": ["stale", "duplicate"]}


def test_a_read_hashes_only_the_files_within_its_grants(world, folder):
    files = folder({"a/one": "text", "a/folder": None, "secret": "other"})
    (files / "a/link").symlink_to("../secret")
    grant = {"resource": "files", "permissions": ["read"], "scope": ["a/*"]}
    paths = ["secret", "a/link", "a/folder", "a/gone", "a/one/under", "a/one"]
    rows = world.principal("scoped", grants=[grant]).query("files", paths=paths)["rows"]
    assert rows == [["a/one", hashlib.sha256(b"text").hexdigest()]]


def test_large_folders_and_odd_names(world, folder):
    files = folder({f"many/{n:02}": "same" for n in range(20)} | {"*": "same", "[x]\n": "same"})
    with open(bytes(files.root) + b"/\xff", "w") as file:
        file.write("same")
    world.restart("[limits]\nquery_rows = 3")
    action = world.agent.sweep("files", analysers=["duplicate"]).plan.steps[0].action
    assert world.approve(action).result.affected_count == 22
    assert files.names() == ["*", "many"]


def test_from_the_command_line_with_no_token(world, folder):
    files = folder({"a.txt": "same", "b\x1b[31m.txt": "same"})
    report = cli("sweep", "files", "--dry-run", "--older-than", "50y", env=world.environment())
    assert report.returncode == 0
    assert "b\\x1b[31m.txt" in report.stdout
    assert "The same content as a.txt, which is kept." in report.stdout
    assert (list(world.admin.runs()), len(files.names())) == ([], 2)
    assert cli("sweep", "files", "--older-than", "soon", env=world.environment()).returncode == 2


CODE = {
    "site-packages": ["a-1.dist-info/RECORD", "a/data.json", "b/_vendor/a/data.json", "b/empty/"],
    "a bare repository": ["HEAD", "ORIG_HEAD", "objects/info/", "refs/heads/", "refs/tags/"],
    "a checkout": [".git/HEAD", "one.txt", "fixtures/one.txt", "uploads/"],
    "a worktree": [".git", "one.txt", "fixtures/one.txt"],
    "a package": ["package.json", "one.txt", "fixtures/one.txt"],
    "an export": [".gitignore", "one.yml", "roles/one.yml"],
    "a program with no manifest": ["app.py", "config.json", "templates/a.html", "uploads/"],
    "part of a project": ["a/util.py", "b/util.py", "a/LICENSE", "b/LICENSE.txt"],
    "files that work together": ["a.db", "a.db-wal", "x.shp", "x.prj", "y.shp", "y.prj"],
}


@pytest.mark.parametrize("place", ["", "deep/down/"])
@pytest.mark.parametrize("kind", CODE)
def test_nothing_in_code_is_old_equal_or_empty(world, folder, kind, place):
    folder({place + it: None if it.endswith("/") else "same" for it in CODE[kind]})
    sweep = world.agent.sweep("files", dry_run=True)
    assert (sweep.candidates, sweep.spared) == ([], [])


def test_beside_code_clutter_goes_and_within_it_only_bytecode(world, folder):
    names = ["__init__.py", "__pycache__/__init__.cpython-311.pyc", "sub/__pycache__/lost.pyc"]
    folder({f"pkg/{it}": "same" for it in names} | {"notes": "same", "notes copy": "same"})
    sweep = world.agent.sweep("files", analysers=["duplicate", "structural"], dry_run=True)
    assert list(found(sweep.candidates)) == ["notes copy", "pkg/__pycache__", f"pkg/{names[1]}"]
    assert sweep.notes == ["In packages and repositories only bytecode goes: 'pkg'."]


def test_a_sweep_waits_for_a_person_even_if_its_agent_need_not(folder, autonomous):
    files = folder({"a": "same", "b": "same"})
    step = {"id": "tidy", "kind": "sweep", "params": {"analysers": ["duplicate"]}}
    for plan in (
        autonomous.sweep("files", analysers=["duplicate"]).plan,
        autonomous.plan("files", steps=[step]),
    ):
        action = plan.steps[0].action
        assert (action.status, action.held_by, files.names()) == ("pending", "maker", ["a", "b"])
        assert "confirm" not in action.held_detail
