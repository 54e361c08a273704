"""Restoring the rows that have no conflict, and settling the others."""

import pytest

from safety_ledger import InvalidRequest
from support.live_database import Trigger, kept_by
from support.world import choice

STOCK = """
CREATE TABLE stock (id int PRIMARY KEY, qty int, name text);
INSERT INTO stock VALUES (1, 10, 'a'), (2, 10, 'b'), (3, 10, 'c'), (4, 10, 'd');
CREATE TABLE totals (id int PRIMARY KEY, qty int); INSERT INTO totals VALUES (1, 40);
"""
TOTAL = kept_by("stock", "UPDATE totals SET qty = qty {sign} {row}.qty")
FAMILY = """
CREATE TABLE users (id int PRIMARY KEY, email text UNIQUE);
CREATE TABLE orders (id int PRIMARY KEY, owner int REFERENCES users ON DELETE CASCADE);
CREATE TABLE lines (id int PRIMARY KEY, of int REFERENCES orders ON DELETE CASCADE, qty int);
INSERT INTO users VALUES (1, 'a'), (2, 'b');
INSERT INTO orders VALUES (10, 1), (11, 1), (20, 2);
INSERT INTO lines VALUES (100, 10, 1), (200, 20, 1);
"""


def numbers(report):
    return report.status, report.restored_count, report.conflict_count, report.left_count


def column(db, query):
    return [cell for (cell,) in db.rows(query)]


def quantities(db):
    return column(db, "SELECT qty FROM stock ORDER BY id")


def ids(db):
    tables = ("users", "orders", "lines")
    return [id for it in tables for id in column(db, f"SELECT id FROM {it} ORDER BY 1")]


def skip_items(world, **how):
    return world.roll_back(on_conflict="skip_items", **how)


def test_five_thousand_addresses_of_which_three_were_corrected(world, live):
    db = live("""
        CREATE TABLE people (id int PRIMARY KEY, email text);
        WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
        INSERT INTO people SELECT i, 'p' || i FROM n
    """)
    action = world.do("UPDATE people SET email = 'bad'")
    db.write("UPDATE people SET email = 'new' WHERE id IN (7, 8, 9)")
    stopped = world.roll_back()
    assert (*numbers(stopped), stopped.restorable_count) == ("conflict", 0, 3, 5_000, 4_997)

    report = skip_items(world, digest=stopped.digest)
    assert numbers(report) == ("partial", 4_997, 3, 3)
    shown = [
        (it.key, it.before["email"], it.after["email"], it.now["email"]) for it in report.conflicts
    ]
    assert shown == [(key, f"p{key}", "bad", "new") for key in "789"]
    assert column(db, "SELECT email FROM people WHERE email <> 'p' || id") == ["new"] * 3
    partly = world.admin.action(action.id)
    assert (partly.status, partly.result.left_count) == ("executed", 3)
    assert [next(world.admin.blame("db", "people", key)).undone for key in "67"] == [True, False]

    db.write("UPDATE people SET email = 'bad' WHERE id IN (6, 7)")  # Only 7 is still the run's.
    assert numbers(skip_items(world)) == ("partial", 1, 2, 2)
    assert numbers(world.settle({"8": "now", "9": "before"})) == ("rolled_back", 1, 0, 0)
    assert db.rows("SELECT * FROM people WHERE email <> 'p' || id ORDER BY id") == [
        (6, "bad"),
        (8, "new"),
    ]
    assert world.admin.get_run("run").status == "rolled_back"
    assert world.admin.verify().ok


def test_a_cell_that_someone_has_put_back_is_no_conflict(world, live, undone):
    db = live(STOCK, *TOTAL)
    world.do("UPDATE stock SET qty = 0, name = 'x'")
    db.write("UPDATE stock SET qty = 10 WHERE id = 2")
    undone()
    assert db.rows("SELECT qty, name FROM stock WHERE id = 2") == [(10, "b")]
    assert db.one("SELECT qty FROM totals") == 40
    world.reviewer.redo("run")
    assert quantities(db) == [0, 10, 0, 0]


def test_a_cell_that_a_standing_run_put_back_is_one(world, live, refused):
    """Rolling that run back would bring the first run's value back."""
    live(STOCK)
    world.do("UPDATE stock SET qty = 0")
    world.do("UPDATE stock SET qty = 10 WHERE id = 2", run="later")
    assert (refused().key, refused().other_run_id) == ("2", "later")


