"""Undo respects the rules and the derived values that triggers keep."""

import itertools

import pytest

from support.busy_writer import writing
from support.live_database import Trigger, kept_by

BLOG = """
CREATE TABLE posts (id int PRIMARY KEY, title text, n int NOT NULL DEFAULT 0, top int);
CREATE TABLE comments (id int PRIMARY KEY, post int REFERENCES posts ON DELETE CASCADE, score int);
INSERT INTO posts VALUES (1, 'first', 3, 100), (2, 'second', 0, NULL);
INSERT INTO comments VALUES (1, 1, 100), (2, 1, 90), (3, 1, 10);
"""
COUNT = kept_by("comments", "UPDATE posts SET n = n {sign} 1 WHERE id = {row}.post")
TOP = kept_by(
    "comments",
    "UPDATE posts SET top = (SELECT max(score) FROM comments WHERE post = posts.id) "
    "WHERE id = {row}.post",
)
INDEX = (
    Trigger(
        "AFTER INSERT", "comments", "INSERT INTO words (comment, word) VALUES (NEW.id, NEW.score)"
    ),
    Trigger("AFTER DELETE", "comments", "DELETE FROM words WHERE comment = OLD.id"),
)
AUDIT = kept_by("comments", "INSERT INTO log (what) VALUES ('{sign}' || {row}.id)")
DELETE = "DELETE FROM comments WHERE id = 2"
BOOKINGS = """
CREATE TABLE bookings (id int PRIMARY KEY, starts int, ends int);
INSERT INTO bookings VALUES (1, 10, 12), (2, 14, 16);
"""
OVERLAPS = (
    "EXISTS (SELECT 1 FROM bookings WHERE id <> NEW.id AND starts < NEW.ends AND ends > NEW.starts)"
)
NO_OVERLAP = [
    Trigger(f"BEFORE {verb}", "bookings", refuses_if=OVERLAPS, words="that slot is taken")
    for verb in ("INSERT", "UPDATE")
]


def with_logs(db):
    return (
        f"{BLOG} CREATE TABLE log (id {db.serial}, what text); "
        f"CREATE TABLE words (id {db.serial}, comment int, word int); "
        "INSERT INTO words (comment, word) SELECT id, score FROM comments;"
    )


@pytest.mark.parametrize(
    "ours",
    ["DELETE FROM bookings WHERE id = 1", "UPDATE bookings SET starts = 1, ends = 2 WHERE id = 1"],
)
def test_a_rule_that_later_work_would_break_is_a_conflict(world, live, refused, undone, ours):
    db = live(BOOKINGS, *NO_OVERLAP)
    before = db.dump()
    world.do(ours)
    db.write("INSERT INTO bookings VALUES (3, 11, 13)")
    conflict = refused()
    assert (conflict.key, "that slot is taken" in conflict.reason) == ("1", True)
    db.write("DELETE FROM bookings WHERE id = 3")
    assert "triggers were asked" in undone().actions[0].verification
    assert db.dump() == before


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
@pytest.mark.parametrize("how", ["ROLLBACK, 'taken'", "FAIL, 'taken'", "IGNORE"])
def test_each_way_in_which_a_sqlite_trigger_refuses(world, live, how):
    rule = f"SELECT RAISE({how}) WHERE {OVERLAPS}"
    db = live(BOOKINGS, Trigger("BEFORE INSERT", "bookings", rule))
    for id in (1, 2):
        world.do(f"DELETE FROM bookings WHERE id = {id}")
    db.write("INSERT INTO bookings VALUES (3, 11, 13)")
    report = world.roll_back(on_conflict="skip")
    assert [it.outcome for it in report.actions] == ["compensated", "conflict"]
    assert db.rows("SELECT id FROM bookings ORDER BY 1") == [(2,), (3,)]


@pytest.mark.parametrize(
    ("ours", "theirs", "top"),
    [
        (DELETE, "DELETE FROM comments WHERE id = 1", 90),
        ("INSERT INTO comments VALUES (4, 1, 200)", "INSERT INTO comments VALUES (5, 1, 150)", 150),
        ("INSERT INTO comments VALUES (4, 1, 200)", "INSERT INTO comments VALUES (5, 1, 200)", 200),
        ("DELETE FROM comments WHERE id = 1", "INSERT INTO comments VALUES (5, 1, 300)", 300),
    ],
)
def test_a_maximum_is_right_afterwards(world, live, undone, ours, theirs, top):
    db = live(BLOG, *TOP)
    world.do(ours)
    db.write(theirs)
    undone()
    assert db.one("SELECT top FROM posts WHERE id = 1") == top


def test_a_count_is_right_while_comments_keep_arriving(world, live, undone):
    db, ids = live(BLOG, *COUNT), itertools.count(10)
    with writing(
        lambda: db.write_meanwhile(f"INSERT INTO comments VALUES ({next(ids)}, 1, 0)")
    ) as wait:
        action = world.propose(DELETE)
        wait()
        assert world.approve(action).status == "executed"
        wait()
        undone()
    assert db.one("SELECT n FROM posts WHERE id = 1") == db.one("SELECT count(*) FROM comments")
    assert db.one("SELECT score FROM comments WHERE id = 2") == 90


def test_a_total_in_a_table_with_no_key_is_right_afterwards(world, live, undone):
    total = kept_by("comments", "UPDATE totals SET score = score {sign} {row}.score")
    db = live(f"{BLOG} CREATE TABLE totals (score int); INSERT INTO totals VALUES (200)", *total)
    world.do(DELETE)
    db.write("INSERT INTO comments VALUES (4, 1, 7)")
    undone()
    assert db.rows("SELECT * FROM totals") == [(207,)]


