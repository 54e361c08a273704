"""Undo is a three-way merge: it keeps what others did since, or refuses."""

import pytest

from safety_ledger.infrastructure.resources.sqlite.undo import restore
from support.sqlite_oracle import SqliteFile

RENAME = "UPDATE customers SET name = 'ours' WHERE id = 1"
ADD = "INSERT INTO customers VALUES (4, 'four', NULL, 0)"
DELETE = "DELETE FROM customers WHERE id = 2"

MERGES = {
    "an unrelated table": (DELETE, "INSERT INTO other VALUES (1, 'theirs')"),
    "another column": (RENAME, "UPDATE customers SET n = 5 WHERE id = 1"),
    "a new child of an updated row": (RENAME, "INSERT INTO orders VALUES (20, 1, 0)"),
    "an added column": (DELETE, "ALTER TABLE customers ADD vip DEFAULT 'no'"),
    "an added column on an inserted row": (ADD, "ALTER TABLE customers ADD vip REAL DEFAULT 1"),
    "a dropped column that the action left alone": (RENAME, "ALTER TABLE customers DROP n"),
    "a new trigger": (
        DELETE,
        "CREATE TRIGGER t AFTER INSERT ON customers BEGIN INSERT INTO other VALUES (9, ''); END",
    ),
}


@pytest.mark.parametrize(("ours", "theirs"), MERGES.values(), ids=MERGES)
def test_later_work_that_does_not_collide_stays(world, shop, tmp_path, ours, theirs):
    twin = SqliteFile(tmp_path / "twin.db")
    twin.path.write_bytes(shop.path.read_bytes())
    world.do(ours)
    shop.write(theirs)
    twin.write(theirs)
    assert world.roll_back().status == "rolled_back"
    assert shop.dump() == twin.dump()


CONFLICTS = {
    "the same column": (
        RENAME,
        "UPDATE customers SET name = 'theirs' WHERE id = 1",
        ("customers", "1", "name"),
    ),
    "an updated row is gone": (
        RENAME,
        "DELETE FROM customers WHERE id = 1",
        ("customers", "1", None),
    ),
    "an inserted row is edited": (
        ADD,
        "UPDATE customers SET n = 1 WHERE id = 4",
        ("customers", "4", "n"),
    ),
    "an inserted row gets a child": (
        ADD,
        "INSERT INTO orders VALUES (20, 4, 0)",
        ("customers", "4", "customer_id"),
    ),
    "a child in a new untyped table": (
        ADD,
        "CREATE TABLE tags (c REFERENCES CUSTOMERS ON DELETE CASCADE); "
        "INSERT INTO tags VALUES ('4')",
        ("customers", "4", "c"),
    ),
    "an added column is filled in": (
        ADD,
        "ALTER TABLE customers ADD vip; UPDATE customers SET vip = 1",
        ("customers", "4", "vip"),
    ),
    "the key is in use": (
        DELETE,
        "INSERT INTO customers VALUES (2, 'new', NULL, 0)",
        ("customers", "2", "id"),
    ),
    "a unique value is in use": (
        DELETE,
        "UPDATE customers SET email = '2@example.com' WHERE id = 3",
        ("customers", "2", "email"),
    ),
    "the parent is gone": (
        "DELETE FROM orders WHERE id = 12",
        DELETE,
        ("orders", "12", "customer_id"),
    ),
    "a column is dropped": (DELETE, "ALTER TABLE customers DROP n", ("customers", "2", "n")),
    "a changed column is dropped": (
        RENAME,
        "ALTER TABLE customers DROP name",
        ("customers", "1", "name"),
    ),
    "the table is renamed": (DELETE, "ALTER TABLE orders RENAME TO sales", ("orders", None, None)),
    "a changed key gets a child": (
        "UPDATE customers SET id = 9 WHERE id = 3",
        "INSERT INTO orders VALUES (20, 9, 0)",
        ("customers", "3", "customer_id"),
    ),
}


@pytest.mark.parametrize(("ours", "theirs", "named"), CONFLICTS.values(), ids=CONFLICTS)
def test_later_work_that_collides_is_a_conflict(world, shop, ours, theirs, named):
    world.do(ours)
    shop.write(theirs)
    now = shop.dump()
    report = world.roll_back()
    assert [(it.collection, it.key, it.column) for it in report.conflicts] == [named]
    assert (report.status, shop.dump()) == ("conflict", now)
    assert all(name in report.conflicts[0].reason for name in named if name)


