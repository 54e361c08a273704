"""Undoing a migration keeps what others have done since, or refuses."""

import pytest

from support.busy_writer import writing

NOTELESS = "total REAL", "id, user_id, total"


@pytest.mark.parametrize(
    ("script", "later", "words"),
    [
        ("CREATE TABLE t (n)", "INSERT INTO t VALUES (1)", "put rows in t"),
        ("CREATE TABLE t AS SELECT 1 n", "UPDATE t SET n = 2", "put in t were changed"),
        ("CREATE TABLE t (n)", "ALTER TABLE t ADD m", "table t has been changed"),
        ("CREATE TABLE t (n)", "CREATE INDEX i ON t (n)", "keep the index i"),
        ("CREATE TABLE t (n)", "CREATE VIEW v AS SELECT * FROM t", "view v would fail"),
        ("CREATE TABLE t (n PRIMARY KEY)", "CREATE TABLE c (n REFERENCES t)", "table c would fail"),
        ("ALTER TABLE users ADD n DEFAULT 1", "UPDATE users SET n = 2", "put values in users.n"),
        ("ALTER TABLE users ADD n", "CREATE INDEX i ON users (n)", "index i"),
        ("ALTER TABLE users ADD n", "ALTER TABLE users DROP n", "dropped or renamed"),
        (
            "ALTER TABLE users ADD n",
            "ALTER TABLE users RENAME n TO old; ALTER TABLE users ADD n",
            "made again",
        ),
        ("DROP TABLE visits", "CREATE TABLE visits (n)", "made again"),
        ("DROP VIEW spenders; DROP TABLE orders", "DELETE FROM users WHERE id = 2", "users 2"),
        ("ALTER TABLE users RENAME TO people", "CREATE TABLE users (n)", "already another"),
        ("ALTER TABLE users DROP fax", "ALTER TABLE users ADD fax", "duplicate column"),
        ("ALTER TABLE users DROP fax", "ALTER TABLE users RENAME photo TO p", "has been changed"),
        (
            "ALTER TABLE visits DROP seconds",
            "ALTER TABLE visits RENAME TO old; CREATE TABLE visits (page TEXT)",
            "not the one",
        ),
        (
            "ALTER TABLE visits RENAME TO t",
            "ALTER TABLE t RENAME TO old; CREATE TABLE t (n)",
            "not the one",
        ),
        (
            "ALTER TABLE visits RENAME page TO p",
            "ALTER TABLE visits RENAME p TO old; ALTER TABLE visits ADD p TEXT",
            "made again",
        ),
        ("DROP INDEX by_user", "ALTER TABLE orders RENAME user_id TO u", "column 'user_id'"),
        ("PRAGMA user_version = 1", "PRAGMA user_version = 2", "has been changed"),
    ],
)
def test_later_work_that_is_in_the_way_is_a_conflict(shop, script, later, words):
    shop.do(script)
    shop.db.write(later)
    assert words in shop.refused()


@pytest.mark.parametrize(
    ("how", "later", "words"),
    [
        (["total REAL, note, n", "*, 0"], "UPDATE orders SET n = 1", "put values in orders.n"),
        (["total REAL, note, n", "*, 0"], 'CREATE INDEX i ON orders ("n")', "keep the index i"),
        (["total REAL, note, n", "*, 0"], 'CREATE VIEW v AS SELECT "n" FROM orders', "view v"),
        (["total REAL, memo"], "UPDATE orders SET memo = NULL", "put values in orders.memo"),
        (
            ["total REAL, memo DEFAULT 'x'"],
            "INSERT INTO orders (total) VALUES (1)",
            "put values in orders.memo",
        ),
        (["total TEXT, note"], "UPDATE orders SET total = '1.10'", "earlier type without loss"),
        (
            ["total REAL, note", "*", "WHERE id > 10"],
            "INSERT INTO orders VALUES (10, 1, 1, 1)",
            "UNIQUE",
        ),
    ],
)
def test_the_same_goes_for_a_rebuilt_table(shop, rebuild, how, later, words):
    shop.do(rebuild(*how))
    shop.db.write(later)
    assert words in shop.refused()


