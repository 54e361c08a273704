"""What only the ledger's record shows of the work that came after a migration, or before one."""

from contextlib import closing

import pytest

from support.migrations import Shop, SqliteShop

PRICES = """
CREATE TABLE t (id int PRIMARY KEY, secret text, price real);
CREATE VIEW ids AS SELECT 1 AS id;
INSERT INTO t VALUES (1, 'one', 1.25), (2, 'two', 2.5);
"""


@pytest.fixture(params=["sqlite", "postgresql"])
def shop(request, world):
    if request.param == "sqlite":
        yield SqliteShop(world, PRICES)
        return
    with closing(Shop(world, request.getfixturevalue("postgres"), PRICES)) as shop:
        yield shop


@pytest.mark.parametrize(
    ("script", "later", "words"),
    [
        ("CREATE INDEX i ON t (price)", ["DROP INDEX i", "CREATE INDEX i ON t (price)"], "removed"),
        (
            "ALTER TABLE t DROP secret",
            ["DELETE FROM t WHERE id = 1", "INSERT INTO t VALUES (1, 9)"],
            "another row's value",
        ),
    ],
)
def test_what_a_later_run_made_anew_is_a_conflict_until_that_goes(shop, script, later, words):
    first = shop.state()
    shop.do(script)
    for it in later:
        shop.do(it, "later")
    assert words in shop.refused()
    assert shop.roll_back(dry_run=True).runs_in_the_way == [f"later-{shop.name}"]
    assert shop.roll_back(with_runs=[f"later-{shop.name}"]).status == "rolled_back"
    assert shop.state() == first


def test_a_view_that_two_migrations_each_set_aside_is_in_nobodys_way(shop):
    for run in ("run", "later"):
        change = f"ALTER TABLE t ADD {run}_note text"
        shop.do(f"DROP VIEW ids; {change}; CREATE VIEW ids AS SELECT 1 AS id", run)
    shop.undone()


@pytest.mark.parametrize("shop", ["postgresql"], indirect=True)
@pytest.mark.parametrize("rows", ["id = 1", "id > 0"])
def test_a_row_does_not_come_back_among_values_that_were_converted_since(shop, rows):
    shop.do(f"DELETE FROM t WHERE {rows}")
    shop.do("INSERT INTO t (id) VALUES (3)", "set-up")
    shop.do("UPDATE t SET secret = 'new'", "other-column")
    shop.do("ALTER TABLE t ALTER price TYPE int USING price * 100", "cents")
    assert "has converted the 'price'" in shop.refused()
    assert shop.roll_back("other-column").status == "rolled_back"
    shop.undone("cents")
    shop.undone()
    assert shop.db.rows("TABLE t ORDER BY id") == [
        (1, "one", 1.25),
        (2, "two", 2.5),
        (3, None, None),
    ]


def test_a_redo_does_not_drop_a_column_in_which_someone_has_cleared_a_value(shop):
    shop.do("ALTER TABLE t DROP secret")
    shop.undone()
    shop.db.write("UPDATE t SET secret = NULL WHERE id = 1")
    now = shop.state()
    assert (shop.redo().status, shop.state()) == ("conflict", now)


def to_cents(shop):
    if not isinstance(shop, SqliteShop):
        return "ALTER TABLE t ALTER price TYPE int USING price * 100"
    return (
        "CREATE TABLE n (id int PRIMARY KEY, secret text, price int);"
        "INSERT INTO n SELECT id, secret, price * 100 FROM t;"
        "DROP TABLE t; ALTER TABLE n RENAME TO t"
    )


def test_cents_are_not_written_among_euros_once_the_conversion_is_undone(shop):
    shop.do(to_cents(shop), "cents")
    shop.do("INSERT INTO t VALUES (3, 'three', 500)")
    shop.undone()
    shop.undone("cents")
    report = shop.redo()
    assert (report.status, "converted back" in report.conflicts[0].reason) == ("conflict", True)
    assert [shop.redo(it).status for it in ("cents", "run")] == ["redone", "redone"]
    assert shop.db.rows("SELECT price FROM t ORDER BY id") == [(125,), (250,), (500,)]


def test_nor_are_euros_among_cents_once_it_alone_is_redone(shop):
    shop.do("INSERT INTO t VALUES (3, 'three', 5)")
    cents = shop.do(to_cents(shop))
    shop.undone()
    assert shop.world.reviewer.redo(cents.run_id, only=cents.id).status == "redone"
    report = shop.redo()
    assert (report.status, "has converted" in report.conflicts[0].reason) == ("conflict", True)


@pytest.mark.parametrize("shop", ["postgresql"], indirect=True)
def test_nor_when_its_undo_is_skipped(shop):
    shop.do("DELETE FROM t WHERE id = 2")
    shop.do(to_cents(shop))
    shop.db.write("CREATE VIEW prices AS SELECT price FROM t")
    assert shop.roll_back(on_conflict="skip").restored_count == 0
    assert shop.db.rows("SELECT price FROM t") == [(125,)]
