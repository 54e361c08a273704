"""Each change does what `sqlite3` does with the same script, and is undone and redone."""

import shutil

import pytest

from support.migrations import SqliteShop, changes
from support.sqlite_oracle import SqliteFile

ODD = '"odd ""one"" here"'
TRIGGER = """CREATE TRIGGER noted AFTER INSERT ON orders BEGIN
    INSERT INTO visits (page) VALUES (CASE WHEN new.total > 1 THEN 'big;' || new.id END);
    SELECT 1; END"""
USERS = "(id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, fax TEXT DEFAULT 'none'"
SCRIPTS = {
    "CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, n); INSERT INTO t (n) VALUES (1)": [
        "created table t"
    ],
    "CREATE TABLE t AS SELECT page FROM visits": ["created table t"],
    "DROP TABLE visits": ["dropped table visits"],
    f"DROP TABLE IF EXISTS main.{ODD}": ['dropped table odd "one" here'],
    "DROP VIEW spenders; DROP TABLE users; DROP TABLE orders": [
        "dropped index by_user",
        "dropped table orders",
        "dropped table users",
        "dropped view spenders",
    ],
    "ALTER TABLE users RENAME TO people": ["altered table people"],
    "ALTER TABLE 'users' RENAME COLUMN name TO [Full name]": ["altered column users.Full name"],
    "ALTER TABLE users ADD n REAL NOT NULL DEFAULT 1; UPDATE users SET n = 2 WHERE id = 1": [
        "created column users.n"
    ],
    "ALTER TABLE users DROP fax; ALTER TABLE users DROP COLUMN photo": [
        "dropped column users.fax",
        "dropped column users.photo",
    ],
    "ALTER TABLE visits DROP seconds": ["dropped column visits.seconds"],
    f"ALTER TABLE {ODD} DROP v": ['dropped column odd "one" here.v'],
    "ALTER TABLE orders DROP note; ALTER TABLE orders ADD note INT": ["altered column orders.note"],
    "DROP INDEX by_user; CREATE UNIQUE INDEX one ON users (lower(name))": [
        "created index one",
        "dropped index by_user",
    ],
    f"{TRIGGER}; INSERT INTO orders VALUES (13, 1, 2, NULL)": ["created trigger noted"],
    "PRAGMA user_version = 7": ["altered setting user_version"],
    "SAVEPOINT s; DROP TABLE visits; DELETE FROM orders; ROLLBACK TO s; CREATE TABLE t (n); "
    "RELEASE s": ["created table t"],
    "DELETE FROM visits WHERE seconds; ALTER TABLE visits RENAME page TO p; "
    "UPDATE visits SET p = 'x'; DROP TABLE visits": [
        "altered column visits.p",
        "dropped table visits",
    ],
    # As Rails rebuilds a table.
    "CREATE TEMP TABLE kept AS SELECT * FROM visits; DROP TABLE visits; "
    "CREATE TABLE visits (page TEXT NOT NULL, seconds TEXT); "
    "INSERT INTO visits SELECT * FROM kept ORDER BY 1": [
        "altered column visits.page",
        "altered column visits.seconds",
    ],
    "CREATE TEMP TABLE kept (id INTEGER PRIMARY KEY AUTOINCREMENT); ALTER TABLE users DROP fax": [
        "dropped column users.fax"
    ],
    # As Django adds a PositiveIntegerField.
    'ALTER TABLE users ADD COLUMN "n" integer unsigned NULL CHECK ("n" >= 0)': [
        "created column users.n"
    ],
    "ALTER TABLE visits ADD n AS (length(page)) NOT NULL": ["created column visits.n"],
    "ALTER TABLE visits ADD a DEFAULT 0; ALTER TABLE visits ADD 'B'; ALTER TABLE visits DROP b; "
    "CREATE INDEX i ON visits (a)": ["created column visits.a", "created index i"],
    "UPDATE orders SET total = 1; DROP TABLE IF EXISTS none; UPDATE orders SET total = 2": [],
    # As older tools do.
    f"PRAGMA legacy_alter_table = ON; ALTER TABLE users RENAME TO old; CREATE TABLE users {USERS});"
    "INSERT INTO users SELECT id, name, fax FROM old; DROP TABLE old": [
        "dropped column users.photo",
        "dropped column users.shout",
    ],
    f"CREATE TABLE n (a TEXT PRIMARY KEY) STRICT; INSERT INTO n SELECT DISTINCT a FROM {ODD}; "
    f"DROP TABLE {ODD}; ALTER TABLE n RENAME TO {ODD}": [
        'altered column odd "one" here.a',
        'altered table odd "one" here',
        'dropped column odd "one" here.b c',
        'dropped column odd "one" here.v',
        'dropped constraint primary key ( a , b c ) on odd "one" here',
    ],
}


