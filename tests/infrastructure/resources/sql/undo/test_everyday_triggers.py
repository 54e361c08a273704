"""Undo under the triggers that applications really have."""

import pytest

from support.live_database import Trigger, kept_by

BLOG = """
CREATE TABLE posts (id int PRIMARY KEY, n int DEFAULT 0, top int, version int DEFAULT 0);
CREATE TABLE comments (id int PRIMARY KEY, post int, score int, hidden int DEFAULT 0);
INSERT INTO posts (id, n, top) VALUES (1, 3, 100), (2, 0, NULL);
INSERT INTO comments VALUES (1, 1, 100, 0), (2, 1, 90, 0), (3, 1, 10, 0);
"""
COUNT = kept_by(
    "comments", "UPDATE posts SET n = n {sign} 1 WHERE id = {row}.post AND {row}.hidden = 0"
)
COUNTS = "SELECT n FROM posts ORDER BY id"
TOP = "SELECT top FROM posts WHERE id = 1"
RAISE_TOP = Trigger(
    "AFTER INSERT",
    "comments",
    "UPDATE posts SET top = NEW.score WHERE id = NEW.post AND top < NEW.score",
)
DELETE = "DELETE FROM comments WHERE id = 2"
BOOKINGS = """
CREATE TABLE guests (id int PRIMARY KEY);
CREATE TABLE bookings (id int PRIMARY KEY, guest int, starts int, ends int);
INSERT INTO guests VALUES (1), (2);
INSERT INTO bookings VALUES (1, 1, 10, 12), (2, 2, 12, 14);
"""
OVERLAPS = (
    "EXISTS (SELECT 1 FROM bookings WHERE id <> NEW.id AND starts < NEW.ends AND ends > NEW.starts)"
)
NO_OVERLAP = [
    Trigger(f"BEFORE {verb}", "bookings", refuses_if=OVERLAPS, words="that slot is taken")
    for verb in ("INSERT", "UPDATE")
]
TREE = """
CREATE TABLE nodes (id int PRIMARY KEY, parent int REFERENCES nodes, children int);
INSERT INTO nodes VALUES (1, NULL, 1), (2, 1, 1), (3, 2, 0);
"""
GAINS = "UPDATE nodes SET children = children + 1 WHERE id = NEW.parent"
LOSES = "UPDATE nodes SET children = children - 1 WHERE id = OLD.parent"
CHILDREN = (
    Trigger("AFTER INSERT", "nodes", GAINS),
    Trigger("AFTER DELETE", "nodes", LOSES),
    Trigger("AFTER UPDATE OF parent", "nodes", f"{LOSES}; {GAINS}"),
)
ENTRIES = """
CREATE TABLE entries (id int PRIMARY KEY, amount int, balance int);
INSERT INTO entries VALUES (1, 1, 1), (2, 2, 3), (3, 3, 6);
"""
RUNNING_BALANCE = [
    Trigger(
        f"AFTER {verb}",
        "entries",
        "UPDATE entries SET balance = (SELECT sum(amount) FROM entries e WHERE e.id <= entries.id)",
    )
    for verb in ("INSERT", "DELETE")
]
BALANCES = "SELECT balance FROM entries ORDER BY id"


def comment(id, post, score=0):
    return f"INSERT INTO comments VALUES ({id}, {post}, {score}, 0)"


def count_by_day(day):
    return kept_by(
        "comments",
        f"INSERT INTO daily VALUES ({day}, {{sign}} 1) "
        "ON CONFLICT (day) DO UPDATE SET n = daily.n + excluded.n",
    )


@pytest.fixture
def right_if_verified(db, world):
    """Where the answer is not certain, a conflict or a stated doubt will do too."""

    def right_if_verified(query, rows):
        now = db.dump()
        report = world.roll_back()
        if report.status == "conflict":
            assert db.dump() == now
        elif all(it.verified for it in report.actions):
            assert db.rows(query) == rows

    return right_if_verified