def test_a_dropped_column_comes_back_among_later_rows_columns_and_indexes(shop, rebuild):
    shop.do(rebuild(*NOTELESS))
    shop.db.write(
        "ALTER TABLE orders ADD paid DEFAULT 0; CREATE INDEX i ON orders (paid);"
        "INSERT INTO orders VALUES (13, 3, 4, 1); UPDATE orders SET total = 2 WHERE id = 10;"
        "DELETE FROM orders WHERE id = 11"
    )
    report = shop.roll_back()
    assert shop.db.rows("SELECT * FROM orders INDEXED BY i ORDER BY paid, id") == [
        (10, 1, 2, 1, 0),
        (12, 2, 0.5, 1.0, 0),
        (13, 3, 4, None, 1),
    ]
    assert "not restored: 1 row of orders" in " ".join(report.notes)
    assert (report.status, report.actions[0].verified) == ("rolled_back", False)


def test_a_later_row_that_a_restored_column_needs_a_value_for_is_a_conflict(shop):
    shop.db.write("CREATE TABLE t (id INTEGER PRIMARY KEY, a NOT NULL, b NOT NULL DEFAULT 5)")
    shop.do("ALTER TABLE t DROP a", "a")
    shop.do("ALTER TABLE t DROP b", "b")
    shop.db.write("INSERT INTO t VALUES (1)")
    shop.undone("b")
    assert shop.db.rows("SELECT * FROM t") == [(1, 5)]
    assert "NOT NULL constraint failed: t.a" in shop.refused("a")


@pytest.mark.parametrize(
    ("script", "later", "words"),
    [
        (
            NOTELESS,
            "DELETE FROM orders WHERE id = 12; INSERT INTO orders VALUES (NULL, 1, 9)",
            "another row",
        ),
        (
            ["total, note", "id, user_id, total * 100, note"],
            "UPDATE orders SET total = 5",
            "converted",
        ),
        (
            ["total, note", "id, user_id, total * 100, note"],
            "INSERT INTO orders (total) VALUES (9)",
            "converted",
        ),
        (
            "ALTER TABLE visits DROP seconds",
            "UPDATE visits SET page = 'x'",
            "no key to be found by",
        ),
    ],
)
def test_what_cannot_be_known_is_not_called_verified(shop, rebuild, script, later, words):
    shop.do(script if isinstance(script, str) else rebuild(*script))
    shop.db.write(later)
    [action] = shop.roll_back().actions
    assert (action.verified, words in str(action.verification)) == (False, True)
    assert shop.db.rows("SELECT note FROM orders WHERE total = 9") in ([], [(None,)])


@pytest.mark.parametrize("between", ["SELECT 1", "VACUUM"])
def test_earlier_actions_on_a_restored_table_still_roll_back(shop, rebuild, between):
    first = shop.state()
    shop.do("DELETE FROM orders WHERE id = 10; UPDATE visits SET seconds = 1", "rows")
    shop.do(rebuild(*NOTELESS), "rebuild")
    shop.do("UPDATE orders SET total = 3", "more")
    shop.do("DROP VIEW spenders; DROP TABLE orders; DROP TABLE visits", "drop")
    for run in ("drop", "more", "rebuild"):
        shop.undone(run)
    shop.db.write(between)
    shop.undone("rows")
    assert shop.state() == first


def test_a_key_that_was_given_out_meanwhile_is_not_given_out_again(shop):
    shop.do("ALTER TABLE users DROP fax")
    shop.db.write("INSERT INTO users (name) VALUES ('d'); DELETE FROM users WHERE name = 'd'")
    shop.undone()
    assert shop.db.rows("SELECT seq FROM sqlite_sequence") == [(5,)]


def test_nor_is_one_of_a_table_that_had_never_held_a_row(shop):
    shop.db.write("CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, n)")
    shop.do("ALTER TABLE t DROP n")
    shop.db.write("INSERT INTO t VALUES (7); DELETE FROM t")
    shop.undone()
    assert shop.db.rows("SELECT seq FROM sqlite_sequence WHERE name = 't'") == [(7,)]


