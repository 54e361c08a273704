"""What triggers keep, where it is a time, or where the action's own rows have been edited since."""

import time

import pytest

from support.live_database import Trigger, doubt_of, kept_by

SHOP = """
    CREATE TABLE customers (id int PRIMARY KEY, note text, latest {type}, total int);
    CREATE TABLE orders (
        id int PRIMARY KEY, customer int REFERENCES customers, amount int,
        placed {type} DEFAULT CURRENT_{type}, status text DEFAULT 'open');
    INSERT INTO customers VALUES (1, 'a', '2020-02-02', 30), (2, 'b', NULL, 0);
    INSERT INTO orders VALUES (1, 1, 10, '2020-01-01', 'open'), (2, 1, 20, '2020-02-02', 'open');
"""
DAYS = SHOP.format(type="DATE")
MAXIMUM = "(SELECT max(placed) FROM orders WHERE customer = customers.id)"
LATEST = f"UPDATE customers SET latest = {MAXIMUM} WHERE id = {{row}}.customer"
OPEN = kept_by(
    "orders",
    "UPDATE customers SET total = total {sign} {row}.amount "
    "WHERE id = {row}.customer AND {row}.status = 'open'",
)
NO_REOPENING = Trigger(
    "BEFORE UPDATE", "orders", refuses_if="OLD.status <> 'open' AND NEW.status = 'open'"
)
ONLY_FALLS = Trigger(
    "AFTER UPDATE OF status",
    "orders",
    "UPDATE customers SET total = total - NEW.amount "
    "WHERE id = NEW.customer AND OLD.status = 'open'",
)
VOID = "UPDATE orders SET status = 'void' WHERE id = 2"
CORRECTION = "UPDATE orders SET amount = 25 WHERE id = 2"
NOTE = "UPDATE customers SET note = 'vip' WHERE id = 1"


def order(id, amount=5):
    return f"INSERT INTO orders (id, customer, amount) VALUES ({id}, 1, {amount})"


def together(world, *statements):
    script = {"script": "; ".join(statements)}
    done = world.approve(world.agent.propose("db", "transaction", script, run_id="run"))
    assert done.status == "executed"


@pytest.mark.parametrize("only_if", ["", f" AND coalesce(latest <> {MAXIMUM}, true)"])
@pytest.mark.parametrize(
    ("type", "later"),
    [
        ("DATE", order(4)),
        ("TIMESTAMP", "INSERT INTO orders VALUES (4, 1, 5, '2021-05-05', 'open')"),
        ("TIMESTAMP", "DELETE FROM orders WHERE id = 2"),
    ],
    ids=["another that day", "a backdated one", "the one before is deleted"],
)
def test_the_latest_orders_time_is_worked_out_again(world, db, live, undone, type, later, only_if):
    live(SHOP.format(type=type), *kept_by("orders", LATEST + only_if))
    world.do(order(3))
    db.write(later)
    undone()
    assert db.one("SELECT latest FROM customers WHERE id = 1") == db.one(
        "SELECT max(placed) FROM orders"
    )


def test_two_latest_days_that_changed_places_are_each_worked_out_again(world, db, live, undone):
    live(DAYS, *kept_by("orders", LATEST))
    db.write(f"INSERT INTO orders VALUES (3, 2, 5, '2020-02-02', 'open'); {order(4)}")
    other = "INSERT INTO orders (id, customer) VALUES ({}, 2)"
    together(world, "DELETE FROM orders WHERE id = 4", other.format(5))
    db.write(f"{order(6)}; {other.format(7)}")
    undone()
    today = db.one("SELECT placed FROM orders WHERE id = 7")
    assert db.rows("SELECT latest FROM customers") == [(today,), (today,)]


@pytest.mark.parametrize("later", [order(4), "DELETE FROM orders WHERE id = 2"])
def test_a_latest_day_in_a_rebuilt_row_with_no_key_is_never_stale(world, db, live, later):
    wanted = "SELECT customer, max(placed) FROM orders GROUP BY customer"
    live(
        DAYS + f"CREATE TABLE latest (customer int, day date); INSERT INTO latest {wanted}",
        *kept_by("orders", f"DELETE FROM latest WHERE customer = 1; INSERT INTO latest {wanted}"),
    )
    world.do(order(3))
    db.write(later)
    is_told_apart = db.engine == "sqlite" or later == order(4)
    assert world.roll_back().status == ("rolled_back" if is_told_apart else "conflict")
    assert db.rows("SELECT * FROM latest") == db.rows(wanted)