def test_a_count_follows_a_row_that_has_moved_to_another_parent(world, live, undone):
    db = live(BLOG, *COUNT)
    world.do("UPDATE comments SET hidden = 1 WHERE id = 2")
    db.write("UPDATE comments SET post = 2 WHERE id = 2")
    undone()
    assert db.rows(COUNTS) == [(2,), (1,)]


def test_a_row_that_a_trigger_made_stays_while_later_work_needs_it(world, live, undone):
    db = live(
        f"{BLOG} CREATE TABLE active (post int PRIMARY KEY); INSERT INTO active VALUES (1)",
        Trigger(
            "AFTER INSERT",
            "comments",
            "INSERT INTO active VALUES (NEW.post) ON CONFLICT DO NOTHING",
        ),
        Trigger(
            "AFTER DELETE",
            "comments",
            "DELETE FROM active WHERE post NOT IN (SELECT post FROM comments)",
        ),
    )
    world.do(comment(4, 2))
    db.write(comment(5, 2))
    undone()
    assert db.rows("SELECT post FROM active ORDER BY 1") == [(1,), (2,)]


def test_a_count_that_was_redefined_since_follows_the_new_definition(
    world, live, right_if_verified
):
    db = live(BLOG, Trigger("AFTER DELETE", "comments", "UPDATE posts SET n = n - 1 WHERE id = 1"))
    world.do(DELETE)
    if db.engine == "sqlite":
        db.write("DROP TRIGGER " + db.one("SELECT name FROM sqlite_schema WHERE type = 'trigger'"))
    else:
        name = db.one("SELECT tgname FROM pg_trigger WHERE tgname ~ '^t[0-9]+$'")
        db.write(f"DROP TRIGGER {name} ON comments")
    db.add_triggers(
        *kept_by("comments", "UPDATE posts SET n = n {sign} 1 WHERE id = 1 AND {row}.score <> 90")
    )
    right_if_verified(COUNTS, [(2,), (0,)])


def test_a_restored_row_keeps_no_outdated_copy_of_its_parents_value(world, live, right_if_verified):
    db = live(
        "CREATE TABLE users (id int PRIMARY KEY, name text); INSERT INTO users VALUES (1, 'old'); "
        "CREATE TABLE notes (id int PRIMARY KEY, author text); INSERT INTO notes VALUES (1, 'old')",
        Trigger("AFTER UPDATE", "users", "UPDATE notes SET author = NEW.name"),
        Trigger(
            "AFTER INSERT",
            "notes",
            "UPDATE notes SET author = (SELECT name FROM users) WHERE id = NEW.id",
        ),
    )
    world.do("DELETE FROM notes")
    db.write("UPDATE users SET name = 'new'")
    right_if_verified("SELECT author FROM notes", [("new",)])


def test_a_restored_row_keeps_no_outdated_running_balance(world, live, right_if_verified):
    db = live(ENTRIES, *RUNNING_BALANCE)
    world.do("DELETE FROM entries WHERE id = 2")
    db.write("DELETE FROM entries WHERE id = 1")
    right_if_verified(BALANCES, [(2,), (5,)])


def test_a_restored_row_gets_a_value_that_a_new_trigger_computes(world, live, right_if_verified):
    db = live(BLOG)
    world.do(DELETE)
    db.compute("comments", "hidden", "CASE WHEN NEW.score < 95 THEN 1 ELSE 0 END")
    right_if_verified("SELECT hidden FROM comments WHERE id = 2", [(1,)])


def test_a_rule_holds_for_rows_that_a_trigger_deleted(world, live, refused):
    cascade = Trigger("AFTER DELETE", "guests", "DELETE FROM bookings WHERE guest = OLD.id")
    db = live(BOOKINGS, cascade, *NO_OVERLAP)
    world.do("DELETE FROM guests WHERE id = 1")
    db.write("INSERT INTO bookings VALUES (3, 2, 10, 11)")
    assert "that slot is taken" in refused().reason