def assert_round_trip(shop, script, expected):
    first, twin = shop.state(), SqliteShop.__new__(SqliteShop)
    twin.db = SqliteFile(shutil.copy(shop.db.path, shop.db.path.with_suffix(".twin")))
    twin.db.write(script, foreign_keys=False)

    action = shop.propose(script)
    assert (changes(action), action.preview.reversibility) == (expected, "exact")
    assert shop.state() == first
    assert shop.world.approve(action).status == "executed"
    assert shop.state() == twin.state() != first
    for _ in range(2):
        shop.undone()
        assert shop.state() == first
        assert shop.world.reviewer.redo(action.run_id).status == "redone"
        assert shop.state()[:3] == twin.state()[:3]  # AUTOINCREMENT never goes back.
    return action


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda it: it[:40])
def test_a_change_is_made_undone_and_redone(shop, script):
    assert_round_trip(shop, script, SCRIPTS[script])


@pytest.mark.parametrize(
    ("how", "expected", "loss"),
    [
        (["total REAL, note, n INT NOT NULL", "*, 0"], ["created column orders.n"], None),
        (["total REAL, note, n", "*, id * 2"], ["created column orders.n"], None),
        (["total TEXT, note"], ["altered column orders.total"], None),
        (
            ["total REAL", "id, user_id, total"],
            ["dropped column orders.note"],
            "3 values of orders.note",
        ),
        (
            ["total INT, note", "id, user_id, ceil(total), note"],
            ["altered column orders.total"],
            "2 values of orders.total",
        ),
        (["total REAL, note", "*", "WHERE id <> 11"], ["altered table orders"], "1 row of orders"),
    ],
)
def test_a_rebuild_is_judged_on_its_net_effect(shop, rebuild, how, expected, loss):
    verdict = assert_round_trip(shop, rebuild(*how), expected).validation
    if loss:
        assert f"It loses {loss}." in verdict.reasoning
    else:
        assert (verdict.validation_level, "loses" in verdict.reasoning) == ("approved", False)


def test_rebuilding_a_parent_deletes_no_child_even_if_the_script_leaves_foreign_keys_on(shop):
    script = (
        f"DROP VIEW spenders; CREATE TABLE n {USERS}, photo); "
        "INSERT INTO n SELECT id, name, fax, photo FROM users; DROP TABLE users; "
        "ALTER TABLE n RENAME TO users"
    )
    shop.do(script)
    assert shop.db.one("SELECT count(*) FROM orders") == 3


def test_one_statement_goes_through_sql_and_a_list_passes_its_keys_on(shop):
    first, run = shop.state(), f"run-{shop.name}"
    statements = [
        {"statement": "CREATE TABLE t (id INTEGER PRIMARY KEY, at DEFAULT CURRENT_TIMESTAMP)"},
        {"statement": "INSERT INTO t DEFAULT VALUES RETURNING id"},
        {"statement": "ALTER TABLE visits ADD t_id REFERENCES t"},
        {"statement": "UPDATE visits SET t_id = ?", "parameters": [{"$returned": [1, "id"]}]},
    ]
    for name, params in [
        ("sql", {"statement": f"{TRIGGER};"}),
        ("transaction", {"statements": statements}),
    ]:
        done = shop.world.approve(shop.agent.propose(shop.name, name, params, run_id=run))
    assert done.result.output["statements"][1]["rows"] == [[1]]
    assert shop.db.rows("SELECT DISTINCT t_id FROM visits") == [(1,)]
    shop.undone()
    assert shop.state() == first


def test_a_search_index_is_right_again_after_its_table_has_come_back(world):
    shop = SqliteShop(
        world,
        "CREATE TABLE notes (id INTEGER PRIMARY KEY, body, old); "
        "CREATE VIRTUAL TABLE search USING fts5(body, content=notes, content_rowid=id);"
        "CREATE TRIGGER added AFTER INSERT ON notes BEGIN "
        "INSERT INTO search (rowid, body) VALUES (new.id, new.body); END;"
        "INSERT INTO notes VALUES (5, 'hello', 1)",
    )
    first = shop.state()
    shop.do("ALTER TABLE notes DROP old")
    shop.undone()
    assert shop.state() == first
    shop.db.write("INSERT INTO search (search, rank) VALUES ('integrity-check', 1)")
    assert shop.db.rows("SELECT rowid FROM search('hello')") == [(5,)]


def test_removing_the_resource_leaves_no_table_of_the_ledgers(shop):
    shop.do("DROP TABLE visits")
    shop.undone()
    shop.world.admin.remove_resource(shop.name)
    assert shop.db.rows("SELECT name FROM sqlite_master WHERE name GLOB '_safety*'") == []