@pytest.mark.parametrize("twin", ["CREATE TABLE ärzte (Ü UNIQUE)", "ALTER TABLE Ärzte ADD ü"])
def test_a_reference_is_not_taken_for_one_to_a_name_in_another_accented_case(world, guard, twin):
    db = guard(
        f"CREATE TABLE Ärzte (Ü UNIQUE); CREATE TABLE visits (v REFERENCES Ärzte (Ü)); {twin}"
    )
    world.do("INSERT INTO Ärzte (Ü) VALUES (1)")
    db.write("INSERT INTO visits VALUES (1)")
    now = db.dump()
    assert (world.roll_back().status, db.dump()) == ("conflict", now)


def test_the_run_that_added_a_child_is_named(world, shop):
    world.do(ADD)
    world.do("INSERT INTO orders VALUES (20, 4, 0)", run="theirs")
    assert [it.other_run_id for it in world.roll_back().conflicts] == ["theirs"]


TRIGGERED = """
CREATE TABLE t (id INTEGER PRIMARY KEY, a, b, updated_at);
INSERT INTO t VALUES (1, 0, 0, '2020-01-01');
CREATE TRIGGER touch AFTER UPDATE OF a ON t BEGIN UPDATE t SET updated_at = datetime('now'); END;
CREATE TABLE totals (id INTEGER PRIMARY KEY, total); INSERT INTO totals VALUES (1, 0);
CREATE TABLE sales (amount);
CREATE TRIGGER sum AFTER INSERT ON sales BEGIN UPDATE totals SET total = total + new.amount; END;
"""


@pytest.mark.parametrize(
    ("clock", "status", "a"), [("'2999-01-01'", "rolled_back", 0), ("NULL", "conflict", 1)]
)
def test_a_clock_that_ticked_again_keeps_the_later_time(world, guard, clock, status, a):
    db = guard(TRIGGERED)
    world.do("UPDATE t SET a = 1")
    db.write(f"UPDATE t SET b = 1, updated_at = {clock}")
    assert world.roll_back().status == status
    assert db.rows(f"SELECT a, b, updated_at IS {clock} FROM t") == [(a, 1, 1)]


def test_a_total_that_only_rises_is_a_conflict_once_it_has_moved_on(world, guard):
    db = guard(TRIGGERED)
    world.do("INSERT INTO sales VALUES (5)")
    db.write("INSERT INTO sales VALUES (7)")
    assert [it.column for it in world.roll_back().conflicts] == ["total"]


def test_keyless_rows_are_found_after_a_vacuum(world, guard):
    db = guard("CREATE TABLE t (v); INSERT INTO t VALUES ('gone'), ('a'), ('b')")
    before = db.contents()
    world.do("DELETE FROM t WHERE v = 'gone'")
    world.do("UPDATE t SET v = 'b' WHERE v = 'a'")
    world.do("INSERT INTO t VALUES ('b')")
    db.write("VACUUM")
    assert (world.roll_back().status, db.contents()) == ("rolled_back", before)


def test_a_keyless_rows_twin_is_not_taken_for_it(world, guard):
    db = guard("CREATE TABLE t (v); INSERT INTO t VALUES ('x')")
    world.do("INSERT INTO t VALUES ('x')")
    db.write("UPDATE t SET v = 'theirs' WHERE rowid = 2")
    assert world.roll_back().status == "conflict"


def test_a_value_that_the_table_would_now_alter_is_not_called_restored(world, guard):
    db = guard("CREATE TABLE t (id INTEGER PRIMARY KEY, zip TEXT); INSERT INTO t VALUES (1, '007')")
    world.do("DELETE FROM t")
    db.write("DROP TABLE t; CREATE TABLE t (id INTEGER PRIMARY KEY, zip INT)")
    assert (world.roll_back().status, db.rows("SELECT * FROM t")) == ("conflict", [])


def test_an_undo_that_misses_a_row_does_not_commit(world, shop, monkeypatch):
    world.do("UPDATE customers SET n = 1")
    now = shop.dump()
    monkeypatch.setattr(restore.Restoration, "_update", lambda self: None)
    assert (world.roll_back().status, shop.dump()) == ("conflict", now)


@pytest.mark.parametrize(("also", "status"), [("", "conflict"), (", b = 1", "rolled_back")])
def test_a_time_that_was_the_whole_point_is_no_mere_clock(world, guard, also, status):
    db = guard(TRIGGERED)
    world.do(f"UPDATE t SET updated_at = datetime('now') {also}")
    db.write("UPDATE t SET a = 5; UPDATE t SET updated_at = datetime('now', '+7 days')")
    assert world.roll_back().status == status
