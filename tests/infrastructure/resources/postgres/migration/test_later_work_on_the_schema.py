"""Undoing a migration keeps what others have done since, or says what is in the way."""

import pytest

REPLACE = "ALTER TABLE {0} RENAME TO earlier; CREATE TABLE {0} (LIKE earlier)"
PRICES = (
    "CREATE TABLE t (id int PRIMARY KEY, n numeric(10, 2), day timestamp);"
    "INSERT INTO t VALUES (1, 1.25, '2020-01-01 12:00'), (2, 0, NULL)"
)
CENTS = "ALTER TABLE t ALTER n TYPE bigint USING n * 100"


@pytest.mark.parametrize(
    ("script", "later", "reason"),
    [
        ("CREATE TABLE t (id int)", "INSERT INTO t VALUES (1)", "has put rows in t"),
        ("CREATE TABLE t (id int)", "ALTER TABLE t ADD n int", "column t.n was added since"),
        ("ALTER TABLE users ADD n int DEFAULT 1", "UPDATE users SET n = 2", "values in users.n"),
        ("ALTER TABLE users ADD n int", "CREATE INDEX i ON users (n)", "index i was added since"),
        ("ALTER TABLE visits ALTER seconds TYPE real", "UPDATE visits SET seconds = 0.5", "type"),
        (
            "ALTER TABLE users ALTER kind TYPE text",
            "COMMENT ON CONSTRAINT users_kind_check ON users IS 'Two kinds'",
            "has been changed since",
        ),
        (
            "ALTER TABLE visits ALTER seconds TYPE bigint",
            "ALTER TABLE visits ALTER seconds SET DEFAULT 5",
            "has been changed since",
        ),
        (
            "ALTER TABLE visits ALTER seconds TYPE bigint USING seconds * 2",
            "INSERT INTO visits VALUES ('home', 6)",
            "no key tells apart",
        ),
        ("DROP TABLE visits", "CREATE TABLE visits (n int)", "made again"),
        ("ALTER TABLE users DROP name CASCADE", "INSERT INTO users (fax) VALUES ('')", "null"),
        ("TRUNCATE orders RESTART IDENTITY", "INSERT INTO orders DEFAULT VALUES", "duplicate key"),
        ("ALTER TABLE visits DROP seconds", REPLACE.format("visits"), "Another has its name"),
        ("ALTER TABLE visits RENAME TO hits", REPLACE.format("hits"), "Another has its name"),
        (
            "ALTER TABLE visits RENAME page TO url",
            "ALTER TABLE visits RENAME url TO old_url; ALTER TABLE visits ADD url text",
            "visits.url has been made again",
        ),
        ("TRUNCATE visits", REPLACE.format("visits"), "Another has its name"),
        (
            "ALTER TABLE orders DROP note",
            "CREATE TABLE old () INHERITS (orders); INSERT INTO old VALUES (10)",
            "no key tells apart",
        ),
    ],
)
def test_later_work_that_undo_would_destroy_is_a_conflict(shop, script, later, reason):
    shop.do(script)
    shop.db.write(later)
    assert reason in shop.refused()


def test_later_rows_and_values_are_kept(shop):
    shop.do(
        "ALTER TABLE users DROP fax, DROP kind; DROP VIEW spenders; "
        "ALTER TABLE orders ALTER total TYPE int, ADD paid bool DEFAULT false"
    )
    shop.db.write(
        "INSERT INTO users (name) VALUES ('d'); DELETE FROM users WHERE id = 3; "
        "UPDATE orders SET total = 9 WHERE id = 20; INSERT INTO orders (total) VALUES (4)"
    )
    report = shop.roll_back()

    assert shop.db.rows("SELECT name, fax, kind FROM users ORDER BY id") == [
        ("a", '1 "2"', "new"),
        ("b", None, "new"),
        ("d", None, "new"),
    ]
    totals = shop.db.rows("SELECT total::text FROM orders ORDER BY id")
    assert totals == [("1.25",), ("7.00",), ("9.00",), ("4.00",)]
    assert "users.fax is back but for 1 row, since deleted or given another key." in report.notes
    assert (report.status, report.actions[0].verified) == ("rolled_back", False)


def test_a_value_that_cannot_be_found_again_leaves_the_undo_unverified(shop):
    shop.db.write("DELETE FROM visits WHERE page = 'order'")
    shop.do("ALTER TABLE visits DROP seconds")
    shop.db.write("UPDATE visits SET page = 'other' WHERE page = 'home'")
    [action] = shop.roll_back().actions
    assert not action.verified


@pytest.mark.parametrize("is_from_a_dump", [False, True], ids=["in place", "from a dump"])
def test_earlier_actions_roll_back_once_their_table_and_column_are_restored(shop, is_from_a_dump):
    first = shop.state()
    shop.do("UPDATE users SET fax = 'new' WHERE id = 1; DELETE FROM orders WHERE id = 15", "early")
    shop.do("ALTER TABLE users DROP fax")
    shop.do("DROP TABLE users, orders CASCADE")
    assert "dropped" in shop.refused("early")
    if is_from_a_dump:
        shop.db.restore(shop.db.backup())

    shop.undone()
    assert shop.world.reviewer.redo(f"run-{shop.name}").status == "redone"
    shop.undone()
    shop.undone("early")
    assert shop.state() == first


