"""Writes that no capture trigger sees do not commit through the gateway."""

from contextlib import closing

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from safety_ledger.infrastructure.resources.postgres.catalog_cache import CatalogCache
from support.gateway import Gate, refusal, shop_behind_a_gateway
from support.live_database import Trigger
from support.migrations import MAY_MIGRATE

SCHEMA = """
CREATE TABLE counter (n int); INSERT INTO counter VALUES (0);
CREATE FUNCTION next_number() RETURNS int LANGUAGE sql
    AS 'UPDATE counter SET n = n + 1 RETURNING n';
CREATE DOMAIN number AS int DEFAULT next_number();
CREATE TABLE tickets (id int GENERATED ALWAYS AS IDENTITY);
CREATE FUNCTION new_ticket() RETURNS int LANGUAGE sql
    AS 'INSERT INTO tickets DEFAULT VALUES RETURNING id';
"""
UNGUARDED = """
CREATE TABLE drafts (n int); INSERT INTO drafts VALUES (1);
CREATE FUNCTION tidy() RETURNS void LANGUAGE sql SECURITY DEFINER AS 'DELETE FROM drafts';
"""
# The other server is this very database.
LINK = """
CREATE EXTENSION postgres_fdw;
CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw
    OPTIONS (host '{host}', port '{port}', dbname '{dbname}');
GRANT USAGE ON FOREIGN SERVER far TO {user};
CREATE USER MAPPING FOR PUBLIC SERVER far OPTIONS (user '{user}', password '{password}')
"""
FOREIGN = """
CREATE SCHEMA archive;
CREATE FOREIGN TABLE archive.orders (id int) SERVER far OPTIONS (schema_name 'public');
CREATE VIEW old_orders AS TABLE archive.orders;
CREATE TABLE all_orders (id int); ALTER FOREIGN TABLE archive.orders INHERIT all_orders;
GRANT ALL ON old_orders, all_orders TO PUBLIC;
CREATE FUNCTION purge() RETURNS void LANGUAGE plpgsql SECURITY DEFINER
    AS 'BEGIN DELETE FROM archive.orders; END';
"""
DDL_LOG = """
CREATE FUNCTION log_ddl() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER
    AS 'BEGIN INSERT INTO public.ddl_log VALUES (tg_tag); END';
CREATE EVENT TRIGGER logged ON ddl_command_end EXECUTE FUNCTION log_ddl()
"""


@pytest.fixture
def own_gate(tmp_path, postgres):
    """For a test that leaves the schema changed."""
    with shop_behind_a_gateway(tmp_path, postgres) as parts, closing(Gate(*parts)) as gate:
        yield gate


def as_superuser(db, script):
    with psycopg.connect(db.server.superuser_url(db.name), autocommit=True) as superuser:
        superuser.execute(script)


def builder(gate):
    gate.add("builder", MAY_MIGRATE, stage="autonomous")
    return gate.connect("builder")


def test_ddl_that_fails_does_not_hide_an_earlier_write(gate):
    gate.db.write(UNGUARDED)
    db = builder(gate)
    for ddl in ("CREATE TABLE broken (id int,)", "CREATE TABLE sound (id int)"):
        db.execute("BEGIN; SELECT tidy()")
        with pytest.raises(psycopg.Error), db.transaction():
            db.execute(ddl)
        assert "'drafts' is new" in refusal(db.execute, "COMMIT")
    assert gate.db.rows("TABLE drafts") == [(1,)]


def test_a_foreign_table_is_not_reached_by_another_name(own_gate):
    gate = own_gate
    as_superuser(gate.db, LINK.format(**conninfo_to_dict(gate.db.url)))
    gate.db.write(FOREIGN)
    db = gate.connect()
    db.execute("UPDATE orders SET note = 'x' WHERE id = 1")
    for text in ("TABLE old_orders", "DELETE FROM old_orders", "DELETE FROM all_orders"):
        db.execute("BEGIN")
        assert "'archive.orders'" in refusal(db.execute, text)
        db.execute("ROLLBACK")
    assert "'archive.orders'" in refusal(db.execute, "SELECT purge()")
    assert gate.db.rows("SELECT note FROM orders ORDER BY id") == [("x",), ("two",), ("three",)]


def test_a_held_cursor_makes_no_large_object_at_the_commit(gate):
    text = "DECLARE later CURSOR WITH HOLD FOR SELECT lo_from_bytea(0, 'abc')"
    assert "large objects" in refusal(gate.connect().execute, text)
    assert gate.db.one("SELECT count(*) FROM pg_largeobject_metadata") == 0


@pytest.mark.parametrize("first", ["UPDATE users SET name = 'z' WHERE id = 1", "CREATE TABLE t ()"])
def test_an_old_snapshot_does_not_hide_that_the_capture_was_switched_off(own_gate, first):
    gate, db = own_gate, builder(own_gate)
    db.execute(f"BEGIN ISOLATION LEVEL REPEATABLE READ; {first}")
    gate.db.write("ALTER TABLE orders DISABLE TRIGGER USER")
    refusal(db.execute, "INSERT INTO orders (id) VALUES (99) ON CONFLICT DO NOTHING; COMMIT")
    assert gate.db.one("SELECT count(*) FROM orders") == 3


