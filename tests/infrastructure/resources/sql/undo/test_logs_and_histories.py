"""Tables to which triggers add a row for each change, through undo, redo and undo again."""

import pytest

from support.live_database import Trigger

ITEMS = "CREATE TABLE items (id int PRIMARY KEY, n int);"
ENTRY = "INSERT INTO log (item, n) VALUES (NEW.id, NEW.n)"
CAP = "DELETE FROM log WHERE id NOT IN (SELECT id FROM log ORDER BY id DESC LIMIT 3)"
CLOSE = "UPDATE log SET ended = {} WHERE item = NEW.id AND ended IS NULL"


@pytest.fixture
def logged(db, live):
    """Three items, and a log that `body` keeps. Returns a function that reads the log."""

    def logged(body, columns="id {serial}"):
        triggers = (Trigger(f"AFTER {it}", "items", body) for it in ("INSERT", "UPDATE"))
        log = f"CREATE TABLE log ({columns.format(serial=db.serial)}, item int, n int)"
        live(ITEMS + log, *triggers)
        db.write("INSERT INTO items VALUES (1, 5), (2, 7), (3, 4)")
        return lambda more="": sorted(db.rows(f"SELECT item, n {more} FROM log"))

    return logged


def test_a_capped_log_gets_back_what_was_pushed_out(world, logged, undone):
    entries = logged(f"{ENTRY}; {CAP}")
    first = entries()
    world.do("UPDATE items SET n = n + 1 WHERE id < 3")
    world.do("INSERT INTO items VALUES (4, 9)")
    done = entries()
    for _ in range(2):
        undone()
        assert entries() == first
        world.reviewer.redo("run")
        assert entries() == done


def test_a_redo_logs_each_row_once_though_later_entries_took_some_keys(world, db, logged, undone):
    entries = logged(ENTRY)
    world.do("UPDATE items SET n = n + 1")
    done = entries()
    undone()
    db.write("INSERT INTO items VALUES (4, 9)")
    assert world.reviewer.redo("run").status == "redone"
    assert entries() == [*done, (4, 9)]


@pytest.mark.parametrize("key", ["id {serial}, ", ""], ids=["made-up key", "no key"])
def test_a_history_is_restored_though_it_has_a_new_column(world, db, logged, undone, key):
    entries = logged(f"{CLOSE.format(db.now() if key else 1)}; {ENTRY}", f"{key}ended text")
    first = entries(", ended IS NULL")
    world.do("UPDATE items SET n = 6 WHERE id = 1")
    db.write("ALTER TABLE log ADD note text")
    undone()
    world.reviewer.redo("run")
    undone()
    assert entries(", ended IS NULL") == first


def test_a_history_that_has_lost_a_column_is_not_verified(world, db, logged):
    logged(f"{CLOSE.format(1)}; {ENTRY}", "spare int, ended text")
    world.do("UPDATE items SET n = 6 WHERE id = 1")
    db.write("ALTER TABLE log DROP COLUMN spare")
    [action] = world.roll_back().actions
    assert (action.verified, "lost or renamed a column" in action.verification) == (False, True)


def test_two_dry_runs_agree_though_their_triggers_draw_other_keys(world, db, logged):
    logged(f"DELETE FROM log WHERE item = NEW.id; {ENTRY}")
    world.do("UPDATE items SET n = n + 1")
    db.write("UPDATE items SET n = 50 WHERE id = 3")
    one, other = (world.roll_back(dry_run=True) for _ in range(2))
    assert (one.status, one.digest) == ("conflict", other.digest)