def test_each_choice_and_what_triggers_keep(world, live):
    db = live(STOCK, *TOTAL)
    world.do("UPDATE stock SET qty = qty - 3")
    db.write("UPDATE stock SET qty = qty - 1 WHERE id > 1")
    damaged = db.dump()
    assert numbers(skip_items(world)) == ("partial", 1, 3, 3)
    assert db.one("SELECT qty FROM totals") == 28
    report = world.settle({"2": "now", "3": "before", "4": "difference"})
    assert (report.status, report.kept_count, report.actions[0].verified) == (
        "rolled_back",
        1,
        True,
    )
    assert (quantities(db), db.one("SELECT qty FROM totals")) == ([10, 6, 10, 9], 35)
    assert (world.reviewer.redo("run").status, db.dump()) == ("redone", damaged)
    assert world.roll_back().status == "rolled_back"
    assert (quantities(db), db.one("SELECT qty FROM totals")) == ([10, 6, 10, 9], 35)


def test_only_numbers_have_a_difference(world, live):
    db = live(STOCK)
    world.do("UPDATE stock SET name = '5' WHERE id = 1")
    db.write("UPDATE stock SET name = '6'")
    [conflict] = world.roll_back().conflicts
    assert conflict.choices == ["now", "before"]
    with pytest.raises(InvalidRequest, match="for numbers"):
        world.roll_back(resolutions=[choice(conflict, "difference")])


@pytest.mark.parametrize(
    "statements",
    [["DELETE FROM users"], ["DELETE FROM lines", "DELETE FROM orders", "DELETE FROM users"]],
    ids=["cascade", "three actions"],
)
@pytest.mark.parametrize(
    ("take", "left"), [("now", [1, 2, 20, 200]), ("before", [1, 2, 10, 11, 20, 100, 200])]
)
def test_a_child_comes_back_only_with_its_own_parent(world, live, statements, take, left):
    db = live(FAMILY)
    for statement in statements:
        world.do(statement)
    db.write("INSERT INTO users VALUES (1, 'someone else')")
    report = skip_items(world)
    assert (report.status, report.left_count, ids(db)) == ("partial", 4, [1, 2, 20, 200])
    assert report.conflicts[0].now["email"] == "someone else"
    assert skip_items(world).restored_count == 0
    assert (world.settle({"1": take}).status, ids(db)) == ("rolled_back", left)
    assert (
        db.one("SELECT email FROM users WHERE id = 1")
        == {"now": "someone else", "before": "a"}[take]
    )


def test_a_unique_value_that_is_in_use_again_can_only_be_left(world, live):
    db = live(FAMILY)
    world.do("DELETE FROM users")
    db.write("INSERT INTO users VALUES (3, 'a')")
    [conflict] = skip_items(world).conflicts
    assert (conflict.key, conflict.choices, ids(db)) == ("1", ["now"], [2, 3, 20, 200])
    db.write("DELETE FROM users WHERE id = 3")
    assert numbers(world.roll_back()) == ("rolled_back", 4, 0, 0)


def test_a_new_row_stays_for_its_later_child(world, live):
    db = live(FAMILY)
    world.do("INSERT INTO orders VALUES (30, 2), (31, 2)")
    db.write("INSERT INTO lines VALUES (300, 30, 1)")
    assert numbers(skip_items(world)) == ("partial", 1, 1, 1)
    assert ids(db) == [1, 2, 10, 11, 20, 30, 100, 200, 300]


def test_many_children_of_a_parent_that_is_gone(world, live):
    db = live(f"{FAMILY} INSERT INTO lines VALUES {', '.join(f'({n}, 11, 1)' for n in range(60))}")
    world.do("DELETE FROM lines")
    db.write("DELETE FROM orders WHERE id = 11")
    assert numbers(skip_items(world)) == ("partial", 2, 60, 60)


def test_overwriting_puts_back_a_row_that_is_gone_and_removes_one_that_was_edited(world, live):
    db = live(STOCK, *TOTAL)
    before = db.dump()
    world.do("UPDATE stock SET qty = 1 WHERE id = 1")
    world.do("INSERT INTO stock VALUES (5, 5, 'e')")
    db.write("DELETE FROM stock WHERE id = 1; UPDATE stock SET qty = 6 WHERE id = 5")
    later = db.dump()
    assert (world.settle({"1": "before", "5": "before"}).status, db.dump()) == (
        "rolled_back",
        before,
    )
    assert (world.reviewer.redo("run").status, db.dump()) == ("redone", later)


