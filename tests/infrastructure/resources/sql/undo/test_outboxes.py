"""Entries that triggers add to a table with no lasting key, where a later one can look the same."""

import time

import pytest

from support.live_database import Trigger, doubt_of

SHOP = """
    CREATE TABLE orders (id int PRIMARY KEY, customer int, amount int, status text);
    CREATE TABLE lines (item int, line int, amount int, PRIMARY KEY (item, line));
    INSERT INTO orders VALUES (1, 1, 10, 'open'), (2, 1, 20, 'open');
    INSERT INTO lines VALUES (7, 1, 10), (7, 2, 20);
"""
VOID = "UPDATE orders SET status = 'void' WHERE id = 2"
CORRECTION = "UPDATE orders SET amount = 25 WHERE id = 2"
DAILY = "CREATE TABLE outbox (n int, day date DEFAULT CURRENT_DATE)"


def queue(value, table="orders"):
    return Trigger("AFTER UPDATE", table, f"INSERT INTO outbox (n) VALUES ({value})")


@pytest.mark.parametrize("key", ["id {serial},", ""], ids=["a key", "no key"])
@pytest.mark.parametrize("is_consumed", [False, True])
def test_an_outbox_entry_that_may_be_a_later_edits_is_not_removed_in_silence(
    world, db, live, key, is_consumed
):
    live(
        SHOP + f"CREATE TABLE outbox ({key.format(serial=db.serial)} item int)",
        Trigger("AFTER UPDATE", "orders", "INSERT INTO outbox (item) VALUES (NEW.id)"),
    )
    world.do(VOID)
    db.write("DELETE FROM outbox;" * is_consumed + CORRECTION)
    why = doubt_of(world.roll_back())
    is_told_apart = key and (db.engine == "postgresql" or not is_consumed)
    if is_told_apart:
        assert (why, db.rows("SELECT item FROM outbox")) == (None, [(2,)])
    else:
        assert "removed from outbox" in why


@pytest.mark.parametrize("outbox", ["CREATE TABLE outbox (n int)", DAILY], ids=["no time", "a day"])
@pytest.mark.parametrize("id", [1, 2], ids=["the customer has the order's number", "it has not"])
def test_nor_is_one_that_an_edit_of_any_other_row_would_have_written(world, db, live, outbox, id):
    live(SHOP + outbox, queue("NEW.customer"))
    world.do(f"UPDATE orders SET status = 'void' WHERE id = {id}")
    db.write(f"DELETE FROM outbox; UPDATE orders SET amount = 11 WHERE id <> {id}")
    assert "removed from outbox" in doubt_of(world.roll_back())


@pytest.mark.parametrize("value", ["NEW.item", "NEW.item + 0 * NEW.line"])
def test_nor_is_one_that_has_only_a_part_of_the_key(world, db, live, value):
    live(SHOP + "CREATE TABLE outbox (n int)", queue(value, "lines"))
    world.do("UPDATE lines SET amount = 0 WHERE line = 1")
    db.write("DELETE FROM outbox; UPDATE lines SET amount = 21 WHERE line = 2")
    assert "removed from outbox" in doubt_of(world.roll_back())


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
def test_nor_is_one_that_holds_nothing_but_its_rowid(world, db, live):
    live(SHOP + "CREATE TABLE outbox (n INTEGER PRIMARY KEY)", queue("NULL"))
    world.do(VOID)
    db.write("DELETE FROM outbox; UPDATE orders SET amount = 11 WHERE id = 1")
    assert "removed from outbox" in doubt_of(world.roll_back())


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
def test_nor_is_a_later_edits_entry_once_the_day_is_over(world, db, live):
    live(SHOP + DAILY, queue("NEW.id"))
    world.do(VOID)
    db.write(f"DELETE FROM outbox; {CORRECTION}")
    db.write("ALTER TABLE outbox ALTER day SET DEFAULT CURRENT_DATE + 1")
    assert "removed from outbox" in doubt_of(world.roll_back())


@pytest.mark.parametrize(
    "value",
    [
        "NEW.item || ';' || NEW.line",
        "NEW.item -- and;\n || '/' || NEW.line",
        """NEW."line" || ' of ' || new.ITEM""",
    ],
)
def test_an_entry_with_the_whole_key_is_told_apart(world, db, live, undone, value):
    live(SHOP + DAILY.replace("n int", "n text"), queue(value, "lines"))
    world.do("UPDATE lines SET amount = 0 WHERE line = 1")
    db.write("UPDATE lines SET amount = 21 WHERE line = 2")
    later = db.rows("SELECT * FROM outbox WHERE n LIKE '%2%'")
    undone()
    assert db.rows("SELECT * FROM outbox") == later


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
def test_so_is_one_with_the_whole_row(world, db, live, undone):
    live(SHOP + "CREATE TABLE outbox (n jsonb)", queue("to_jsonb(NEW) || to_jsonb(NEW.amount)"))
    world.do(VOID)
    undone()
    assert db.rows("SELECT * FROM outbox") == []


def test_a_log_with_no_key_gains_no_entry(world, db, live, undone):
    live(
        SHOP + "CREATE TABLE log (item int, at timestamp DEFAULT CURRENT_TIMESTAMP)",
        Trigger("AFTER UPDATE", "orders", "INSERT INTO log (item) VALUES (NEW.id)"),
    )
    world.do(VOID)
    time.sleep(1.05)  # SQLite's clock counts seconds.
    db.write(CORRECTION)
    later = db.rows("SELECT item, max(at) FROM log GROUP BY item")
    undone()
    assert db.rows("SELECT * FROM log") == later
