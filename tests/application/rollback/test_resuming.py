"""A rollback with choices, of many runs, and a redo, each taken up after a kill."""

import pytest

from support.folder_oracle import Folder
from support.processes import killed
from support.sqlite_oracle import SqliteFile

SQLITE = "infrastructure.resources.sqlite.undo.writer.SqliteWriter.commit"
FILES = "infrastructure.resources.folder.resource.FolderResource.undo"
CHOOSE = "client.rollback_runs(['one', 'two'], on_conflict='skip_items', resolve_all='difference')"


@pytest.fixture
def store_url():
    """These do not depend on the store's engine."""


@pytest.fixture
def db(world, tmp_path):
    db = SqliteFile(
        tmp_path / "n.db",
        "CREATE TABLE t (id INTEGER PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 10), (2, 10)",
    )
    world.admin.add_resource("db", db.url)
    world.do("UPDATE t SET n = n - 3", run="one")
    db.write("UPDATE t SET n = n - 1 WHERE id = 1")
    return db


@pytest.fixture
def folder(world, db, tmp_path):
    folder = Folder(tmp_path / "files", {"a": "first", "b": "second"})
    world.admin.add_resource("files", folder.url)
    world.approve(world.agent.propose("files", "delete", {"paths": ["a", "b"]}, run_id="two"))
    folder.write("a", "theirs")
    world.reviewer.rollback_runs(["one", "two"], dry_run=True)
    return folder


def statuses(world):
    return [it.status for it in world.admin.runs()]


@pytest.mark.parametrize(
    ("target", "after"),
    [(FILES, True), (SQLITE, False), (SQLITE, True)],
    ids=["files", "claimed", "committed"],
)
def test_each_choice_is_carried_out_once(world, db, folder, target, after):
    killed(world.environment("reviewer"), CHOOSE, target, after=after)
    world.ledger.recovery.catch_up()
    assert (db.rows("SELECT n FROM t"), folder.texts()) == (
        [(9,), (10,)],
        {"a": "theirs", "b": "second"},
    )
    assert statuses(world) == ["rolled_back", "partial"]

    killed(
        world.environment("reviewer"), "client.redo('one', with_runs=['two'])", target, after=after
    )
    world.ledger.recovery.catch_up()
    assert (db.rows("SELECT n FROM t"), folder.texts()) == ([(6,), (7,)], {"a": "theirs"})
    assert (statuses(world), world.admin.verify().ok) == (["open", "open"], True)


def test_a_choice_is_not_carried_out_on_a_value_that_changed_while_it_was_down(world, db, folder):
    killed(world.environment("reviewer"), CHOOSE, SQLITE)
    db.write("UPDATE t SET n = 100 WHERE id = 1")
    world.ledger.recovery.catch_up()
    assert (db.rows("SELECT n FROM t"), statuses(world)) == (
        [(100,), (10,)],
        ["partial", "partial"],
    )


def test_a_confirmed_rollback_that_had_not_begun_is_checked_again(world, db):
    digest = world.roll_back("one", dry_run=True).digest
    call = f"client.rollback('one', on_conflict='skip_items', digest={digest!r})"
    killed(world.environment("reviewer"), call, "application.rollback.plan.Planner.plan")
    db.write("UPDATE t SET n = 100 WHERE id = 1")
    world.ledger.recovery.catch_up()
    assert (db.rows("SELECT n FROM t"), statuses(world)) == ([(100,), (7,)], ["open"])