def test_only_one_row_is_the_default_afterwards(world, live, right_if_verified):
    clear = "UPDATE cards SET main = 0 WHERE NEW.main = 1 AND main = 1 AND id <> NEW.id"
    db = live(
        "CREATE TABLE cards (id int PRIMARY KEY, main int); "
        "INSERT INTO cards VALUES (1, 1), (2, 0)",
        *(Trigger(f"AFTER {verb}", "cards", clear) for verb in ("INSERT", "UPDATE")),
    )
    world.do("DELETE FROM cards WHERE id = 1")
    db.write("UPDATE cards SET main = 1 WHERE id = 2")
    right_if_verified("SELECT sum(main) FROM cards", [(1,)])


@pytest.mark.parametrize(
    "more",
    [(), (Trigger("BEFORE DELETE", "comments", refuses_if="1 = 1"),)],
    ids=["no trigger on delete", "append-only"],
)
def test_a_record_that_only_rises_counts_a_later_row(world, live, right_if_verified, more):
    db = live(BLOG, RAISE_TOP, *more)
    world.do(comment(4, 1, 200))
    db.write(comment(5, 1, 150))
    right_if_verified(TOP, [(150,)])


def test_an_index_that_each_update_rewrites_has_one_entry_for_the_row(world, db, live, undone):
    word = "{0}.score || '/' || {0}.hidden"
    live(
        f"{BLOG} CREATE TABLE words (id {db.serial}, comment int, word text); "
        f"INSERT INTO words (comment, word) SELECT id, {word.format('comments')} FROM comments",
        Trigger(
            "AFTER UPDATE",
            "comments",
            "DELETE FROM words WHERE comment = OLD.id; "
            f"INSERT INTO words (comment, word) VALUES (NEW.id, {word.format('NEW')})",
        ),
    )
    world.do("UPDATE comments SET score = 1 WHERE id = 1")
    db.write("UPDATE comments SET hidden = 1 WHERE id = 1")
    undone()
    assert db.rows("SELECT word FROM words WHERE comment = 1") == [("100/1",)]


def test_a_rollback_on_a_later_day_leaves_that_days_count_alone(world, live, right_if_verified):
    db = live(
        f"{BLOG} CREATE TABLE daily (day int PRIMARY KEY, n int); "
        "CREATE TABLE today (day int PRIMARY KEY); INSERT INTO today VALUES (1)",
        *count_by_day("(SELECT day FROM today)"),
    )
    world.do(comment(4, 1))
    db.write("UPDATE today SET day = 2")
    right_if_verified("SELECT * FROM daily", [])


def test_a_quiet_rollback_removes_the_days_first_count(world, live, undone):
    db = live(
        f"{BLOG} CREATE TABLE daily (day date PRIMARY KEY, n int)", *count_by_day("CURRENT_DATE")
    )
    before = db.dump()
    world.do(comment(4, 1))
    undone()
    assert db.dump() == before


@pytest.mark.parametrize("rows", [8, 9])
def test_a_quiet_rollback_removes_every_summary_row_that_it_made(world, live, undone, rows):
    upsert = (
        "INSERT INTO sums VALUES ({row}.post, {sign} 1, {sign} {row}.score) "
        "ON CONFLICT (post) DO UPDATE SET n = sums.n + excluded.n, latest = excluded.latest"
    )
    db = live(
        f"{BLOG} CREATE TABLE sums (post int PRIMARY KEY, n int, latest int)",
        *kept_by("comments", upsert),
    )
    before = db.dump()
    values = ", ".join(f"({n}, {n}, {n}, 0)" for n in range(10, 10 + rows))
    world.do(f"INSERT INTO comments VALUES {values}")
    undone()
    assert db.dump() == before