def test_a_rule_that_names_no_row_leaves_only_the_rows_that_break_it(world, live):
    taken = "EXISTS (SELECT 1 FROM seats WHERE seat = NEW.seat)"
    db = live(
        "CREATE TABLE seats (id int PRIMARY KEY, seat int);"
        f"INSERT INTO seats VALUES {', '.join(f'({n}, {n})' for n in range(20))}",
        Trigger("BEFORE INSERT", "seats", refuses_if=taken, words="the seat is taken"),
    )
    world.do("DELETE FROM seats")
    db.write("INSERT INTO seats VALUES (50, 3), (51, 17)")
    report = skip_items(world)
    assert numbers(report) == ("partial", 18, 2, 2)
    assert {(it.key, "the seat is taken" in it.reason) for it in report.conflicts} == {
        ("3", True),
        ("17", True),
    }
    assert column(db, "SELECT seat FROM seats ORDER BY 1") == [*range(20)]


def test_a_log_keeps_its_entries_until_all_of_the_action_is_undone(world, live, db):
    log = Trigger("AFTER UPDATE", "stock", "INSERT INTO log (what) VALUES (NEW.qty)")
    live(f"{STOCK} CREATE TABLE log (id {db.serial}, what int)", log)
    world.do("UPDATE stock SET qty = 0")
    db.write("UPDATE stock SET qty = 7 WHERE id = 1")
    assert numbers(skip_items(world)) == ("partial", 3, 1, 1)
    assert (world.roll_back().left_count, db.one("SELECT count(*) FROM log")) == (1, 5)
    world.settle({"1": "before"})
    assert column(db, "SELECT what FROM log") == [7]


def test_an_action_is_not_split_if_its_triggers_cannot_say_what_a_part_comes_to(world, live):
    only_down = Trigger("BEFORE UPDATE", "stock", refuses_if="NEW.qty > OLD.qty")
    db = live(STOCK, only_down, *TOTAL)
    world.do("UPDATE stock SET qty = qty - 3")
    db.write("UPDATE stock SET qty = 1 WHERE id = 1")
    now, report = db.dump(), skip_items(world)
    assert (report.restored_count, db.dump()) == (0, now)
    assert "can only be undone whole" in report.notes[-1]


def test_two_actions_on_one_cell_are_settled_latest_first(world, live):
    db = live(STOCK)
    world.do("UPDATE stock SET qty = qty - 1")
    world.do("UPDATE stock SET qty = qty - 2")
    db.write("UPDATE stock SET qty = 10 WHERE id = 1; UPDATE stock SET qty = 50 WHERE id = 2")
    shown = skip_items(world)
    assert [it.key for it in shown.conflicts] == ["1", "2", "1", "2"]
    too_early = skip_items(
        world, digest=shown.digest, resolutions=[choice(shown.conflicts[3], "before")]
    )
    assert (too_early.restored_count, quantities(db)) == (0, [10, 50, 10, 10])
    assert world.settle({"1": "before", "2": "difference"}).status == "rolled_back"
    assert quantities(db) == [10, 53, 10, 10]


def test_keeping_the_later_work_restores_the_cells_that_nobody_touched(world, live):
    db = live(STOCK, *TOTAL)
    world.do("UPDATE stock SET qty = 0, name = 'bad'")
    db.write("UPDATE stock SET name = 'theirs' WHERE id = 1")
    assert world.settle({"1": "now"}).status == "rolled_back"
    assert db.rows("SELECT qty, name FROM stock WHERE id = 1") == [(10, "theirs")]
    assert db.one("SELECT qty FROM totals") == 40


@pytest.mark.parametrize("at_once", [True, False])
def test_a_row_that_was_kept_is_not_taken_for_the_one_that_an_earlier_action_changed(
    world, live, at_once
):
    db = live(STOCK)
    world.do("UPDATE stock SET qty = 0 WHERE id = 1")
    deleted = world.do("DELETE FROM stock WHERE id = 1")
    db.write("INSERT INTO stock VALUES (1, 0, 'a')")
    if not at_once:
        [conflict] = world.roll_back(only=deleted.id).conflicts
        world.roll_back(only=deleted.id, resolutions=[choice(conflict, "now")])
        assert numbers(world.roll_back())[:3] == ("conflict", 0, 1)
    assert (world.settle({"1": "now"}).status, quantities(db)) == ("rolled_back", [0, 10, 10, 10])