def summarised(db, key):
    """A latest day beside a stamp, in a row that goes when its group is empty."""
    group = "FROM orders WHERE customer = {row}.customer GROUP BY customer"
    rebuild = (
        "DELETE FROM summary WHERE customer = {row}.customer; "
        "INSERT INTO summary (customer, day, updated_at) "
        f"SELECT customer, max(placed), CURRENT_TIMESTAMP {group}"
    )
    table = f"CREATE TABLE summary ({key.format(serial=db.serial)}, day date, updated_at timestamp)"
    first = "INSERT INTO summary (customer, day) VALUES (1, '2020-02-02')"
    return f"{DAYS}{table}; {first}", *kept_by("orders", rebuild)


def test_a_day_to_come_is_no_stamp_though_one_is_beside_it(world, db, live, undone):
    live(*summarised(db, "customer int PRIMARY KEY"))
    db.write("INSERT INTO orders VALUES (3, 2, 5, '2199-01-01', 'open')")
    world.do("UPDATE orders SET customer = 1 WHERE id = 3")
    db.write("UPDATE orders SET placed = '2199-02-02' WHERE id = 3")
    undone()
    assert db.rows("SELECT customer FROM summary WHERE day = '2199-02-02'") == [(2,)]


@pytest.mark.parametrize("key", ["customer int", "id {serial}, customer int"])
def test_a_redo_gives_a_row_that_triggers_made_its_first_stamp(world, db, live, undone, key):
    live(*summarised(db, key))
    world.do("INSERT INTO orders VALUES (3, 2, 5, '2020-01-01', 'open')")
    made = db.rows("SELECT * FROM summary ORDER BY customer")
    undone()
    time.sleep(1.05)  # SQLite's clock counts seconds.
    assert world.reviewer.redo("run").status == "redone"
    assert db.rows("SELECT * FROM summary ORDER BY customer") == made


@pytest.mark.parametrize("key", ["customer int PRIMARY KEY", "id {serial}, customer int"])
def test_a_stamp_of_the_same_second_as_the_preview_comes_back(world, db, live, undone, key):
    live(*summarised(db, key))
    db.write("INSERT INTO orders VALUES (3, 2, 5, '2020-01-01', 'open')")
    before = db.rows("SELECT * FROM summary ORDER BY customer")
    world.do("DELETE FROM orders WHERE id = 3")
    time.sleep(1.05)
    undone()
    assert db.rows("SELECT * FROM summary ORDER BY customer") == before


@pytest.mark.parametrize("day", ["'2031-06-06'", "CURRENT_DATE"])
@pytest.mark.parametrize("is_stamped", [False, True])
def test_a_restored_row_with_a_stale_copy_of_a_date_is_not_verified(
    world, db, live, refused, is_stamped, day
):
    stamp = ", changed = CURRENT_TIMESTAMP" * is_stamped
    copy = "UPDATE orders SET placed = (SELECT latest FROM customers WHERE id = customer)"
    live(
        DAYS + "ALTER TABLE orders ADD changed timestamp; UPDATE orders SET placed = '2020-02-02'",
        Trigger("AFTER INSERT", "orders", f"{copy}{stamp} WHERE id = NEW.id"),
    )
    world.do("DELETE FROM orders WHERE id = 2")
    db.write(f"UPDATE customers SET latest = {day}")
    reason = doubt_of(world.roll_back()) if is_stamped else refused().reason
    assert "'placed'" in reason


def test_a_redo_does_not_pass_over_a_date_that_only_rises(world, db, live):
    rise = "UPDATE customers SET latest = NEW.placed WHERE id = 1 AND latest < NEW.placed"
    live(DAYS, Trigger("AFTER INSERT", "orders", rise))
    world.do("INSERT INTO orders VALUES (4, 1, 5, '2020-01-15', 'open')")
    world.roll_back()
    db.write("UPDATE customers SET latest = '2020-01-01' WHERE id = 1")
    assert "'latest'" in world.reviewer.redo("run").conflicts[0].reason


def test_a_time_that_only_rises_is_no_stamp_whatever_its_name(world, db, live):
    rise = "UPDATE customers SET modified = NEW.placed WHERE id = 1 AND modified < NEW.placed"
    live(
        SHOP.format(type="TIMESTAMP") + "ALTER TABLE customers RENAME latest TO modified",
        Trigger("AFTER INSERT", "orders", rise),
    )
    world.do("INSERT INTO orders VALUES (3, 1, 5, '2022-05-05 11:00:00', 'open')")
    db.write("INSERT INTO orders VALUES (4, 1, 5, '2021-05-05 09:00:00', 'open')")
    assert "'modified'" in doubt_of(world.roll_back())


def test_a_total_in_a_row_that_the_transaction_also_edited_keeps_a_correction(
    world, db, live, undone
):
    live(DAYS, *OPEN)
    together(world, VOID, NOTE)
    db.write(CORRECTION)
    undone()
    assert db.rows("SELECT note, total FROM customers WHERE id = 1") == [("a", 35)]


