"""Undo and execution find their place, whichever of the database and the ledger was restored."""

import shutil

import pytest

STOCK = """
CREATE TABLE stock (id int PRIMARY KEY, qty int); INSERT INTO stock VALUES (1, 10);
CREATE TABLE notes (body text); INSERT INTO notes VALUES ('kept');
"""
SELL = "UPDATE stock SET qty = qty - 1"


@pytest.fixture
def ledger_backup(world, tmp_path):
    """Backs the ledger up, and returns the function that restores it."""

    def swap(source, target):
        world.close()
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(source, target)
        world.ledger = None
        world.restart()

    def back_up():
        swap(world.home, tmp_path / "backup")
        return lambda: swap(tmp_path / "backup", world.home)

    return back_up


def test_a_row_that_a_restore_brought_back_is_not_put_back_twice(world, live, refused):
    db = live(STOCK)
    backup = db.backup()
    world.do("DELETE FROM notes")
    db.restore(backup)
    assert "does not hold this action" in refused().reason


def test_a_later_sale_is_not_taken_for_an_action_that_a_restore_lost(world, live, refused):
    db = live(STOCK)
    backup = db.backup()
    world.do(SELL)
    db.restore(backup)
    db.write(SELL)
    assert "does not hold this action" in refused().reason


def test_an_undo_that_a_restore_lost_is_done_again(world, live, undone):
    db = live(STOCK)
    world.do(SELL)
    backup = db.backup()
    undone()
    db.restore(backup)
    assert world.roll_back(dry_run=True).restored_count == 1
    assert (undone().restored_count, db.one("SELECT qty FROM stock")) == (1, 10)
    assert undone().actions[0].outcome == "already_compensated"
    assert world.admin.verify().ok


def test_a_lost_undo_that_cannot_be_done_again_is_a_conflict(world, live, undone, refused):
    db = live(STOCK)
    world.do(SELL)
    backup = db.backup()
    undone()
    db.restore(backup)
    db.write(SELL)
    assert refused().column == "qty"
    assert world.agent.get_run("run").status == "partial"


@pytest.mark.parametrize(
    ("backed_up", "status", "qty"),
    [(0, "conflict", 10), (1, "redone", 9), (2, "conflict", 10), (3, "redone", 9)],
)
def test_a_repeated_redo_says_whether_a_restore_has_lost_it(world, live, backed_up, status, qty):
    db = live(STOCK)
    steps = [lambda: world.do(SELL), world.roll_back, lambda: world.reviewer.redo("run")]
    backups = [db.backup()]
    for step in steps:
        step()
        backups.append(db.backup())
    db.restore(backups[backed_up])
    assert (world.reviewer.redo("run").status, db.one("SELECT qty FROM stock")) == (status, qty)


def test_a_restored_ledger_does_not_undo_twice(world, live, undone, ledger_backup):
    db = live(STOCK)
    action = world.do("DELETE FROM notes")
    restore = ledger_backup()
    undone()
    restore()
    report = world.roll_back()
    [undo] = report.actions
    assert (report.status, undo.outcome) == ("rolled_back", "already_compensated")
    assert (undo.verified, "earlier rollback" in undo.verification) == (False, True)
    assert db.rows("SELECT * FROM notes") == [("kept",)]
    assert world.agent.action(action.id).status == "compensated"


@pytest.mark.parametrize("value", ["'new'", "CAST({now} AS text)"])
def test_a_restored_ledger_does_not_execute_twice(world, live, ledger_backup, value):
    db = live(STOCK)
    action = world.propose(f"INSERT INTO notes VALUES ({value.format(now=db.now())})")
    restore = ledger_backup()
    world.approve(action)
    restore()
    assert world.approve(action).status == "executed"
    assert db.one("SELECT count(*) FROM notes") == 2
    # The ledger lost the time that was really written, so it cannot find that row again.
    expected = ("rolled_back", 1) if value == "'new'" else ("conflict", 2)
    assert (world.roll_back().status, db.one("SELECT count(*) FROM notes")) == expected


def test_a_restored_ledger_says_that_it_has_lost_a_part_of_the_run(world, live, ledger_backup):
    db = live(STOCK)
    world.do(SELL)
    waiting = world.propose("DELETE FROM notes")
    restore = ledger_backup()
    world.approve(waiting)
    world.do("INSERT INTO stock VALUES (2, 5)")
    restore()
    assert "2 later actions whose execution" in world.roll_back(dry_run=True).notes[0]
    [undo] = world.roll_back().actions
    assert (undo.verified, "no record of" in undo.verification) == (False, True)
    assert db.rows("SELECT qty FROM stock ORDER BY id") == [(10,), (5,)]
    assert db.rows("SELECT * FROM notes") == []


def test_a_purged_later_run_on_the_same_table_leaves_an_undo_unverified(world, live):
    live(STOCK)
    world.do(SELL)
    world.do("DELETE FROM notes")
    world.do("UPDATE stock SET qty = 20", run="later")
    world.do("UPDATE stock SET qty = 9", run="later")
    world.admin.purge("later")
    notes, stock = world.roll_back().actions
    assert (notes.verified, stock.verified) == (True, False)
    assert "'later' wrote here too" in stock.verification


def test_an_undone_run_whose_database_cannot_be_asked_is_not_called_verified(world, live, undone):
    live(STOCK)
    world.do(SELL)
    undone()
    world.admin.remove_resource("db")
    [undo] = world.roll_back().actions
    assert (undo.verified, "could not be checked" in undo.verification) == (False, True)
