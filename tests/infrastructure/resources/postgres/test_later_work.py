"""Undo keeps what others have done since, or refuses and says whose row is in the way."""

import pytest

from safety_ledger.application.ports.resource import UndoConflict
from support.resource_contract import dry_run

SHOP = """
CREATE TABLE people (id int PRIMARY KEY, name text, email text UNIQUE, seen timestamptz);
CREATE UNIQUE INDEX ON people (lower(name)) WHERE id > 0;
CREATE TABLE orders (id int PRIMARY KEY, person int REFERENCES people {action}, n int);
CREATE TABLE notes (body text);
INSERT INTO people VALUES (1, 'one', 'a', '2001-01-01'), (2, 'two', 'b', '2001-01-01');
INSERT INTO orders VALUES (10, 1, 0); INSERT INTO notes VALUES ('x');
CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN NEW.seen = now(); RETURN NEW; END $$;
CREATE TRIGGER stamp BEFORE UPDATE ON people FOR EACH ROW EXECUTE FUNCTION stamp();
"""
CASCADE = "ON DELETE CASCADE ON UPDATE CASCADE"


@pytest.fixture
def db(guarded):
    return guarded(SHOP.format(action=CASCADE))


def test_other_columns_and_a_later_clock_stay(db):
    effect = db.do("UPDATE people SET name = 'mine' WHERE id = 1")
    db.write("UPDATE people SET email = 'theirs' WHERE id = 1")
    seen = db.one("SELECT seen FROM people WHERE id = 1")
    db.undo(effect)
    assert db.rows("SELECT name, email, seen FROM people WHERE id = 1") == [("one", "theirs", seen)]


@pytest.mark.parametrize(
    ("mine", "theirs", "key", "column", "obstacle"),
    [
        ("UPDATE orders SET n = 1", "UPDATE orders SET n = n + 1", "10", "n", None),
        ("UPDATE orders SET n = 1", "DELETE FROM orders", "10", None, None),
        ("INSERT INTO orders VALUES (11, 1)", "UPDATE orders SET n = 5", "11", "n", None),
        ("DELETE FROM orders", "INSERT INTO orders VALUES (10)", "10", "id", ("orders", "10")),
        ("DELETE FROM orders", "DELETE FROM people", "10", "person", ("people", "1")),
        (
            "UPDATE orders SET person = 2", "DELETE FROM people WHERE id = 1",
            "10", "person", ("people", "1"),
        ),
        (
            "DELETE FROM people WHERE id = 2", "UPDATE people SET email = 'b'",
            "2", "email", ("people", "1"),
        ),
        (
            "UPDATE people SET name = 'x' WHERE id = 2", "INSERT INTO people VALUES (3, 'TWO')",
            "2", "lower(name)", ("people", "3"),
        ),
        (
            "UPDATE people SET id = 7 WHERE id = 1", "INSERT INTO orders VALUES (11, 7)",
            "1", "person", ("orders", "11"),
        ),
        (
            "UPDATE people SET id = id - 1", "INSERT INTO orders VALUES (11, 1)",
            "2", "person", ("orders", "11"),
        ),
        ("DELETE FROM orders", "ALTER TABLE orders DROP n", "10", "n", None),
        ("DELETE FROM orders", "ALTER TABLE orders DROP n, ADD n int", "10", "n", None),
        ("UPDATE orders SET n = NULL", "ALTER TABLE orders DROP n, ADD n int", "10", "n", None),
        ("UPDATE orders SET n = 1", "ALTER TABLE orders DROP id", "10", "id", None),
        (
            "INSERT INTO orders VALUES (11)",
            "ALTER TABLE orders ADD x int; UPDATE orders SET x = 1",
            "11", "x", None,
        ),
    ],
)  # fmt: skip
def test_a_conflict_names_the_row_and_the_cause(db, mine, theirs, key, column, obstacle):
    effect = db.do(mine)
    db.write(theirs)
    conflict, *_ = db.conflicts(effect)
    assert (conflict.key, conflict.column, conflict.obstacle) == (key, column, obstacle)


@pytest.mark.parametrize("action", [CASCADE, "ON DELETE SET NULL", "INITIALLY DEFERRED", ""])
def test_a_newer_child_stays(guarded, action):
    db = guarded(SHOP.format(action=action))
    effect = db.do("INSERT INTO people VALUES (3, 'three')")
    db.write("INSERT INTO orders VALUES (11, 3)")
    assert [conflict.obstacle for conflict in db.conflicts(effect)] == [("orders", "11")]


