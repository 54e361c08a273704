"""A transaction is one action, and is judged on what is different when it ends."""

import pytest

from safety_ledger import StalePreview
from support.live_database import Trigger, kept_by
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
    catalog = "sqlite_master" if shop.engine == "sqlite" else "pg_namespace"
    note = "UPDATE orders SET note = 'x' WHERE id = 1"
    assert propose([note, note], by=scoped).status == "pending"
    assert (
        propose(f"CREATE TEMP TABLE t AS SELECT note FROM orders; {note}", by=scoped).status
        == "pending"
    )
    for other in [
        "SELECT name FROM users",
        f"CREATE TEMP TABLE t AS SELECT * FROM {catalog}",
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


def test_another_statement_makes_no_verdict_milder(world, db, live, propose):
    rows = ", ".join(f"({n}, 'v{n}', 'x')" for n in range(1, 31))
    live(
        "CREATE TABLE users (id int PRIMARY KEY, name text); "
        "CREATE TABLE posts (id int PRIMARY KEY, user_id int REFERENCES users ON DELETE SET NULL); "
        "CREATE TABLE orders (id int PRIMARY KEY, user_id int REFERENCES users ON DELETE CASCADE); "
        "INSERT INTO users VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd'); "
        "INSERT INTO posts VALUES (1, 3), (2, 3); INSERT INTO orders VALUES (1, 2), (2, 2); "
        f"CREATE TABLE t (id int PRIMARY KEY, title text, s text); INSERT INTO t VALUES {rows}; "
        "CREATE VIEW people AS SELECT * FROM users"
    )
    small, rename = "UPDATE t SET s = 'y' WHERE id = 25", "UPDATE users SET name = name || '!'"
    pairs = [
        ("UPDATE t SET title = 'same' WHERE id < 20", f"{small}; {{}}"),
        ("DELETE FROM users WHERE id IN (3, 4)", "UPDATE posts SET user_id = 1 WHERE id = 99; {}"),
        ("DELETE FROM users WHERE id = 2", "SELECT count(*) FROM orders; {}"),
        ("DELETE FROM users WHERE id = 2", "DELETE FROM orders WHERE id = 99; {}"),
    ]
    if db.engine == "postgresql":
        pairs += [
            (rename, f"{small}; DO $$ BEGIN {{}}; END $$"),
            (f"WITH u AS ({rename} RETURNING id) SELECT * FROM u", f"{small}; {{}}"),
            (rename.replace("users", "people"), f"{small}; {{}}"),
        ]
    for single, script in pairs:
        alone, both = world.propose(single), propose(script.format(single))
        assert both.validation.validation_level == alone.validation.validation_level, script
        assert risks(both) >= risks(alone), script


@pytest.mark.parametrize("order", [1, -1])
def test_a_kept_maximum_in_a_row_that_a_statement_also_wrote(world, live, propose, undone, order):
    top = "UPDATE users SET top = (SELECT max(total) FROM orders WHERE user_id = users.id)"
    db = live(
        "CREATE TABLE users (id int PRIMARY KEY, name text, top int); "
        "CREATE TABLE orders (id int PRIMARY KEY, user_id int REFERENCES users, total int); "
        "INSERT INTO users VALUES (1, 'a', 10); INSERT INTO orders VALUES (1, 1, 10)",
        *kept_by("orders", top + " WHERE id = {row}.user_id"),
    )
    steps = ["INSERT INTO orders VALUES (2, 1, 100)", "UPDATE users SET name = 'z' WHERE id = 1"]
    world.approve(propose(steps[::order]))
    db.write("INSERT INTO orders VALUES (3, 1, 50)")
    undone()
    assert db.rows("SELECT name, top FROM users") == [("a", 50)]


def test_a_swap_does_not_excuse_a_rule_that_later_work_would_break(world, live, propose, refused):
    taken = "EXISTS (SELECT 1 FROM b WHERE slot = NEW.slot AND id <> NEW.id)"
    db = live(
        "CREATE TABLE b (id int PRIMARY KEY, slot text); "
        "INSERT INTO b VALUES (1, 'a'), (2, 'b'), (5, 'e')",
        *(Trigger(f"BEFORE {it}", "b", refuses_if=taken) for it in ("INSERT", "UPDATE")),
    )
    before = db.dump()
    swap = [f"UPDATE b SET slot = '{s}' WHERE id = {n}" for s, n in [("x", 1), ("a", 2), ("b", 1)]]
    world.approve(propose([*swap, "DELETE FROM b WHERE id = 5"]))
    db.write("INSERT INTO b VALUES (9, 'e')")
    assert "refused" in refused().reason
    db.write("DELETE FROM b WHERE id = 9")
    assert (world.roll_back().status, db.dump()) == ("rolled_back", before)
