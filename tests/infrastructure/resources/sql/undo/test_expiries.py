"""Times that triggers take from a coarse clock, in columns whose names do not say so.

A second stands for a day: the row is made in the second of the preview, and undone in a later one.
"""

import time

import pytest

from support.live_database import Trigger, kept_by

SHOP = """
    CREATE TABLE customers (id int PRIMARY KEY, due date, total int);
    CREATE TABLE orders (id int PRIMARY KEY, customer int, amount int, updated_at timestamp);
    INSERT INTO customers VALUES (1, '2199-01-01', 20);
    INSERT INTO orders VALUES (1, 1, 20, NULL);
"""
BEST = "CREATE TABLE best (customer int, amount int, until timestamp)"
TOTAL = kept_by("orders", "UPDATE customers SET total = total {sign} {row}.amount")
IN_A_WEEK = {
    "sqlite": "datetime('now', '+7 days')",
    "postgresql": "date_trunc('second', now()) + interval '7 days'",
}


def order(id, customer=1):
    return f"INSERT INTO orders (id, customer, amount) VALUES ({id}, {customer}, 5)"


def rebuild_best(db):
    return (
        "DELETE FROM best WHERE customer = {row}.customer; INSERT INTO best "
        f"SELECT customer, max(amount), {IN_A_WEEK[db.engine]} FROM orders "
        "WHERE customer = {row}.customer GROUP BY customer"
    )


def start_a_second():
    time.sleep(1 - time.time() % 1)


@pytest.fixture
def offer_withdrawn(world, db, live):
    """An order is made and deleted within one second. Its offer has an expiry, to the second."""

    def offer_withdrawn(key, amount, *others):
        table = f"CREATE TABLE offers ({key.format(serial=db.serial)}, n int, until timestamp)"
        make = (
            f"INSERT INTO offers (item, n, until) VALUES (NEW.id, {amount}, {IN_A_WEEK[db.engine]})"
        )
        live(
            SHOP + table,
            Trigger("AFTER INSERT", "orders", make),
            Trigger("AFTER DELETE", "orders", "DELETE FROM offers WHERE item = OLD.id"),
            *others,
        )
        start_a_second()
        db.write(order(3))
        before = db.dump()
        world.do("DELETE FROM orders WHERE id = 3")
        time.sleep(1.05)
        return before

    return offer_withdrawn


@pytest.mark.parametrize("key", ["item int", "id {serial}, item int"])
def test_an_expiry_comes_back_in_a_row_whose_key_tells_nothing(db, offer_withdrawn, undone, key):
    before = offer_withdrawn(key, "NEW.amount")
    undone()
    assert db.dump() == before


@pytest.mark.parametrize("key", ["item int PRIMARY KEY", "id {serial}, item int"])
def test_an_expiry_comes_back_beside_a_total(db, offer_withdrawn, undone, key):
    before = offer_withdrawn(key, "NEW.amount", *TOTAL)
    undone()
    assert db.dump() == before


@pytest.mark.parametrize("amount", ["NEW.amount", "(SELECT sum(amount) FROM orders)"])
def test_the_same_time_in_another_table_does_not_vouch_for_a_new_one(
    world, db, offer_withdrawn, amount
):
    db.write("CREATE TABLE carts (id int PRIMARY KEY, n int, kept timestamp)")
    db.write("INSERT INTO carts VALUES (1, 0, NULL)")
    count = kept_by("orders", "UPDATE carts SET n = n {sign} 1")
    offer_withdrawn("item int PRIMARY KEY", amount, *count)
    start_a_second()
    db.write(f"UPDATE carts SET kept = {IN_A_WEEK[db.engine]}")
    [action] = world.roll_back().actions
    [(is_renewed,)] = db.rows("SELECT until >= kept FROM offers, carts")
    assert not is_renewed or "a new time in 'until'" in action.verification


def test_nor_does_the_same_time_in_another_row(world, db, live):
    best = BEST.replace("customer int", "customer int PRIMARY KEY")
    live(SHOP + best, *kept_by("orders", rebuild_best(db)))
    start_a_second()
    db.write(f"{order(3)}; {order(4, customer=2)}")
    before = db.rows("SELECT * FROM best WHERE customer = 1")
    world.do("DELETE FROM orders")
    start_a_second()
    db.write("INSERT INTO orders (id, customer, amount) VALUES (5, 2, 1)")
    [action] = world.roll_back().actions
    is_restored = db.rows("SELECT * FROM best WHERE customer = 1") == before
    assert is_restored or "a new time in 'until'" in action.verification


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
@pytest.mark.parametrize(
    ("key", "status", "offers"),
    [("item int PRIMARY KEY", "rolled_back", [("2199-06-06",)]), ("item int", "conflict", [])],
)
def test_a_default_that_reads_a_row_is_no_expiry(world, db, live, key, status, offers):
    live(
        f"{SHOP} CREATE FUNCTION due() RETURNS date LANGUAGE sql AS 'SELECT due FROM customers';"
        f"CREATE TABLE offers ({key}, until date DEFAULT due())",
        Trigger("AFTER INSERT", "orders", "INSERT INTO offers (item) VALUES (NEW.id)"),
        Trigger("AFTER DELETE", "orders", "DELETE FROM offers WHERE item = OLD.id"),
    )
    db.write(order(3))
    world.do("DELETE FROM orders WHERE id = 3")
    db.write("UPDATE customers SET due = '2199-06-06'")
    assert (world.roll_back().status, db.rows("SELECT until::text FROM offers")) == (status, offers)