@pytest.mark.parametrize("first", ["SELECT 1", "CREATE TEMP TABLE mine AS SELECT next_number()"])
def test_a_table_that_another_session_makes_meanwhile_is_not_blamed_on_a_function(
    gate, monkeypatch, first
):
    real = CatalogCache.recent  # As if it all took less than a second.
    monkeypatch.setattr(CatalogCache, "recent", lambda it, seconds: real(it, seconds * 3600))
    db = gate.connect()
    db.execute(f"BEGIN; {first}; UPDATE users SET name = 'z' WHERE id = 1")
    gate.db.write("CREATE TABLE fresh (n int); GRANT ALL ON fresh TO PUBLIC")
    why = refusal(db.execute, "INSERT INTO fresh VALUES (1); COMMIT")
    assert gate.db.rows("TABLE fresh") == []
    gate.db.write("DROP TABLE fresh")
    assert "Another session changed the schema" in why


def test_no_sequence_is_drawn_from_without_a_grant_or_in_a_freeze(gate):
    gate.add("reader", ["read"])
    gate.world.admin.freeze("Release day", principal=gate.name("trusted"))
    positions = "SELECT sequencename, last_value FROM pg_sequences ORDER BY 1"
    before = gate.db.rows(positions)
    for who, why in (("reader", "no grant to change"), ("trusted", "Release day")):
        db = gate.connect(who)
        db.execute("CREATE TEMP TABLE mine (id serial); INSERT INTO mine DEFAULT VALUES")
        db.execute("EXPLAIN INSERT INTO users (name) VALUES ('c')")
        for text in [
            "SELECT nextval('users_id_seq')",
            "SELECT new_ticket()",
            "INSERT INTO users (name) VALUES ('c')",
            "EXPLAIN ANALYZE INSERT INTO users (name) VALUES ('c')",
            "CREATE TEMP TABLE drawn AS SELECT nextval('users_id_seq')",
        ]:
            assert why in refusal(db.execute, text), text
    assert gate.db.rows(positions) == before


def test_an_altered_sequence_does_not_go_back_over_what_was_drawn_while_it_waited(gate):
    gate.add("builder", MAY_MIGRATE)
    commit = gate.meanwhile(gate.connect("builder").execute, "ALTER SEQUENCE users_id_seq AS int8")
    held = gate.held("builder")
    gate.db.write("INSERT INTO users (name) VALUES ('c'), ('d')")
    gate.world.approve(held)
    commit.result()
    assert gate.db.one("SELECT nextval('users_id_seq')") == 5


def test_a_held_commit_does_not_pass_a_trigger_that_was_added_while_it_waited(own_gate):
    gate = own_gate
    refused = gate.meanwhile(refusal, gate.connect("agent").execute, "DELETE FROM orders")
    held = gate.held()
    gate.db.add_triggers(Trigger("AFTER DELETE", "orders", "INSERT INTO secrets VALUES (-OLD.id)"))
    gate.world.approve(held)
    assert "or their triggers" in refused.result()
    assert gate.db.one("SELECT count(*) FROM orders") == 3


@pytest.mark.parametrize("order", [1, -1])
def test_nor_does_a_held_migration(own_gate, order):
    gate, steps = own_gate, ["ALTER TABLE users ADD age int", "DELETE FROM orders"][::order]
    gate.add("builder", MAY_MIGRATE)
    refused = gate.meanwhile(refusal, gate.connect("builder").execute, "; ".join(steps))
    held = gate.held("builder")
    gate.db.add_triggers(Trigger("AFTER DELETE", "orders", "INSERT INTO secrets VALUES (-OLD.id)"))
    gate.world.approve(held)
    assert "or their triggers" in refused.result()
    assert gate.db.one("SELECT count(*) FROM orders") == 3


def test_nor_does_its_approval_when_it_is_sent_again(own_gate):
    gate, db = own_gate, own_gate.connect("agent")
    db.execute("SET safety_ledger.wait_seconds = 0")
    refusal(db.execute, "UPDATE orders SET note = 'x'")
    gate.world.approve(gate.held())
    body = "UPDATE orders SET user_id = NULL WHERE id = NEW.id"
    gate.db.add_triggers(Trigger("AFTER UPDATE OF note", "orders", body))
    assert "held for a person" in refusal(db.execute, "UPDATE orders SET note = 'x'")
    assert gate.db.one("SELECT count(user_id) FROM orders") == 3


def test_a_held_commit_is_refused_once_its_table_is_renamed(own_gate):
    gate = own_gate
    refused = gate.meanwhile(refusal, gate.connect("agent").execute, "DELETE FROM orders")
    held = gate.held()
    gate.db.write("ALTER TABLE orders RENAME TO sales")
    gate.world.approve(held)
    assert "changed its tables" in refused.result()
    assert gate.db.one("SELECT count(*) FROM sales") == 3


def test_ddl_runs_no_function_that_writes(gate):
    db = builder(gate)
    assert "would write to counter" in refusal(db.execute, "ALTER TABLE orders ADD place number")
    assert "that writes" in refusal(db.execute, "CREATE TABLE t (n int DEFAULT next_number())")
    assert gate.db.rows("TABLE counter") == [(0,)]


def test_the_teams_own_log_of_ddl_is_no_obstacle(own_gate):
    own_gate.db.write("CREATE TABLE ddl_log (tag text)")
    as_superuser(own_gate.db, DDL_LOG)
    builder(own_gate).execute("ALTER TABLE orders ADD paid bool")
    assert own_gate.db.rows("TABLE ddl_log") == [("ALTER TABLE",)]
