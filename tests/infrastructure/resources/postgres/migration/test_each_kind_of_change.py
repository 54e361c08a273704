"""Each kind of schema change is previewed, executed, undone and redone."""

from contextlib import closing

import pytest

from support.migrations import Shop, changes

CASES = {
    "new tables and columns": {
        "CREATE TABLE tags (id serial PRIMARY KEY, user_id int REFERENCES users, word text "
        "UNIQUE); INSERT INTO tags (user_id, word) VALUES (1, 'x')": "created table tags",
        "ALTER TABLE users ADD age int NOT NULL DEFAULT 3; ALTER TABLE users ALTER age DROP "
        "DEFAULT; UPDATE users SET age = id WHERE id > 1": "created column users.age",
        "ALTER TABLE users ADD n bigserial": "created sequence users_n_seq",
    },
    "dropped tables": {
        "DROP TABLE visits": "dropped table visits",
        "DROP TABLE orders CASCADE": "dropped view spenders",
    },
    "a dropped parent": {
        "DROP TABLE users CASCADE": "dropped constraint orders.orders_user_id_fkey",
    },
    "renames": {
        "ALTER TABLE users RENAME name TO title": "altered column users.title",
        "ALTER INDEX by_user RENAME TO listed; ALTER TABLE users RENAME CONSTRAINT users_pkey"
        " TO k": "altered constraint users.k",
        "CREATE VIEW names AS SELECT title FROM users; ALTER VIEW spenders RENAME TO buyers": (
            "created view names"
        ),
        "CREATE TYPE size AS ENUM ('s'); ALTER TYPE mood RENAME VALUE 'cross' TO 'angry'": (
            "altered enum mood"
        ),
        "CREATE SCHEMA old; ALTER TABLE orders SET SCHEMA old": "altered table old.orders",
        "ALTER TABLE users RENAME TO people": "altered table people",
    },
    "dropped columns": {
        "ALTER TABLE users DROP fax, DROP tags": "dropped column users.fax",
        "ALTER TABLE users DROP kind": "dropped constraint users.users_kind_check",
        "ALTER TABLE users DROP shout": "dropped column users.shout",
        "ALTER TABLE orders DROP id": "dropped constraint orders.orders_pkey",
        "ALTER TABLE visits DROP seconds": "dropped column visits.seconds",
    },
    "new types": {
        "ALTER TABLE users ALTER tags TYPE text USING left(tags::text, 2)": (
            "altered column users.tags"
        ),
        "DROP VIEW spenders; ALTER TABLE orders ALTER id TYPE bigint, ALTER note TYPE jsonb": (
            "altered column orders.note"
        ),
        "ALTER TABLE visits ALTER seconds TYPE numeric USING seconds / 60.0": (
            "altered column visits.seconds"
        ),
        "ALTER TABLE users ALTER fax TYPE varchar(2) USING left(fax, 2)": (
            "altered column users.fax"
        ),
        "ALTER TABLE users ALTER shout TYPE varchar(30)": "altered column users.shout",
    },
    "new values of the same type": {
        "ALTER TABLE visits ALTER seconds TYPE int USING seconds * 60": (
            "altered column visits.seconds"
        ),
        'ALTER TABLE users ADD n int, ALTER COLUMN "fax" SET DATA TYPE text USING (id)': (
            "altered column users.fax"
        ),
    },
    "defaults, indexes and constraints": {
        "ALTER TABLE users ALTER name DROP NOT NULL, ALTER fax SET DEFAULT 'x'": (
            "altered column users.name"
        ),
        "CREATE UNIQUE INDEX low ON users (lower(name)); DROP INDEX by_user": (
            "dropped index by_user"
        ),
        "ALTER TABLE orders DROP CONSTRAINT orders_user_id_fkey, ADD CHECK (total >= 0)": (
            "created constraint orders.orders_total_check"
        ),
        "CREATE SEQUENCE n START 5; ALTER SEQUENCE users_id_seq RESTART 100 INCREMENT 2": (
            "altered sequence users_id_seq"
        ),
        "COMMENT ON TABLE users IS 'People'; COMMENT ON COLUMN users.fax IS NULL": (
            "altered comment users"
        ),
    },
    "views and functions": {
        "CREATE OR REPLACE VIEW spenders AS SELECT name, 1.0 AS sum, fax FROM users": (
            "altered view spenders"
        ),
        "CREATE OR REPLACE FUNCTION note_visit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
        " RETURN NULL; END $$": "altered function note_visit()",
    },
    "cascades": {
        "DROP TYPE mood CASCADE": "dropped column users.mood",
        "CREATE FUNCTION two() RETURNS int LANGUAGE sql AS 'SELECT 2'; DROP FUNCTION "
        "note_visit CASCADE": "dropped trigger orders.noted",
    },
    "truncation": {
        "TRUNCATE users, visits RESTART IDENTITY CASCADE": "altered table orders",
    },
    "a reset": {
        "DROP SCHEMA public CASCADE; CREATE SCHEMA public": "dropped table users",
    },
    "savepoints": {
        "UPDATE users SET fax = 'y'; SAVEPOINT s; ALTER TABLE users DROP fax; ROLLBACK TO s; "
        "DROP TABLE IF EXISTS nothing; DELETE FROM orders WHERE id = 10; ALTER TABLE users "
        "DROP tags": "dropped column users.tags",
    },
}
"""Each script, with one of the changes that its preview must list."""


@pytest.mark.parametrize("case", CASES)
def test_a_change_is_undone_and_redone(shop, case):
    shop.db.as_superuser(f"ALTER SCHEMA public OWNER TO {shop.db.name}")
    # Or version 13's pg_dump spells the same privileges otherwise, once the schema is made again.
    shop.db.as_superuser("DELETE FROM pg_init_privs WHERE objoid = 'public'::regnamespace")
    first, positions = shop.state(), shop.db.rows(POSITIONS)
    action = shop.propose("; ".join(CASES[case]))
    assert action.preview, action.validation.reasoning
    assert (action.preview.reversibility, shop.state()) == ("exact", first), action.preview.notes
    assert set(CASES[case].values()) <= set(changes(action))
    assert "check failed" not in action.validation.reasoning

    assert shop.world.approve(action).status == "executed"
    changed = shop.state()
    assert changed != first
    shop.undone()
    assert (shop.state(), shop.db.rows(POSITIONS)) == (first, positions)

    redone = shop.world.reviewer.redo(action.run_id)
    assert (redone.status, redone.conflicts, shop.state()) == ("redone", [], changed)


POSITIONS = (
    "SELECT sequencename, last_value FROM pg_sequences WHERE schemaname = 'public' ORDER BY 1"
)


@pytest.mark.parametrize(
    "family",
    [
        "PARTITION BY LIST (id); CREATE TABLE child PARTITION OF parent DEFAULT",
        "; CREATE TABLE child () INHERITS (parent)",
    ],
)
def test_the_values_of_a_table_with_children_come_back(world, postgres, family):
    script = (
        f"CREATE TABLE parent (id int PRIMARY KEY, n numeric, word text) {family}; "
        "CREATE INDEX ON parent (word); ALTER TABLE parent ADD UNIQUE (id, word); "
        "INSERT INTO parent VALUES (1, 1.5, 'a'); INSERT INTO child VALUES (2, 2.5, 'b')"
    )
    with closing(Shop(world, postgres, script)) as shop:
        first = shop.state()
        action = shop.do("ALTER TABLE parent ALTER n TYPE int, DROP word")
        assert "2 values of parent.word" in action.validation.reasoning
        shop.undone()
        assert shop.state() == first