def test_an_action_rolls_back_after_a_dump_and_an_undone_drop_of_its_table(shop):
    first = shop.db.dump()
    shop.do("DELETE FROM visits WHERE page = 'home'", "early")
    shop.db.restore(shop.db.backup())
    shop.do("DROP TABLE visits")
    shop.undone()
    shop.undone("early")
    assert shop.db.dump() == first


def test_an_undone_drop_does_not_make_a_replacement_the_table_of_an_earlier_action(shop):
    shop.do("DELETE FROM visits WHERE page = 'home'", "early")
    shop.db.restore(shop.db.backup())
    shop.db.write("DROP TABLE visits; CREATE TABLE visits (page text, seconds int)")
    shop.world.admin.add_resource(shop.name, shop.db.url, replace=True)
    shop.do("DROP TABLE visits")
    shop.undone()
    assert "Another has its name" in shop.refused("early")


def test_a_table_is_not_taken_for_a_dropped_one_that_had_its_oid_on_another_server(shop):
    first = shop.state()
    shop.db.write(
        "INSERT INTO safety_ledger_guard.successors SELECT 'safety_ledger_guard.markers'::regclass,"
        " 'users'::regclass, n, 'visits'::regclass, n FROM generate_series(0, 2) n"
    )
    shop.world.restart()
    shop.agent = shop.world.client(f"builder-{shop.name}")
    shop.do("UPDATE users SET name = 'z' WHERE id = 1")
    shop.undone()
    assert shop.state() == first


def test_a_conflict_in_one_action_leaves_the_triggers_working_for_the_others(shop):
    shop.do("DELETE FROM orders WHERE id = 10")
    shop.do("CREATE TABLE t (id int); ALTER TABLE users ADD n int")
    shop.db.write("INSERT INTO t VALUES (1)")
    visits = shop.db.one("SELECT count(*) FROM visits")

    assert shop.roll_back(on_conflict="skip").status == "partial"
    assert shop.db.one("SELECT count(*) FROM orders") == 3
    assert shop.db.one("SELECT count(n) FROM users") == 0
    shop.db.write("INSERT INTO orders DEFAULT VALUES")
    assert shop.db.one("SELECT count(*) FROM visits") == visits + 1


def test_a_view_that_loses_its_new_column_keeps_what_it_was_given_since(shop):
    later = "GRANT SELECT ON spenders TO pg_monitor; COMMENT ON COLUMN spenders.name IS 'Who'"
    shop.do("CREATE OR REPLACE VIEW spenders AS SELECT name, 1.0 AS sum, fax FROM users")
    shop.db.write(later)
    shop.undone()
    undone = shop.state()
    shop.db.write(later)
    assert shop.state() == undone
    assert len(shop.db.rows("TABLE spenders")[0]) == 2


def test_rows_that_look_alike_without_a_dropped_column_each_get_their_value_back(shop):
    shop.do(
        "CREATE TABLE roles (actor int, film int, PRIMARY KEY (actor, film));"
        "INSERT INTO roles VALUES (1, 1), (2, 1), (1, 2), (1, 3);"
        "INSERT INTO visits VALUES ('home', NULL), ('home', 4)",
        "set-up",
    )
    first = shop.state()
    action = shop.do("ALTER TABLE roles DROP film; ALTER TABLE visits DROP seconds")
    assert action.preview.reversibility == "exact"
    shop.db.write("UPDATE roles SET actor = 1 WHERE ctid = '(0,1)'")  # The row moves.
    shop.undone()
    assert shop.state() == first

    shop.do("ALTER TABLE visits DROP seconds", "again")
    shop.db.write(
        "DELETE FROM visits WHERE ctid = (SELECT min(ctid) FROM visits WHERE page = 'home')"
    )
    assert [it.verified for it in shop.roll_back("again").actions] == [False]


@pytest.mark.parametrize(
    ("change", "later", "doubt"),
    [
        ("ALTER TABLE t DROP n", "UPDATE t SET id = 9 WHERE id = 1", "another key"),
        ("ALTER TABLE t ALTER n TYPE int", "UPDATE t SET id = 9 WHERE id = 1", "gone or have"),
        ("ALTER TABLE t ALTER n TYPE int USING n::int", "UPDATE t SET n = 5", None),
        (CENTS, "INSERT INTO t VALUES (3, 500)", "not converted"),
        (CENTS, "UPDATE t SET n = 500 WHERE id = 2", "not converted"),
        (CENTS, "INSERT INTO t VALUES (3); UPDATE t SET day = now()", None),
        (f"DELETE FROM t; {CENTS}", "INSERT INTO t VALUES (3, 500)", "not converted"),
    ],
)
def test_an_undo_is_verified_only_if_each_value_is_known_to_be_right(shop, change, later, doubt):
    shop.do(PRICES, "set-up")
    shop.do(change)
    shop.db.write(later)
    report = shop.roll_back()
    [action] = report.actions
    assert (report.status, action.verified) == ("rolled_back", doubt is None)
    assert (doubt or "Checked") in action.verification