@pytest.mark.parametrize("is_kept", [True, False])
def test_a_child_does_not_join_the_row_that_has_the_key_of_a_parent_which_another_run_deleted(
    world, live, is_kept
):
    db = live(FAMILY)
    world.do("DELETE FROM orders WHERE id = 11")
    world.do("DELETE FROM users WHERE id = 1", run="later")
    db.write("INSERT INTO users VALUES (1, 'someone else')")
    if is_kept:
        world.settle({"1": "now"}, "later")
    [conflict] = skip_items(world).conflicts
    assert (conflict.other_run_id, conflict.choices, ids(db)) == (
        "later",
        ["now", "before"],
        [1, 2, 20, 200],
    )


def test_a_parent_with_a_count_in_it_waits_for_all_of_its_children(world, live):
    count = kept_by("orders", "UPDATE users SET n = n {sign} 1 WHERE id = {row}.owner")
    counted = "UPDATE users SET n = (SELECT count(*) FROM orders WHERE owner = users.id)"
    db = live(f"{FAMILY} ALTER TABLE users ADD n int; {counted}", *count)
    world.do("DELETE FROM users")
    db.write("INSERT INTO users VALUES (3, 'c', 0); INSERT INTO orders VALUES (11, 3)")
    report = skip_items(world)
    assert (report.status, report.actions[0].verified) == ("partial", True)
    assert db.rows("SELECT id, n FROM users ORDER BY id") == [(2, 1), (3, 1)]
    [undone] = world.settle({"11": "now"}).actions
    assert (undone.verified, "may be out of step" in undone.verification) == (False, True)


def test_a_rule_that_spans_rows_lets_as_many_back_as_fit(world, live):
    too_much = "(SELECT sum(qty) FROM stock) > 40"
    db = live(STOCK, Trigger("AFTER UPDATE", "stock", refuses_if=too_much))
    world.do("UPDATE stock SET qty = 0")
    db.write("INSERT INTO stock VALUES (5, 15, 'e')")
    assert (numbers(skip_items(world)), sum(quantities(db))) == (("partial", 2, 2, 2), 35)


@pytest.mark.parametrize("statement", ["UPDATE stock SET qty = 0, name = 'x'", "DELETE FROM stock"])
class TestAfterAMigration:
    @pytest.mark.parametrize("renamed", ["qty", "name"])
    def test_a_renamed_column_is_followed(self, world, live, undone, statement, renamed):
        db = live(STOCK)
        before = db.rows("SELECT * FROM stock ORDER BY id")
        world.do(f"{statement} WHERE id > 1")
        db.write(f"ALTER TABLE stock RENAME {renamed} TO other")
        undone()
        assert db.rows("SELECT * FROM stock ORDER BY id") == before

    def test_the_other_columns_are_restored_without_a_dropped_one(self, world, live, statement):
        db = live(STOCK)
        world.do(f"{statement} WHERE id > 2")
        db.write("ALTER TABLE stock DROP name; ALTER TABLE stock ADD other text")
        report = skip_items(world)
        assert (report.status, {it.column for it in report.conflicts}) == ("partial", {"name"})
        assert db.rows("SELECT qty, other FROM stock") == [(10, None)] * 4
        assert skip_items(world).restored_count == 0
        assert world.settle({"3": "now", "4": "before"}).status == "rolled_back"
        assert db.rows("SELECT qty, other FROM stock") == [(10, None)] * 4
        assert world.reviewer.redo("run").status == "redone"
        assert quantities(db) == ([10, 10] if "DELETE" in statement else [10, 10, 0, 0])


def test_a_database_that_was_restored_to_before_a_partial_undo_gets_all_of_it(world, live):
    db = live(STOCK)
    world.do("UPDATE stock SET qty = 0")
    backup = db.backup()
    db.write("UPDATE stock SET qty = 7 WHERE id = 1")
    skip_items(world)
    db.restore(backup)
    assert "restored from a backup" in world.reviewer.redo("run").conflicts[0].reason
    assert (numbers(world.roll_back()), quantities(db)) == (("rolled_back", 4, 0, 0), [10] * 4)
