"""Seeded random migrations on the public sample Chinook."""

import random

import pytest

from safety_ledger.domain.errors import InvalidOperation
from support.migrations import SqliteShop
from support.needs import sample_data
from support.seeds import RESTORED

REBUILD = (
    "CREATE TABLE t{n} {definition}; INSERT INTO t{n} SELECT %s FROM {table} %s; "
    "DROP TABLE {table}; ALTER TABLE t{n} RENAME TO {table}"
)
STATEMENTS = [
    "DROP TABLE {table}",
    "ALTER TABLE {table} RENAME TO t{n}",
    "ALTER TABLE {table} DROP {column}",
    "ALTER TABLE {table} RENAME {column} TO c{n}",
    "ALTER TABLE {table} ADD c{n} TEXT DEFAULT 'x'; UPDATE {table} SET c{n} = {column} "
    "WHERE {column} LIKE '1_'",
    "CREATE INDEX i{n} ON {table} ({column}); CREATE VIEW v{n} AS SELECT {column} FROM {table}",
    "CREATE TABLE t{n} (id INTEGER PRIMARY KEY, v); "
    "INSERT INTO t{n} (v) SELECT {column} FROM {table} LIMIT 5",
    REBUILD % ("{cut}", "ORDER BY 1 DESC"),
    REBUILD % ("*", "WHERE rowid % 7"),
]
COLUMNS = (
    "SELECT m.name, c.name, m.sql FROM sqlite_master m, pragma_table_info(m.name) c "
    "WHERE m.type = 'table' AND m.name NOT GLOB '_safety*' ORDER BY 1, 2"
)


@pytest.mark.seeds(1, 200)
def test_random_migrations_roll_back_to_the_same_schema_and_rows(world, seed, outcomes):
    world.restart("[limits]\nschema_lock_seconds = 600\n")
    shop = SqliteShop(world, sample_data("chinook/Chinook_Sqlite.sql").read_text("utf-8-sig"))
    draw, first, done = random.Random(seed), shop.state(), []
    for n in range(60):
        table, column, sql = draw.choice(shop.db.rows(COLUMNS))
        names = shop.db.rows(f"SELECT name FROM pragma_table_info('{table}')")
        cut = ", ".join(f"substr({it}, 1, 3)" if it == column else it for (it,) in names)
        parts = {"table": table, "column": column, "definition": sql[sql.index("(") :], "cut": cut}
        script = draw.choice(STATEMENTS).format(n=n, **parts)
        try:
            action = shop.propose(script, f"run{n}", shop.add(f"agent{n}"))
        except InvalidOperation:  # SQLite refuses it.
            continue
        if action.preview is None:
            assert "Change or drop that too" in action.validation.reasoning
            continue
        assert action.preview.reversibility == "exact", (script, action.preview.notes)
        assert world.approve(action).status == "executed"
        done.append(action.run_id)
        if len(done) == 6:
            break

    assert shop.state() != first
    report = world.reviewer.rollback_runs(run_ids=done)
    assert (report.status, report.conflicts) == ("rolled_back", [])
    assert [it.verification for it in report.actions if not it.verified] == []
    assert shop.state() == first
    outcomes[RESTORED] += len(done)