def test_a_later_time_is_in_doubt_if_the_others_were_cast_in_another_zone(shop):
    shop.db.write("ALTER ROLE CURRENT_USER SET timezone = 'Asia/Tokyo'")
    shop.world.restart()
    shop.agent = shop.add("migrator")
    shop.do(PRICES, "set-up")
    shop.do("ALTER TABLE t ALTER day TYPE timestamptz")
    shop.db.write("INSERT INTO t VALUES (3, 1, '2020-01-01 12:00+09')")
    assert [it.verified for it in shop.roll_back().actions] == [False]


def test_a_redo_of_truncate_empties_only_its_own_tables(shop):
    shop.do("TRUNCATE visits")
    shop.undone()
    shop.db.write(
        "CREATE TABLE old () INHERITS (visits); INSERT INTO old VALUES ('kept', 1);"
        "CREATE TRIGGER emptied AFTER TRUNCATE ON visits EXECUTE FUNCTION note_visit()"
    )
    now, report = shop.state(), shop.redo()
    assert (report.status, shop.state()) == ("conflict", now)
    assert "visits.emptied would be set off" in report.conflicts[0].reason

    shop.db.write("DROP TRIGGER emptied ON visits")
    assert shop.redo().status == "redone"
    assert shop.db.rows("TABLE visits") == [("kept", 1)]


@pytest.mark.parametrize("runs", [("migration", "rows"), ("rows", "migration")])
def test_a_migration_that_wrote_rows_is_compared_with_other_runs(shop, runs):
    scripts = {
        "migration": "ALTER TABLE visits ADD n int; UPDATE orders SET total = 77 WHERE id = 20",
        "rows": "INSERT INTO orders (total) VALUES (4)",
    }
    totals = "SELECT id, total FROM orders ORDER BY 1"
    first = shop.db.rows(totals)
    for run in runs:
        shop.do(scripts[run], run)
    for run in runs:
        shop.undone(run)
    assert shop.db.rows(totals) == first


def test_a_new_columns_default_that_someone_cleared_leaves_its_undo_in_doubt(shop):
    shop.do("ALTER TABLE users ADD is_active bool DEFAULT true")
    shop.db.write("UPDATE users SET is_active = NULL WHERE id = 1")
    [action] = shop.roll_back().actions
    assert (action.verified, "had NULL" in action.verification) == (False, True)


@pytest.mark.parametrize(("row", "status"), [(1, "conflict"), (2, "conflict"), (3, "rolled_back")])
def test_a_row_does_not_come_back_under_a_label_that_has_another_meaning_now(shop, row, status):
    shop.do(
        "CREATE TYPE side AS ENUM ('to buy', 'sell', 'hold');"
        "CREATE TABLE t (id int PRIMARY KEY, one side, many side[]);"
        "INSERT INTO t VALUES (1, 'sell', '{}'), (3, 'hold', '{hold}');"
        """INSERT INTO t VALUES (2, NULL, '{hold,"to buy"}')""",
        "set-up",
    )
    shop.do(f"DELETE FROM t WHERE id = {row}")
    swap = [("to buy", "other"), ("sell", "to buy"), ("other", "sell")]
    shop.do(";".join(f"ALTER TYPE side RENAME VALUE '{a}' TO '{b}'" for a, b in swap), "swap")

    report = shop.roll_back()
    assert (report.status, len(shop.db.rows("TABLE t"))) == (status, 2 if row < 3 else 3)
    assert {it.other_run_id for it in report.conflicts} <= {f"swap-{shop.name}"}


def test_undo_does_not_run_a_default_that_writes(shop):
    shop.db.write(
        "CREATE TABLE counter (n int PRIMARY KEY); INSERT INTO counter VALUES (0);"
        "CREATE FUNCTION next_number() RETURNS int LANGUAGE sql "
        "AS 'UPDATE public.counter SET n = n + 1 RETURNING n';"
        "CREATE TABLE bills (id int PRIMARY KEY, number int NOT NULL DEFAULT next_number());"
        "INSERT INTO bills VALUES (1)"
    )
    shop.world.admin.post(f"/v1/resources/{shop.name}/fix", {})
    assert shop.do("ALTER TABLE bills DROP number").preview.reversibility == "exact"
    shop.db.write("INSERT INTO bills VALUES (2)")

    [conflict] = shop.roll_back().conflicts
    assert "would write to counter" in conflict.reason
    assert shop.db.rows("TABLE counter") == [(1,)]
