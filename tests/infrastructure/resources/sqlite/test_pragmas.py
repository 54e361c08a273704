"""EXPLAIN and the pragmas that read the schema give SQLite's own rows, within the scope."""

from contextlib import closing

import apsw
import pytest

from safety_ledger.domain.errors import Forbidden, InvalidOperation

SCRIPT = """
CREATE TABLE pay (id INTEGER PRIMARY KEY, secret TEXT UNIQUE);
CREATE INDEX by_secret ON pay (secret DESC);
CREATE TABLE "Open it" (id INTEGER PRIMARY KEY, note TEXT UNIQUE, pay REFERENCES PAY,
    up REFERENCES "open IT");
CREATE INDEX by_note ON "Open it" (note, id);
CREATE VIEW peek AS SELECT * FROM pay;
PRAGMA user_version = 7
"""


@pytest.fixture
def db(guard):
    return guard(SCRIPT)


@pytest.fixture
def scoped(world, db):
    grant = {"resource": "db", "permissions": ["read"], "scope": ["Open it", "peek"]}
    return world.principal("scoped", grants=[grant])


def test_they_give_what_sqlite_does(world, db, scoped):
    with closing(apsw.Connection(str(db.path))) as direct:
        for statement in (
            'PRAGMA table_info("Open it")',
            "/* columns */ pragma main.TABLE_XINFO = 'open it';",
            "PRAGMA index_list([Open it])",
            "PRAGMA index_info(BY_NOTE)",
            "PRAGMA index_xinfo('sqlite_autoindex_Open it_1')",
            "PRAGMA table_list(peek)",
            "PRAGMA user_version",
            "PRAGMA journal_mode",
            "explain query plan SELECT id FROM \"Open it\" WHERE note > 'a'",
            'EXPLAIN/**/SELECT * FROM "Open it"',
        ):
            cursor = direct.execute(statement)
            columns, rows = [name for name, _ in cursor.get_description()], list(map(list, cursor))
            answer = scoped.query("db", statement)
            assert answer == {"columns": columns, "rows": rows, "truncated": False}, statement
    plan = world.agent.query(
        "db", "EXPLAIN QUERY PLAN SELECT * FROM pay WHERE id = ?", parameters=[1]
    )
    assert "INTEGER PRIMARY KEY" in plan["rows"][0][-1]
    assert world.agent.query("db", "PRAGMA table_info(missing)")["rows"] == []


def test_they_show_nothing_outside_the_scope(world, scoped):
    for statement in (
        "PRAGMA table_info(PAY)",
        "PRAGMA table_info(missing)",
        "PRAGMA table_list(pay)",
        "PRAGMA index_list(pay)",
        "PRAGMA index_info(by_secret)",
        "PRAGMA index_xinfo(sqlite_autoindex_pay_1)",
        "EXPLAIN SELECT * FROM peek",
        "EXPLAIN QUERY PLAN SELECT count(*) FROM pay",
    ):
        with pytest.raises(Forbidden):
            scoped.query("db", statement)
    assert {row[1] for row in scoped.query("db", "PRAGMA table_list")["rows"]} == {
        "Open it",
        "peek",
    }
    keys = 'PRAGMA foreign_key_list("Open it")'
    assert [row[2] for row in scoped.query("db", keys)["rows"]] == ["open IT"]
    assert len(world.agent.query("db", keys)["rows"]) == 2


def test_they_write_nothing_and_hide_the_ledgers_own(world, db):
    world.do("INSERT INTO pay VALUES (1, 'hush')")
    before = db.path.read_bytes()
    for statement in (
        "PRAGMA user_version(8)",
        "PRAGMA journal_mode = wal",
        "PRAGMA hard_heap_limit = 1",
        "EXPLAIN PRAGMA hard_heap_limit = 1",
        "EXPLAIN EXPLAIN SELECT 1",
        "PRAGMA optimize",
        "PRAGMA database_list",
        "PRAGMA foreign_key_check",
        "PRAGMA table_info(_safety_ledger_markers)",
        "EXPLAIN SELECT * FROM _safety_ledger_markers",
        "PRAGMA table_info(pay); DELETE FROM pay",
        "EXPLAIN SELECT 1; DELETE FROM pay",
        "EXPLAIN DELETE FROM pay",
        "PRAGMA table_info(?)",
        "PRAGMA table_info",
        "PRAGMA",
        "EXPLAIN QUERY PLAN",
    ):
        with pytest.raises(InvalidOperation):
            world.agent.query("db", statement)
    assert (db.path.read_bytes(), apsw.hard_heap_limit(-1)) == (before, 0)
    assert "_safety" not in str(world.agent.query("db", "PRAGMA table_list"))
