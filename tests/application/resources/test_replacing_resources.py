import shutil

import pytest

from safety_ledger.domain import errors
from support.sqlite_oracle import SqliteFile

BUMP = "UPDATE customers SET n = n + 1 WHERE id = 1"
N = "SELECT n FROM customers WHERE id = 1"


@pytest.fixture
def copy(shop, tmp_path):
    return lambda name: SqliteFile(shutil.copy(shop.path, tmp_path / name))


def assert_refused(world, file, words):
    before = file.path.read_bytes()
    with pytest.raises(errors.InvalidRequest, match=words) as refusal:
        world.admin.add_resource("db", file.url, replace=True)
    assert "remove" not in refusal.value.detail
    assert file.path.read_bytes() == before


def test_the_latest_commit_counts_and_not_the_latest_proposal(world, shop, copy):
    slow = world.propose("DELETE FROM orders WHERE id = 12")
    world.do(BUMP)
    older = copy("older.db")
    world.approve(slow)
    assert_refused(world, older, f"no trace of action {slow.id}")


def test_an_action_that_was_rolled_back_counts_and_so_does_its_undo(world, shop, copy):
    before = copy("before.db")
    action = world.do(BUMP)
    between = copy("between.db")
    world.roll_back()
    for older in (before, between):
        assert_refused(world, older, f"no trace of the undo of action {action.id}")
    world.admin.add_resource("db", copy("current.db").url, replace=True)


def test_a_commit_that_is_recorded_late_does_not_hide_a_later_one(world, shop, copy, monkeypatch):
    claims = type(world.ledger.decisions.claims)
    record, made = claims.record_executed, []

    def overtaken(*arguments):
        monkeypatch.setattr(claims, "record_executed", record)
        made.extend([copy("older.db"), world.do("DELETE FROM orders WHERE id = 12", run="b")])
        return record(*arguments)

    monkeypatch.setattr(claims, "record_executed", overtaken)
    world.do(BUMP)
    assert_refused(world, made[0], f"no trace of action {made[1].id}")


@pytest.mark.parametrize("then", ["replace", "work", "nothing"])
def test_a_file_restored_in_place_can_move_later(world, shop, copy, tmp_path, then):
    oldest = copy("oldest.db")
    world.do(BUMP)
    backup = copy("backup.db")
    for _ in range(2):
        world.do(BUMP, run="lost")
    shutil.copy(backup.path, shop.path)
    if then == "replace":
        world.admin.add_resource("db", shop.url, replace=True)
    elif then == "work":
        world.do(BUMP)
    moved = copy("moved.db")
    if then != "nothing":
        shop.path.unlink()
    assert_refused(world, oldest, "no trace")
    world.admin.add_resource("db", moved.url, replace=True)
    assert (world.roll_back().status, moved.one(N)) == ("rolled_back", 0)


def test_what_was_done_before_the_name_was_used_again_does_not_count(world, shop, copy):
    world.do(BUMP)
    world.admin.remove_resource("db")
    world.admin.add_resource("db", shop.url)
    moved = copy("moved.db")
    world.admin.add_resource("db", moved.url, replace=True)
    world.do(BUMP)
    assert (shop.one(N), moved.one(N)) == (1, 2)
