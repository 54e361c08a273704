"""Rows that triggers make and remove, when later work has a part in them."""

import time

import pytest

from support.live_database import Trigger, kept_by

TABLES = """
CREATE TABLE items (id int PRIMARY KEY, kind int, n int);
CREATE TABLE summary (kind int PRIMARY KEY, value int);
"""
UPSERT = (
    "INSERT INTO summary (kind, value) VALUES ({{row}}.kind, {}) "
    "ON CONFLICT (kind) DO UPDATE SET value = {}"
)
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


@pytest.mark.parametrize(
    ("kind", "first", "later"),
    [
        ("text", "NULL", "'2024-06-01 10:00:00'"),
        ("text", "'2024-03-01'", "'2024-06-01'"),
        ("text", "NULL", "'4155550123'"),
        ("int", "0", "2500000"),
    ],
)
@pytest.mark.parametrize("is_redo", [False, True], ids=["undo", "redo"])
def test_an_edit_that_reads_as_a_time_is_later_work(world, db, live, kind, first, later, is_redo):
    live(
        f"{TABLES} CREATE TABLE details (id {db.serial}, item int, detail {kind})",
        Trigger(
            "AFTER INSERT", "items", f"INSERT INTO details (item, detail) VALUES (NEW.id, {first})"
        ),
        Trigger("AFTER DELETE", "items", "DELETE FROM details WHERE item = OLD.id"),
    )
    if is_redo:
        db.write(OURS)
        world.do("DELETE FROM items")
        world.roll_back()
    else:
        world.do(OURS)
    db.write(f"UPDATE details SET detail = {later}")
    now, step = db.dump(), world.reviewer.redo if is_redo else world.reviewer.rollback
    assert (step("run").status, db.dump()) == ("conflict", now)


def test_a_total_that_reads_as_a_time_is_still_a_total(world, db, live, undone):
    body = (
        "DELETE FROM summary WHERE kind = {row}.kind; INSERT INTO summary "
        "SELECT kind, sum(n) FROM items WHERE kind = {row}.kind GROUP BY kind HAVING sum(n) > 0"
    )
    live(TABLES, *kept_by("items", body))
    db.write("INSERT INTO items VALUES (1, 1, 400000000)")
    world.do("DELETE FROM items")
    db.write("INSERT INTO items VALUES (2, 1, -5)")
    undone()
    assert db.rows("SELECT * FROM summary") == [(1, 399_999_995)]


def test_a_note_on_a_summary_row_is_later_work(world, db, live, refused):
    count = (
        "INSERT INTO summary (kind, value) VALUES ({row}.kind, {sign}1) ON CONFLICT (kind) "
        "DO UPDATE SET value = summary.value + excluded.value; DELETE FROM summary WHERE value = 0"
    )
    live(f"{TABLES} ALTER TABLE summary ADD note text", *kept_by("items", count))
    db.write(f"{OURS}; UPDATE summary SET note = 'earlier'")
    world.do("UPDATE items SET kind = 2")
    db.write("UPDATE summary SET note = 'later'")
    assert "'note'" in refused().reason


def test_an_entry_that_was_consumed_is_not_queued_again(world, live, undone):
    queue = UPSERT.format("NEW.n", "excluded.value").format(row="NEW")
    db = live(f"{TABLES} {OURS}", Trigger("AFTER UPDATE", "items", queue))
    world.do("UPDATE items SET n = 0")
    db.write("DELETE FROM summary")
    undone()
    assert db.rows("SELECT * FROM summary") == []


@pytest.mark.parametrize("key", ["id {serial},", ""], ids=["made-up key", "no key"])
@pytest.mark.parametrize("default", ["{now}", "random()"], ids=["a time", "a token"])
def test_a_rebuilt_summary_never_gets_two_rows_for_a_group(world, db, live, undone, key, default):
    body = (
        "DELETE FROM totals WHERE kind = {row}.kind; INSERT INTO totals (kind, total) "
        "SELECT kind, sum(n) FROM items WHERE kind = {row}.kind GROUP BY kind"
    )
    serial = db.serial + (" AUTOINCREMENT" if db.engine == "sqlite" else "")
    columns = f"{key} kind int, total int, made text DEFAULT ({default})"
    table = f"CREATE TABLE totals ({columns.format(serial=serial, now=db.now())})"
    live(f"{TABLES} {table}", *kept_by("items", body))
    db.write(OURS)
    first = db.dump()
    world.do("DELETE FROM items", run="alone")
    undone("alone")
    assert db.dump() == first

    world.do("DELETE FROM items")
    db.write("INSERT INTO items VALUES (2, 1, 7)")
    result = world.roll_back().status, db.rows("SELECT kind, total FROM totals")
    assert result in (("rolled_back", [(1, 16)]), ("conflict", [(1, 7)]))


def test_an_expiry_in_unix_time_is_restored_and_not_worked_out_again(world, db, live, undone):
    now = "unixepoch()" if db.engine == "sqlite" else "floor(extract(epoch FROM now()))"
    expire = f"INSERT INTO summary VALUES (NEW.kind, {now} + 30 * 86400)"
    live(TABLES, Trigger("AFTER INSERT", "items", expire), FORGET)
    db.write(OURS)
    first = db.dump()
    world.do("DELETE FROM items")
    time.sleep(1)
    undone()
    assert db.dump() == first


def test_a_row_that_should_go_and_cannot_be_made_again_is_a_conflict(world, live, refused):
    db = live(f"{TABLES} ALTER TABLE summary ADD note text", *MAXIMUM)
    db.write("INSERT INTO items VALUES (2, 1, 5); UPDATE summary SET note = 'earlier'")
    world.do(OURS)
    db.write("DELETE FROM items WHERE id = 2")
    assert "a trigger would delete it" in refused().reason