def test_a_quiet_rollback_removes_a_parent_that_came_with_its_child(world, live, undone):
    db = live(TREE, *CHILDREN)
    before = db.dump()
    world.do("INSERT INTO nodes VALUES (4, 1, 0), (5, 4, 0)")
    undone()
    assert db.dump() == before


def test_a_quiet_rollback_removes_two_entries_with_running_balances(world, live, undone):
    db = live(ENTRIES, *RUNNING_BALANCE)
    before = db.dump()
    world.do("INSERT INTO entries VALUES (4, 4, 0), (5, 5, 0)")
    undone()
    assert db.dump() == before


def test_a_quiet_rollback_restores_an_index_with_no_key(world, live, undone):
    db = live(
        f"{BLOG} CREATE TABLE words (comment int, word int); "
        "INSERT INTO words SELECT id, score FROM comments",
        Trigger(
            "AFTER UPDATE",
            "comments",
            "DELETE FROM words WHERE comment = OLD.id; "
            "INSERT INTO words VALUES (NEW.id, NEW.score)",
        ),
    )
    before = db.dump()
    world.do("UPDATE comments SET score = 1 WHERE id = 1")
    undone()
    assert db.dump() == before


def test_bookings_that_were_moved_together_are_not_moved_back_onto_a_new_one(world, live, refused):
    db = live(BOOKINGS, *NO_OVERLAP)
    world.do("UPDATE bookings SET starts = starts - 2, ends = ends - 2")
    db.write("INSERT INTO bookings VALUES (3, 2, 12, 13)")
    assert "that slot is taken" in refused().reason


def test_a_count_is_never_wrong_where_a_trigger_gives_each_row_a_companion(
    world, live, right_if_verified
):
    db = live(
        f"{BLOG} CREATE TABLE stats (id int PRIMARY KEY REFERENCES comments ON DELETE CASCADE); "
        "INSERT INTO stats SELECT id FROM comments",
        Trigger("AFTER INSERT", "comments", "INSERT INTO stats VALUES (NEW.id)"),
        *COUNT,
    )
    world.do(DELETE)
    db.write(comment(4, 1))
    right_if_verified(COUNTS, [(4,), (0,)])


def test_a_version_beside_a_count_is_no_conflict(world, live, undone):
    change = "UPDATE posts SET n = n {sign} 1, version = version + 1 WHERE id = {row}.post"
    db = live(BLOG, *kept_by("comments", change))
    world.do(DELETE)
    db.write(comment(4, 1))
    undone()
    assert db.rows(COUNTS) == [(4,), (0,)]


def test_a_sum_of_floats_is_no_conflict(world, live, undone):
    db = live(
        "CREATE TABLE account (id int PRIMARY KEY, total double precision); "
        "CREATE TABLE payments (id int PRIMARY KEY, amount double precision); "
        "INSERT INTO account VALUES (1, 19.99)",
        *kept_by("payments", "UPDATE account SET total = total {sign} {row}.amount"),
    )
    world.do("INSERT INTO payments VALUES (1, 2500000.10)")
    db.write("INSERT INTO payments VALUES (2, 5)")
    undone()
    assert db.one("SELECT total FROM account") == pytest.approx(24.99)


def test_a_balance_is_not_overdrawn_on_the_way_back(world, live, undone):
    db = live(
        "CREATE TABLE account (id int PRIMARY KEY, total int CHECK (total >= 0)); "
        "CREATE TABLE payments (id int PRIMARY KEY, amount int); "
        "INSERT INTO account VALUES (1, 100)",
        *kept_by("payments", "UPDATE account SET total = total {sign} {row}.amount"),
    )
    world.do("INSERT INTO payments VALUES (1, 500), (2, -550)")
    db.write("INSERT INTO payments VALUES (3, 1)")
    undone()
    assert db.one("SELECT total FROM account") == 101


