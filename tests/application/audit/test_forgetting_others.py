"""Erasing a file, a message, a row of a held commit, and what release 0.1.0 stored."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from safety_ledger.domain import errors
from support.byte_oracle import holders
from support.folder_oracle import Folder
from support.gateway import gate, gateway  # noqa: F401
from support.hooks import Session
from support.stored_ledgers import ARCHIVES, StoredLedger, assert_verifies

SECRET, NEWER = "Ann has asthma", "Ann has recovered"


@pytest.fixture
def root(world, tmp_path):
    (root := tmp_path / "files").mkdir()
    (root / "ann-lee.txt").write_text(SECRET)
    (root / "bob.txt").write_text("Bob is well")
    world.admin.add_resource("files", f"file://{root}")
    return root


def do(world, operation, resource="files", run="run", **params):
    action = world.approve(world.agent.propose(resource, operation, params, run_id=run))
    assert action.status == "executed"
    return action


def texts(root):
    return {str(it.relative_to(root)): it.read_text() for it in root.rglob("*") if it.is_file()}


def test_every_version_of_a_file_goes_from_the_vault_and_the_archive(world, root):
    do(world, "write", run="old", path="./ann-lee.txt", content=NEWER)
    do(world, "move", run="old", source="ann-lee.txt", destination="patient.txt")
    world.clock = lambda: datetime.now(UTC) + timedelta(days=31)
    world.restart()
    world.ledger.retention.age()
    unsent = {"path": "patient.txt", "content": "Ann moved away"}
    world.agent.cancel(world.agent.propose("files", "write", unsent, run_id="run").id)
    with pytest.raises(errors.InvalidOperation):
        world.agent.propose("files", "write", unsent | {"encoding": "none"}, run_id="run")
    do(world, "delete", glob="*.txt")
    assert {it.partition("/")[0] for it in holders(world, SECRET, NEWER)} >= {"vault", "archive"}

    world.admin.forget_item("files", "files", "patient.txt")

    assert holders(world, SECRET, NEWER, unsent["content"]) == set()
    assert world.admin.verify().findings == []
    report = world.roll_back(on_conflict="skip_items")
    assert (report.status, texts(root)) == ("partial", {"bob.txt": "Bob is well"})
    assert (world.reviewer.redo("run").status, texts(root)) == ("redone", {})


@pytest.mark.parametrize("is_linked", [False, True])
def test_another_file_with_the_same_contents_keeps_them_and_is_listed(world, root, is_linked):
    twin = root / "copy.txt"
    twin.hardlink_to(root / "ann-lee.txt") if is_linked else twin.write_text(SECRET)
    do(world, "delete", glob="*.txt")
    answer = world.admin.forget_item("files", "files", "ann-lee.txt")
    assert [it.text for it in answer.mentions if it.kind == "item"] == ["files copy.txt"]
    assert holders(world, "ann-lee") == set()
    world.roll_back(on_conflict="skip_items")
    assert texts(root) == {"bob.txt": "Bob is well", "copy.txt": SECRET}
    world.admin.forget_item("files", "files", "copy.txt")
    assert holders(world, SECRET) == set()


def test_the_rest_of_a_deleted_folder_comes_back(world, root):
    (root / "ward").mkdir()
    for name in ("ann-lee.txt", "bob.txt"):
        (root / name).rename(root / "ward" / name)
    do(world, "delete", paths=["ward"])
    world.admin.forget_item("files", "files", "ward/ann-lee.txt")
    assert holders(world, SECRET, "ann-lee") == set()
    assert world.roll_back(on_conflict="skip_items").left_count == 1
    assert texts(root) == {"ward/bob.txt": "Bob is well"}


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_file_that_is_gone_leaves_the_snapshot_too(world, root, monkeypatch, by_hand):
    monkeypatch.setenv("SAFETY_LEDGER_HOME", str(world.home))
    session = Session(Folder(root))
    session.run("cat bob.txt >> ann-lee.txt")
    session.run("mv ann-lee.txt patient.txt")
    (root / "patient.txt").unlink() if by_hand else session.run("rm patient.txt")
    assert any(it.startswith("snapshots") for it in holders(world, SECRET)) == by_hand
    world.admin.forget_item("files", "files", "ann-lee.txt")
    assert holders(world, SECRET) == set()
    assert world.admin.verify().findings == []


def test_a_message_is_followed_through_its_moves_and_their_undos(world, dovecot):
    account = dovecot.new_account()
    account.create("Later")
    account.add(SECRET, "Lunch on Friday")
    world.admin.add_resource("mail", account.url)
    moved = do(world, "move", "mail", "undone", query="from:shop", destination="Later")
    [key] = (it.key for it in world.admin.changes(moved.id) if it.before["subject"] == SECRET)
    world.roll_back("undone")
    do(world, "move", "mail", query="from:shop", destination="Later")
    assert holders(world, SECRET)
    world.admin.forget_item("mail", "messages", key)
    assert holders(world, SECRET) == set()
    assert world.roll_back(on_conflict="skip_items").status == "partial"
    assert (account.subjects(), account.subjects("Later")) == (["Lunch on Friday"], [SECRET])


def test_a_held_commit_that_had_the_row_is_refused(gate):  # noqa: F811
    gate.db.write(f"UPDATE users SET name = '{SECRET}' WHERE id = 1")
    before = gate.db.dump()
    sent = gate.meanwhile(gate.connect("agent").execute, "UPDATE users SET name = 'x' || id")
    held = gate.held()
    assert holders(gate.world, SECRET)
    assert gate.world.admin.forget_item("shop", "users", "1").cancelled == [held.id]
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        sent.result(30)
    assert (holders(gate.world, SECRET), gate.db.dump()) == (set(), before)


def test_a_tool_call_is_no_item(world):
    world.admin.add_resource("own", "caller://")
    with pytest.raises(errors.InvalidRequest, match="Purge its run"):
        world.admin.forget_item("own", "send", "1")


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda it: it.name)
def test_it_goes_from_what_a_release_stored(archive, tmp_path, monkeypatch):
    with closing(StoredLedger(archive, tmp_path / "stored", monkeypatch)) as stored:
        name = "Zo\\u00eb", "Zoë"
        assert holders(stored, *name)
        stored.admin.forget_item("crm", "contacts", "1")
        assert holders(stored, *name) == set()
        assert_verifies(stored)
        report = stored.roll_back("recent", on_conflict="skip_items")
        assert report.status == "partial"
        assert report.restored_count
        assert any("cannot come back" in it.reason for it in report.conflicts)