def test_an_expiry_that_may_come_from_rows_is_not_renewed_in_silence(world, db, offer_withdrawn):
    before = offer_withdrawn("item int PRIMARY KEY", "(SELECT sum(amount) FROM orders)")
    [action] = world.roll_back().actions
    # On a slow machine the preview comes a second later, and then shows that it is the clock's.
    assert db.dump() == before or "a new time in 'until'" in action.verification


def test_nor_is_one_in_a_row_that_the_action_rebuilt_just_as_it_was(world, db, live):
    live(SHOP + BEST, *kept_by("orders", rebuild_best(db)))
    start_a_second()
    db.write(f"{order(3)}; {order(4, customer=2)}")
    before = db.rows("SELECT * FROM best ORDER BY customer")
    world.do(order(5))
    time.sleep(1.05)
    [action] = world.roll_back().actions
    assert not action.verified or db.rows("SELECT * FROM best ORDER BY customer") == before


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
def test_a_time_that_chooses_the_row_is_no_expiry(world, db, live):
    second = "date_trunc('second', now())"
    count = (
        f"UPDATE tally SET n = n {{sign}} 1 WHERE at = {second}; "
        f"IF NOT FOUND THEN INSERT INTO tally VALUES ({second}, {{sign}} 1); END IF; "
        "DELETE FROM tally WHERE n = 0"
    )
    live(SHOP + "CREATE TABLE tally (at timestamptz, n int)", *kept_by("orders", count))
    start_a_second()
    db.write(order(3))
    world.do("DELETE FROM orders WHERE id = 3")
    db.write(order(4))
    time.sleep(1.05)
    world.roll_back()
    assert db.rows("SELECT at FROM tally GROUP BY at HAVING count(*) > 1") == []


def test_a_new_stamp_in_the_actions_own_row_does_not_vouch_for_another_time(world, db, live):
    now = "CURRENT_TIMESTAMP" if db.engine == "sqlite" else "date_trunc('second', now())"
    offer = f"INSERT INTO offers SELECT id, {now} FROM orders WHERE id = NEW.id AND amount > 0"
    db.write(f"{SHOP} CREATE TABLE offers (item int PRIMARY KEY, issued timestamp)")
    db.compute("orders", "updated_at", now)
    renew = f"DELETE FROM offers WHERE item = OLD.id; {offer}"
    live("SELECT 1", Trigger("AFTER UPDATE OF amount", "orders", renew))
    start_a_second()
    db.write("UPDATE orders SET amount = 5")
    before = db.dump()
    world.do("UPDATE orders SET amount = 0")
    time.sleep(1.05)
    [action] = world.roll_back().actions
    assert db.dump() == before or "a new time in 'issued'" in action.verification


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
def test_a_date_that_an_update_returns_is_no_expiry(world, db, live):
    offer = (
        "DECLARE day date; BEGIN "
        "UPDATE customers SET total = total + NEW.amount RETURNING due INTO day; "
        "INSERT INTO offers VALUES (NEW.id, day, now()); END"
    )
    live(
        SHOP + "CREATE TABLE offers (item int PRIMARY KEY, until date, created_at timestamp)",
        Trigger("AFTER INSERT", "orders", offer),
        Trigger("AFTER DELETE", "orders", "UPDATE customers SET total = total - OLD.amount"),
        Trigger("AFTER DELETE", "orders", "DELETE FROM offers WHERE item = OLD.id"),
    )
    db.write(order(3))
    world.do("DELETE FROM orders WHERE id = 3")
    db.write("UPDATE customers SET due = '2199-06-06'")
    world.roll_back()
    assert db.rows("SELECT until::text FROM offers") == [("2199-06-06",)]


def test_a_date_that_a_chain_of_triggers_copies_is_no_expiry(world, db, live, undone):
    remind = (
        "DELETE FROM reminders WHERE customer = OLD.id; "
        "INSERT INTO reminders SELECT NEW.id, NEW.due, CURRENT_TIMESTAMP WHERE NEW.total > 0"
    )
    live(
        f"{SHOP} CREATE TABLE reminders (customer int PRIMARY KEY, due date, created_at timestamp);"
        "INSERT INTO reminders VALUES (1, '2199-01-01', '2020-01-01 09:00:00')",
        *TOTAL,
        Trigger("AFTER UPDATE", "customers", remind),
    )
    world.do("DELETE FROM orders")
    db.write("UPDATE customers SET due = '2199-06-06'")
    undone()
    assert db.rows("SELECT customer FROM reminders WHERE due = '2199-06-06'") == [(1,)]