@pytest.mark.parametrize(
    ("mine", "theirs", "words"),
    [
        ("DELETE FROM notes", "DROP TABLE notes", "dropped or renamed"),
        ("DELETE FROM notes", "ALTER TABLE notes ADD x int NOT NULL", "not-null"),
        ("DELETE FROM notes", "ALTER TABLE notes ADD CHECK (body <> 'x')", "check constraint"),
        ("DELETE FROM notes", "ALTER TABLE notes ALTER body TYPE int USING 0", "invalid input"),
        ("DELETE FROM people", "ALTER TABLE people ALTER name TYPE varchar(2)", "too long"),
        ("DELETE FROM orders", "ALTER TABLE orders ALTER n TYPE numeric(5, 1)", "not give exactly"),
        ("UPDATE notes SET body = 'y'", "UPDATE notes SET body = 'z'", "has no key"),
        (
            "DELETE FROM notes",
            "ALTER TABLE notes ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
            "row-level security",
        ),
        (
            "INSERT INTO people VALUES (3)",
            "CREATE TABLE new (p int REFERENCES people ON DELETE CASCADE);"
            "INSERT INTO new VALUES (3)",
            "of new now refers",
        ),
    ],
)
def test_what_cannot_be_restored_exactly_is_refused(db, mine, theirs, words):
    effect = db.do(mine)
    db.write(theirs)
    assert words in db.conflicts(effect)[0].reason


def test_undo_survives_added_columns(db):
    queries = ("SELECT id, person, n FROM orders ORDER BY 1", "SELECT body FROM notes")
    before = list(map(db.rows, queries))
    effects = [
        db.do(statement)
        for statement in (
            "INSERT INTO orders VALUES (11), (12)",
            "UPDATE orders SET n = 4",
            "DELETE FROM orders WHERE id IN (10, 11)",
            "INSERT INTO notes VALUES ('y')",
            "UPDATE notes SET body = body || '!'",
        )
    ]
    for table in ("orders", "notes"):
        db.write(
            f"ALTER TABLE {table} ADD a text, ADD b varchar(5) NOT NULL DEFAULT 'it''s', "
            "ADD c bool DEFAULT true, ADD d int[] DEFAULT '{1,2}'"
        )
    db.write("ALTER TABLE notes ADD at timestamptz DEFAULT now(); ALTER TABLE orders ADD s serial")
    for effect in reversed(effects):
        db.undo(effect)
    assert list(map(db.rows, queries)) == before


def test_an_update_is_undone_though_another_column_was_dropped(db):
    effect = db.do("UPDATE orders SET n = 1")
    db.write("ALTER TABLE orders DROP person, ADD late text DEFAULT 'kept'")
    db.undo(effect)
    assert db.rows("TABLE orders") == [(10, 0, "kept")]


def test_undo_finds_rows_after_the_table_is_rewritten(db):
    before = db.dump()
    effects = [db.do("UPDATE notes SET body = 'y'"), db.do("UPDATE orders SET n = 1")]
    db.write("VACUUM FULL notes, orders")
    for effect in effects:
        db.undo(effect)
    assert db.dump() == before


def test_a_total_that_only_rises_is_a_conflict_once_it_has_moved_on(guarded):
    db = guarded("""
        CREATE TABLE total (id int PRIMARY KEY, n int); INSERT INTO total VALUES (1, 0);
        CREATE TABLE sales (n int);
        CREATE FUNCTION add() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN UPDATE total SET n = n + NEW.n; RETURN NULL; END $$;
        CREATE TRIGGER add AFTER INSERT ON sales FOR EACH ROW EXECUTE FUNCTION add()
    """)
    effect = db.do("INSERT INTO sales VALUES (5)")
    db.write("INSERT INTO sales VALUES (7)")
    assert [(it.collection, it.column) for it in db.conflicts(effect)] == [("total", "n")]


def test_a_dry_run_holds_no_lock_afterwards(db):
    effect = db.do("UPDATE people SET email = 'x' WHERE id = 1")
    dry_run(db.resource, [effect])
    db.write("BEGIN; LOCK people NOWAIT; COMMIT")
    assert db.one("SELECT email FROM people WHERE id = 1") == "x"


def test_a_time_that_was_the_whole_point_is_no_mere_clock(guarded):
    db = guarded(
        "CREATE TABLE t (id int PRIMARY KEY, ends timestamptz); "
        "INSERT INTO t VALUES (1, '2090-01-01')"
    )
    effect = db.do("UPDATE t SET ends = now()")
    db.write("UPDATE t SET ends = now() + interval '7 days'")
    with pytest.raises(UndoConflict, match="ends"):
        db.undo(effect)
