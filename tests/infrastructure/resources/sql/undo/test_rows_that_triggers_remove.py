"""Rows that triggers make and remove, when later work has a part in them."""

import pytest

from support.live_database import Trigger, kept_by

TABLES = """
CREATE TABLE items (id int PRIMARY KEY, kind int, n int);
CREATE TABLE summary (kind int PRIMARY KEY, value int);
"""
UPSERT = "INSERT INTO summary VALUES ({{row}}.kind, {}) ON CONFLICT (kind) DO UPDATE SET value = {}"
MAXIMUM = kept_by(
    "items",
    UPSERT.format("(SELECT max(n) FROM items WHERE kind = {row}.kind)", "excluded.value")
    + "; DELETE FROM summary WHERE value IS NULL",
)
BALANCE = kept_by(
    "items",
    UPSERT.format("{sign} {row}.n", "summary.value + excluded.value")
    + "; DELETE FROM summary WHERE value = 0",
)
FORGET = Trigger("AFTER DELETE", "items", "DELETE FROM summary WHERE kind = OLD.kind")
OURS = "INSERT INTO items VALUES (1, 1, 9)"


def on_insert(value):
    return Trigger("AFTER INSERT", "items", UPSERT.format("NEW.n", value).format(row="NEW"))


@pytest.mark.parametrize(
    ("triggers", "earlier", "theirs", "summary"),
    [
        (MAXIMUM, "INSERT INTO items VALUES (2, 1, 5)", "DELETE FROM items WHERE id = 2", []),
        (MAXIMUM, "SELECT 1", "INSERT INTO items VALUES (2, 1, 9)", [(1, 9)]),
        (BALANCE, "SELECT 1", "INSERT INTO items VALUES (2, 1, -9)", [(1, -9)]),
    ],
    ids=["the runner-up has gone", "another has the same maximum", "the balance was settled"],
)
def test_a_summary_follows_later_work(world, live, undone, triggers, earlier, theirs, summary):
    db = live(TABLES, *triggers)
    db.write(earlier)
    world.do(OURS)
    db.write(theirs)
    undone()
    assert db.rows("SELECT * FROM summary") == summary


@pytest.mark.parametrize("earlier", ["SELECT 1", "INSERT INTO items VALUES (2, 1, 5)"])
def test_a_row_that_holds_a_later_value_is_not_removed(world, live, refused, earlier):
    db = live(TABLES, on_insert("excluded.value"), FORGET)
    db.write(earlier)
    world.do(OURS)
    db.write("INSERT INTO items VALUES (3, 1, 7)")
    assert refused().collection == "summary"


def test_a_row_that_a_reversal_always_removes_gets_its_earlier_value(world, live):
    db = live(TABLES, on_insert("excluded.value"), FORGET)
    db.write("INSERT INTO items VALUES (2, 1, 5)")
    world.do(OURS)
    assert world.roll_back().status == "rolled_back"
    assert db.rows("SELECT * FROM summary") == [(1, 5)]


def test_a_maximum_that_a_reversal_always_removes_is_not_verified(world, live):
    higher = "CASE WHEN NEW.n > summary.value THEN NEW.n ELSE summary.value END"
    db = live(TABLES, on_insert(higher), FORGET)
    db.write("INSERT INTO items VALUES (2, 1, 5)")
    world.do(OURS)
    db.write("INSERT INTO items VALUES (3, 1, 7)")
    [action] = world.roll_back().actions
    assert (action.verified, "later work" in action.verification) == (False, True)


@pytest.mark.parametrize("tag", ["urgent", "new"])
@pytest.mark.parametrize("key", ["id {serial},", "id int,"], ids=["made-up key", "no key"])
def test_a_row_that_someone_added_beside_the_triggers_own_stays(
    world, db, live, refused, undone, key, tag
):
    live(
        f"{TABLES} CREATE TABLE tags ({key.format(serial=db.serial)} item int, tag text)",
        Trigger("AFTER INSERT", "items", "INSERT INTO tags (item, tag) VALUES (NEW.id, 'new')"),
        Trigger("AFTER DELETE", "items", "DELETE FROM tags WHERE item = OLD.id"),
    )
    world.do(OURS)
    db.write(f"INSERT INTO tags (item, tag) VALUES (1, '{tag}')")
    assert "a trigger would delete it" in refused().reason
    last = "rowid" if db.engine == "sqlite" else "ctid"
    db.write(f"DELETE FROM tags WHERE {last} = (SELECT {last} FROM tags ORDER BY 1 DESC LIMIT 1)")
    undone()
    assert db.rows("SELECT * FROM tags") == []


def test_a_copy_that_was_made_again_under_another_key_is_not_left_behind(world, db, live, refused):
    copy = "INSERT INTO copies (item) VALUES (NEW.id)"
    drop = "DELETE FROM copies WHERE item = OLD.id"
    live(
        f"{TABLES} CREATE TABLE copies (id {db.serial}, item int)",
        Trigger("AFTER INSERT", "items", copy),
        Trigger("AFTER DELETE", "items", drop),
        Trigger("AFTER UPDATE", "items", f"{drop}; {copy}"),
    )
    world.do(OURS)
    db.write("INSERT INTO items VALUES (2, 1, 1); UPDATE items SET n = n WHERE id = 1")
    assert "copies" in refused().reason