def test_rows_that_look_alike_each_get_their_own_value_back(shop):
    shop.db.write("UPDATE visits SET seconds = NULL WHERE rowid = 1")
    shop.do("ALTER TABLE visits DROP seconds")
    shop.undone()
    assert shop.db.rows("SELECT rowid FROM visits WHERE seconds") == [(2,)]

    shop.do("ALTER TABLE visits DROP seconds", "again")
    shop.db.write("DELETE FROM visits WHERE rowid = 2")
    [action] = shop.roll_back("again").actions
    assert (action.verified, "only looks like" in action.verification) == (False, True)


def test_each_later_row_gets_the_default_that_an_insert_would_give_it(shop):
    shop.db.write(
        "CREATE TABLE t (n, token NOT NULL DEFAULT (randomblob(16)), "
        "price DECIMAL NOT NULL DEFAULT '0.00')"
    )
    shop.do("ALTER TABLE t DROP token; ALTER TABLE t DROP price")
    shop.db.write("INSERT INTO t VALUES (1), (2)")
    shop.undone()
    assert shop.db.rows("SELECT count(DISTINCT token), max(price) FROM t") == [(2, 0)]


def test_a_busy_table_is_rebuilt_on_one_approval_and_loses_no_write(shop, rebuild):
    written = []

    def write():
        shop.db.write_meanwhile("INSERT INTO orders (user_id, total) VALUES (3, 2)")
        written.append(None)

    with writing(write) as wait_for_a_write:
        action = shop.propose(rebuild("total TEXT", "id, user_id, total"))
        wait_for_a_write()
        assert shop.world.approve(action).status == "executed"
        wait_for_a_write()
        shop.undone()
    assert shop.db.rows("SELECT total, note, count(*) FROM orders WHERE user_id = 3") == [
        (2.0, None, len(written))
    ]
    assert shop.db.rows("SELECT quote(note) FROM orders WHERE id < 13") == [
        ("1",),
        ("'1'",),
        ("1.0",),
    ]


def test_a_new_columns_default_that_someone_cleared_leaves_its_undo_in_doubt(shop):
    shop.do("ALTER TABLE users ADD is_active int DEFAULT 1")
    shop.db.write("UPDATE users SET is_active = NULL WHERE id = 1")
    [action] = shop.roll_back().actions
    assert (action.verified, "had NULL" in action.verification) == (False, True)


@pytest.mark.parametrize(
    ("copy", "converts"),
    [
        ("INSERT INTO n SELECT a, b * 100 FROM t", True),
        ("INSERT INTO n (b, a) SELECT * FROM t", True),
        ("INSERT INTO n SELECT * FROM t; UPDATE n SET b = b * 100", True),
        (
            "CREATE TEMP TABLE x AS SELECT a, -b AS b FROM t; INSERT INTO n SELECT * FROM x",
            True,
        ),
        ("CREATE TEMP TABLE x AS SELECT * FROM t; INSERT INTO n SELECT * FROM x", False),
        ("WITH x AS (SELECT * FROM t) INSERT INTO main.n (B, a) SELECT b, a FROM x", False),
        ('INSERT INTO n SELECT CAST(t.a AS VARCHAR(9)), coalesce("b", 0) FROM t', False),
    ],
)
def test_a_conversion_counts_even_if_the_table_had_no_row_to_show_it(shop, copy, converts):
    shop.db.write("CREATE TABLE t (a, b)")
    shop.do(f"CREATE TABLE n (a, b NOT NULL); {copy}; DROP TABLE t; ALTER TABLE n RENAME TO t")
    shop.db.write("INSERT INTO t VALUES ('x', 500)")
    [action] = shop.roll_back().actions
    assert (action.verified, "converted" in action.verification) == (not converts, converts)


def test_a_column_that_a_redo_added_behind_a_later_one_is_still_the_same(shop):
    shop.do("ALTER TABLE users ADD n")
    shop.undone()
    shop.db.write("ALTER TABLE users ADD theirs")
    without = shop.state()
    assert shop.redo().status == "redone"
    shop.undone()
    assert shop.state() == without