def test_a_maximum_in_such_a_row_may_have_risen_since(world, db, live, undone):
    live(DAYS, *kept_by("orders", LATEST))
    together(world, order(3), NOTE)
    db.write("INSERT INTO orders VALUES (4, 1, 5, '2199-01-01', 'open')")
    undone()
    assert db.rows("SELECT note FROM customers WHERE latest = '2199-01-01'") == [("a",)]


@pytest.mark.parametrize("is_chosen", [False, True])
def test_such_a_total_still_counts_an_order_that_stays(world, db, live, is_chosen):
    live(DAYS, *OPEN)
    together(world, order(3, 100), order(4, 7), NOTE)
    db.write("UPDATE orders SET placed = '2021-01-01' WHERE id = 4")
    report = world.settle({"4": "now"}) if is_chosen else world.roll_back(on_conflict="skip_items")
    assert doubt_of(report) is None
    assert db.rows("SELECT note, total FROM customers WHERE id = 1") == [("a", 37)]


@pytest.mark.parametrize("is_edited", [False, True])
@pytest.mark.parametrize("triggers", [[*OPEN, NO_REOPENING], [ONLY_FALLS]], ids=["rule", "one way"])
def test_a_total_that_cannot_be_asked_for_is_doubted_once_its_row_is_edited(
    world, db, live, triggers, is_edited
):
    live(DAYS, *triggers)
    world.do(VOID)
    if is_edited:
        db.write(CORRECTION)
    assert bool(doubt_of(world.roll_back())) == is_edited


def test_so_is_one_after_a_choice_to_overwrite(world, db, live):
    live(DAYS, *OPEN, NO_REOPENING)
    world.do(VOID)
    db.write("UPDATE orders SET status = 'paid' WHERE id = 2")
    assert "refuse a reversal" in doubt_of(world.settle({"2": "before"}))


def test_so_is_a_column_that_is_computed_in_the_row_itself(world, db, live):
    live(DAYS + "ALTER TABLE orders ADD due int", NO_REOPENING)
    db.compute("orders", "due", "CASE WHEN NEW.status = 'open' THEN NEW.amount ELSE 0 END")
    world.do(VOID)
    db.write(CORRECTION)
    assert "refuse a reversal" in doubt_of(world.roll_back())


def test_so_is_a_copy_that_the_triggers_deleted_and_would_not_make_again(world, db, live):
    live(
        DAYS + "CREATE TABLE copies (id int PRIMARY KEY, amount int);"
        "INSERT INTO copies SELECT id, amount FROM orders",
        Trigger("AFTER INSERT", "orders", "INSERT INTO copies VALUES (NEW.id, NEW.amount)"),
        Trigger(
            "AFTER UPDATE", "orders", "DELETE FROM copies WHERE id = NEW.id AND NEW.status = 'void'"
        ),
    )
    world.do(VOID)
    db.write(CORRECTION)
    assert "a row of copies" in doubt_of(world.roll_back())


@pytest.fixture
def counted_by_period(world, db, live):
    count = "UPDATE usage SET n = n + NEW.amount - OLD.amount WHERE p = (SELECT p FROM period)"
    live(
        DAYS + "CREATE TABLE period (p int); INSERT INTO period VALUES (1);"
        "CREATE TABLE usage (p int PRIMARY KEY, n int); INSERT INTO usage VALUES (1, 30), (2, 0)",
        Trigger("AFTER UPDATE OF amount", "orders", count),
    )
    world.do("UPDATE orders SET amount = amount + 100")
    db.write("UPDATE period SET p = 2")


@pytest.mark.usefixtures("counted_by_period")
@pytest.mark.parametrize("edit", ["status = 'sent'", "amount = 500"])
def test_a_reversal_that_is_counted_under_another_period_is_not_verified(world, db, edit):
    db.write(f"UPDATE orders SET {edit} WHERE id = 1")
    assert "its reversal in others" in doubt_of(world.roll_back(on_conflict="skip_items"))


@pytest.mark.usefixtures("counted_by_period")
def test_nor_is_one_that_is_counted_nowhere(world, db):
    db.write("DELETE FROM usage WHERE p = 2")
    assert "do not count its reversal" in doubt_of(world.roll_back())


@pytest.mark.usefixtures("counted_by_period")
def test_a_row_that_was_put_back_does_not_explain_another_period(db, refused):
    db.write("UPDATE orders SET amount = 10 WHERE id = 1")
    assert refused().collection == "usage"


def test_a_row_that_moved_explains_another_customer(world, db, live, undone):
    total = "(SELECT coalesce(sum(amount), 0) FROM orders WHERE customer = customers.id)"
    keep = f"UPDATE customers SET total = {total} WHERE id = {{row}}.customer"
    live(DAYS, *kept_by("orders", keep))
    world.do(CORRECTION)
    db.write("UPDATE orders SET customer = 2 WHERE id = 2")
    undone()
    assert db.rows("SELECT total FROM customers ORDER BY id") == [(10,), (20,)]
