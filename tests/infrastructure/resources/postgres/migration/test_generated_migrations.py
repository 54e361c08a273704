"""Seeded random migrations on the public samples Pagila and Chinook."""

import random
from contextlib import closing

import pytest

from safety_ledger.domain.errors import InvalidOperation
from support.migrations import Shop
from support.needs import sample_data
from support.seeds import RESTORED

pytestmark = pytest.mark.extended

SAMPLES = {
    "pagila": ["pagila/pagila-schema.sql", "pagila/pagila-data.sql"],
    "chinook": ["chinook/Chinook_PostgreSql.sql"],
}
STATEMENTS = [
    "DROP TABLE {table} CASCADE",
    "TRUNCATE {table} CASCADE",
    "ALTER TABLE {table} RENAME TO t{n}",
    "ALTER TABLE {table} DROP {column} CASCADE",
    "ALTER TABLE {table} RENAME {column} TO c{n}",
    "ALTER TABLE {table} ALTER {column} TYPE varchar(3) USING left({column}::text, 3)",
    "ALTER TABLE {table} ALTER {column} TYPE numeric(12, 1) USING {column} * 1.5",
    "ALTER TABLE {table} ALTER {column} DROP NOT NULL, ALTER {column} DROP DEFAULT",
    "ALTER TABLE {table} ADD c{n} text DEFAULT 'x'; UPDATE {table} SET c{n} = {column}::text "
    "WHERE {column}::text LIKE '1_'",
    "CREATE INDEX i{n} ON {table} ({column}); COMMENT ON COLUMN {table}.{column} IS 'n{n}'",
    "CREATE TABLE t{n} (id serial PRIMARY KEY, v text); "
    "INSERT INTO t{n} (v) SELECT {column}::text FROM {table} ORDER BY 1 LIMIT 5",
]
COLUMNS = (
    "SELECT c.oid::regclass::text, quote_ident(attname) FROM pg_class c JOIN pg_attribute ON "
    "attrelid = c.oid WHERE relkind IN ('r', 'p') AND NOT relispartition AND attnum > 0 "
    "AND NOT attisdropped AND relnamespace = 'public'::regnamespace ORDER BY 1, 2"
)


def load(db, files):
    for name in files:
        db.load_dump(sample_data(name).read_text("utf-8-sig"))


@pytest.mark.seeds(1, 20)
@pytest.mark.parametrize("sample", SAMPLES)
def test_random_migrations_roll_back_to_the_same_dump_and_rows(
    world, postgres, sample, seed, outcomes
):
    world.restart("[limits]\nschema_lock_seconds = 600\n")
    with closing(Shop(world, postgres, SAMPLES[sample], load)) as shop:
        draw, first, done = random.Random(f"{sample}{seed}"), shop.state(), []
        for n in range(40):
            table, column = draw.choice(shop.db.rows(COLUMNS))
            script = draw.choice(STATEMENTS).format(table=table, column=column, n=n)
            try:
                action = shop.propose(script, f"run{n}", shop.add(f"agent{n}"))
            except InvalidOperation:  # PostgreSQL refuses it.
                continue
            assert action.preview, action.validation.reasoning
            assert action.preview.reversibility == "exact", (script, action.preview.notes)
            assert "check failed" not in action.validation.reasoning
            assert world.approve(action).status == "executed"
            done.append(action.run_id)
            if len(done) == 4:
                break

        assert shop.state() != first
        report = world.reviewer.rollback_runs(run_ids=done)
        assert (report.status, report.conflicts) == ("rolled_back", [])
        assert shop.state() == first
        outcomes[RESTORED] += len(done)