def test_a_maximum_that_later_work_has_passed_is_no_conflict(world, live, undone):
    lower = (
        "UPDATE posts SET top = (SELECT max(score) FROM comments WHERE post = OLD.post) "
        "WHERE id = OLD.post AND top = OLD.score"
    )
    db = live(BLOG, RAISE_TOP, Trigger("AFTER DELETE", "comments", lower))
    world.do(comment(4, 1, 200))
    db.write(comment(5, 1, 300))
    undone()
    assert db.one(TOP) == 300


def test_an_outbox_row_that_has_been_sent_and_removed_is_no_conflict(world, db, live, undone):
    live(
        f"{BLOG} CREATE TABLE outbox (id {db.serial}, comment int)",
        *kept_by("comments", "INSERT INTO outbox (comment) VALUES ({row}.id)"),
    )
    world.do(DELETE)
    db.write("DELETE FROM outbox")
    undone()
    assert db.one("SELECT score FROM comments WHERE id = 2") == 90


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
def test_a_count_is_never_wrong_after_a_delete_through_a_view(world, live, right_if_verified):
    db = live(
        f"{BLOG} CREATE VIEW shown AS SELECT * FROM comments",
        Trigger("INSTEAD OF DELETE", "shown", "DELETE FROM comments WHERE id = OLD.id"),
        *COUNT,
    )
    world.do("DELETE FROM shown WHERE id = 2")
    db.write(comment(4, 1))
    right_if_verified(COUNTS, [(4,), (0,)])


@pytest.mark.parametrize("on_delete", ["SET NULL", "SET DEFAULT"])
def test_a_later_reference_to_a_new_row_is_not_cleared(world, live, refused, on_delete):
    db = live(
        f"""
        CREATE TABLE totals (id int PRIMARY KEY, n int);
        CREATE TABLE tasks (
            id int PRIMARY KEY, n int, next int REFERENCES tasks ON DELETE {on_delete});
        INSERT INTO totals VALUES (1, 1); INSERT INTO tasks VALUES (1, 0, NULL)
        """,
        *kept_by("tasks", "UPDATE totals SET n = n {sign} 1"),
    )
    world.do("INSERT INTO tasks (id) VALUES (1), (2) ON CONFLICT (id) DO UPDATE SET n = 5")
    db.write("UPDATE tasks SET next = 2 WHERE id = 1")
    assert refused().collection == "tasks"


def test_a_later_reference_from_a_counting_row_is_not_cleared(world, live, refused):
    db = live(
        """
        CREATE TABLE replies (id int PRIMARY KEY);
        CREATE TABLE topics (
            id int PRIMARY KEY, n int, best int REFERENCES replies ON DELETE SET NULL);
        INSERT INTO topics VALUES (1, 0, NULL)
        """,
        *kept_by("replies", "UPDATE topics SET n = n {sign} 1"),
    )
    world.do("INSERT INTO replies VALUES (1)")
    db.write("UPDATE topics SET best = 1")
    assert refused().collection in ("replies", "topics")


def test_a_row_that_has_left_a_list_is_not_moved_down_again(world, db, live, undone):
    shift = "UPDATE items SET pos = pos {0} 1 WHERE list = {1}.list AND pos >= {1}.pos"
    live(
        "CREATE TABLE items (id int PRIMARY KEY, list int, pos int);"
        "INSERT INTO items VALUES (1, 1, 1), (2, 1, 2), (3, 2, 0)",
        Trigger("AFTER DELETE", "items", shift.format("-", "OLD")),
        Trigger("AFTER INSERT", "items", shift.format("+", "NEW") + " AND id <> NEW.id"),
    )
    world.do("DELETE FROM items WHERE id = 1")
    db.write("UPDATE items SET list = 2 WHERE id = 2")
    undone()
    assert db.rows("SELECT * FROM items ORDER BY id") == [(1, 1, 1), (2, 2, 1), (3, 2, 0)]
