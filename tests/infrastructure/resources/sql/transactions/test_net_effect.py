"""A transaction is one action, and is judged on what is different when it ends."""

import pytest

from safety_ledger import StalePreview
from support.live_database import kept_by
from support.world import counts

MERGE = ["UPDATE orders SET user_id = 1 WHERE user_id = 2", "DELETE FROM users WHERE id = 2"]


def risks(action):
    return {(it.category, it.severity) for it in action.validation.risks}


@pytest.mark.parametrize(
    "link",
    [
        "REFERENCES users",
        "REFERENCES users ON DELETE SET NULL",
        "DEFAULT 3 REFERENCES users ON DELETE SET DEFAULT",
        "",
    ],
)
def test_moving_the_children_and_deleting_the_parent_breaks_no_link(
    world, live, propose, undone, link
):
    db = live(
        f"CREATE TABLE users (id int PRIMARY KEY); CREATE TABLE orders (id int PRIMARY KEY, "
        f"user_id int {link}); INSERT INTO users VALUES (1), (2), (3); "
        "INSERT INTO orders VALUES (1, 1), (2, 2), (3, 2)"
    )
    before = db.dump()
    half = propose([f"{MERGE[0]} AND id = 2", MERGE[1]])
    assert ("relationship_break", "high") in risks(half)
    action = propose(MERGE)
    assert (action.validation.validation_level, risks(action)) == ("approved", set())
    assert counts(world.approve(action).result) == {"orders": (0, 2, 0), "users": (0, 0, 1)}
    assert len(undone().actions) == 1
    assert db.dump() == before


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
def test_so_does_one_statement_that_does_both(world, shop):
    action = world.propose(f"WITH moved AS ({MERGE[0]}) {MERGE[1]}")
    assert (action.validation.validation_level, risks(action)) == ("approved", set())


def test_rejecting_it_leaves_all_of_it_undone(world, shop, propose):
    before = shop.dump()
    assert world.reviewer.reject(propose(MERGE).id).status == "rejected"
    assert shop.dump() == before


def test_a_change_under_any_statement_stops_them_all(world, shop, propose):
    action = propose(MERGE)
    shop.write("UPDATE users SET name = 'renamed' WHERE id = 2")
    now = shop.dump()
    with pytest.raises(StalePreview):
        world.approve(action)
    assert shop.dump() == now


def test_steps_that_cancel_out_are_no_change(world, shop, propose):
    action = propose(
        [
            "INSERT INTO users (id, name) VALUES (9, 'passing')",
            "UPDATE orders SET user_id = 9 WHERE user_id = 2",
            "UPDATE orders SET user_id = 2, note = 'back' WHERE user_id = 9",
            "DELETE FROM users WHERE id = 9",
        ]
    )
    assert counts(action.preview) == {"orders": (0, 2, 0)}
    assert {
        it.after["user_id"] == it.before["user_id"] for it in world.agent.changes(action.id)
    } == {True}


def test_each_table_that_it_names_is_judged(shop, propose):
    small = "UPDATE users SET name = 'z' WHERE id = 1"
    blanking = propose([small, "UPDATE orders SET note = NULL WHERE id < 4"])
    assert "3 orders lose what was in orders.note" in blanking.validation.reasoning
    sweeping = propose([small, "UPDATE orders SET note = note || '!'"])
    assert "no real filter, and hits all of the orders" in sweeping.validation.reasoning


def test_erasing_one_person_needs_review_and_unlinking_many_is_blocked(shop, propose):
    def erase(users):
        return propose(
            [
                "DELETE FROM orders WHERE id = 2",
                f"UPDATE orders SET user_id = NULL WHERE user_id IN ({users})",
                f"DELETE FROM users WHERE id IN ({users})",
            ]
        )

    one, two = erase("2"), erase("2, 3")
    assert (one.status, one.preview.target) == ("pending", "users")
    assert "1 of the users is unlinked from orders" in one.validation.reasoning
    assert two.status == "blocked"


def test_it_needs_a_grant_on_all_that_any_statement_uses(world, shop, propose):
    grant = {"resource": "db", "permissions": ["read", "write", "delete"], "scope": ["orders"]}
    scoped = world.principal("scoped", grants=[grant])
    note = "UPDATE orders SET note = 'x' WHERE id = 1"
    assert propose([note, note], by=scoped).status == "pending"
    for other in [
        "SELECT name FROM users",
        "DELETE FROM users WHERE id = 0",
        "CREATE TEMP TABLE t AS SELECT name FROM users",
        "SAVEPOINT s; CREATE TEMP TABLE t AS SELECT name FROM users; ROLLBACK TO s",
    ]:
        action = propose(f"{note}; {other}", by=scoped)
        assert (action.status, action.validation.overridable) == ("blocked", False), other


@pytest.mark.parametrize("has_later_work", [False, True])
def test_counts_that_triggers_keep_are_right_after_a_merge_is_undone(
    world, db, live, propose, undone, has_later_work
):
    live(
        "CREATE TABLE users (id int PRIMARY KEY, order_count int); "
        "CREATE TABLE orders (id int PRIMARY KEY, user_id int REFERENCES users); "
        "INSERT INTO users VALUES (1, 1), (2, 2); INSERT INTO orders VALUES (1, 1), (2, 2), (3, 2)",
        *kept_by(
            "orders", "UPDATE users SET order_count = order_count {sign} 1 WHERE id = {row}.user_id"
        ),
    )
    assert world.approve(propose(MERGE)).status == "executed"
    if has_later_work:
        db.write("INSERT INTO orders VALUES (4, 1)")
    undone()
    counted = [db.one(f"SELECT order_count FROM users WHERE id = {id}") for id in (1, 2)]
    assert counted == [1 + has_later_work, 2]