@pytest.mark.parametrize(
    ("theirs", "rows"), [("SELECT 1", []), ("INSERT INTO comments VALUES (5, 2, 7)", [(2, 7)])]
)
def test_a_summary_row_goes_only_if_nobody_else_has_a_part_in_it(world, live, undone, theirs, rows):
    upsert = (
        "INSERT INTO sums VALUES ({row}.post, {sign} {row}.score) "
        "ON CONFLICT (post) DO UPDATE SET total = sums.total + excluded.total"
    )
    db = live(
        f"{BLOG} CREATE TABLE sums (post int PRIMARY KEY, total int)", *kept_by("comments", upsert)
    )
    world.do("INSERT INTO comments VALUES (4, 2, 5)")
    db.write(theirs)
    undone()
    assert db.rows("SELECT * FROM sums") == rows


def test_a_value_computed_within_the_row_follows_both_edits(world, db, live, undone):
    db.write("CREATE TABLE lines (id int PRIMARY KEY, qty int, price int, total int)")
    db.compute("lines", "total", "NEW.qty * NEW.price")
    live("INSERT INTO lines VALUES (1, 2, 10, 0), (2, 2, 0, 0), (3, 2, 10, 0)")
    world.do("UPDATE lines SET qty = 5")
    db.write("UPDATE lines SET price = 7 WHERE id < 3")
    undone()
    assert db.rows("SELECT qty, total FROM lines ORDER BY id") == [(2, 14), (2, 14), (2, 20)]


@pytest.mark.parametrize("ours", [DELETE, "DELETE FROM posts WHERE id = 1"])
def test_a_counter_that_a_migration_added_counts_the_restored_rows(world, live, undone, ours):
    db = live(BLOG)
    world.do(ours)
    db.write(
        "ALTER TABLE posts ADD replies int NOT NULL DEFAULT 0; "
        "UPDATE posts SET replies = (SELECT count(*) FROM comments WHERE post = posts.id)"
    )
    db.add_triggers(
        *kept_by("comments", "UPDATE posts SET replies = replies {sign} 1 WHERE id = {row}.post")
    )
    undone()
    assert db.rows("SELECT n, replies FROM posts WHERE id = 1") == [(3, 3)]


def test_an_index_that_a_migration_added_has_the_restored_row(world, live, undone, refused):
    db = live(BLOG)
    world.do(DELETE)
    db.write(with_logs(db).removeprefix(BLOG))
    db.add_triggers(*INDEX, *AUDIT)
    if db.engine == "postgresql":
        assert "doctor --fix" in refused().reason
        world.ledger.registry.resource("db").diagnose(fix=True)
    undone()
    assert db.rows("SELECT comment, word FROM words ORDER BY 1") == [(1, 100), (2, 90), (3, 10)]
    assert db.rows("SELECT * FROM log") == []


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
def test_a_full_text_index_that_a_migration_added_has_the_restored_row(world, live, undone):
    db = live(BLOG, *COUNT)
    world.do(DELETE)
    world.do("DELETE FROM comments WHERE id = 3")
    db.write("CREATE VIRTUAL TABLE found USING fts5(score)")
    db.add_triggers(
        Trigger(
            "AFTER INSERT",
            "comments",
            "INSERT INTO found (rowid, score) VALUES (NEW.id, NEW.score)",
        ),
        Trigger("AFTER DELETE", "comments", "DELETE FROM found WHERE rowid = OLD.id"),
    )
    undone()
    assert db.rows("SELECT rowid FROM found('90 OR 10')") == [(2,), (3,)]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("UPDATE posts SET top = top + 1", "not certain"),
        ("DELETE FROM posts WHERE id = 2", "a trigger would delete it"),
    ],
)
def test_what_a_new_trigger_does_not_take_back_is_a_conflict(world, live, refused, body, words):
    db = live(BLOG)
    world.do(DELETE)
    db.add_triggers(Trigger("AFTER INSERT", "comments", body))
    assert words in refused().reason


QUIET = {
    "everything kept": (*COUNT, *TOP, *INDEX, *AUDIT),
    "no deletes": (*COUNT, *AUDIT, Trigger("BEFORE DELETE", "comments", refuses_if="OLD.id > 3")),
    "scores only rise": (
        *TOP,
        Trigger("BEFORE UPDATE", "comments", refuses_if="NEW.score < OLD.score"),
    ),
    "a count that only rises": (COUNT[0],),
    "a count of edits": kept_by("comments", "UPDATE posts SET n = n + 1 WHERE id = {row}.post"),
    "a record": (
        Trigger(
            "AFTER INSERT", "comments", "UPDATE posts SET top = NEW.score WHERE top < NEW.score"
        ),
    ),
    "the last one added": (Trigger("AFTER INSERT", "comments", "UPDATE posts SET top = NEW.id"),),
}


@pytest.mark.parametrize("triggers", QUIET.values(), ids=QUIET)
def test_on_a_quiet_database_the_result_is_identical(world, db, live, triggers):
    db.write(f"{with_logs(db)} ALTER TABLE posts ADD updated_at timestamp")
    db.compute("posts", "updated_at", db.now())
    live("SELECT 1", *triggers)
    before = db.dump()
    world.do("INSERT INTO comments VALUES (4, 1, 500), (5, 2, 1)")
    world.do("UPDATE comments SET score = score + 1000, post = 2 WHERE id = 3")
    world.do(DELETE)
    report = world.roll_back()
    assert (report.status, report.conflicts, db.dump()) == ("rolled_back", [], before)
    # A maximum that the triggers cannot take back could have hidden later work.
    doubts = [it.verification for it in report.actions if not it.verified]
    assert len(doubts) == (triggers in (QUIET["scores only rise"], QUIET["a record"]))
    assert all("later work" in it for it in doubts)
