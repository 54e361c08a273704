"""Nothing commits, and nothing is read, past the gate."""

from contextlib import closing

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from support.gateway import refusal

SCHEMA = """
CREATE VIEW words AS SELECT word FROM secrets;
CREATE FUNCTION the_word() RETURNS text LANGUAGE sql AS 'SELECT word FROM secrets';
CREATE FUNCTION any_value(query text) RETURNS text LANGUAGE plpgsql AS $$
    DECLARE found text; BEGIN EXECUTE query INTO found; RETURN found; END $$;
CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM orders RETURNING 1';
CREATE FUNCTION wipes(int, int) RETURNS int LANGUAGE sql AS 'SELECT wipe()';
CREATE OPERATOR ### (FUNCTION = wipes, LEFTARG = int, RIGHTARG = int);
CREATE PROCEDURE wipe_and_commit() LANGUAGE plpgsql AS 'BEGIN DELETE FROM orders; COMMIT; END';
"""
WIPE = "DELETE FROM orders"
AT_ONCE = {"options": "-c safety_ledger.wait_seconds=0"}


@pytest.fixture
def login(gate):
    """A direct connection as the agents' login, whose password only the owner can read."""
    [(user, password)] = gate.db.rows(
        "SELECT login, password FROM safety_ledger_guard.installation"
    )
    with psycopg.connect(
        make_conninfo(gate.db.url, user=user, password=password), autocommit=True
    ) as db:
        yield db


def test_no_way_of_committing_gets_past_it(gate):
    before = gate.db.dump()
    for n, text in enumerate(
        [
            WIPE,
            f"{WIPE}; COMMIT",
            f"BEGIN; {WIPE}; END WORK; SELECT 1",
            f"BEGIN; {WIPE}; /* */ COMMIT AND CHAIN",
            f"BEGIN; {WIPE}; PREPARE TRANSACTION 'later'",
            f"BEGIN; SAVEPOINT s; {WIPE}; RELEASE s; COMMIT",
            f"{WIPE}; SET TRANSACTION READ ONLY",
            f"WITH gone AS ({WIPE} RETURNING id) SELECT * FROM gone",
            f"EXPLAIN ANALYZE {WIPE}",
            f"DO $$ BEGIN {WIPE}; END $$",
            f"DO $$ BEGIN {WIPE}; COMMIT; END $$",
            "CALL wipe_and_commit()",
            "SELECT wipe()",
            "SELECT 1 ### 1",
            f"SELECT any_value('{WIPE} RETURNING 1')",
            "DECLARE later CURSOR WITH HOLD FOR SELECT wipe()",
            "SELECT lo_create(0)",
            rf"SET standard_conforming_strings = off; SELECT '\''; {WIPE}; COMMIT; --'",
        ]
    ):
        gate.add(f"agent{n}_")
        with closing(gate.connect(f"agent{n}_", **AT_ONCE)) as db, pytest.raises(psycopg.Error):
            db.execute(text)
        assert gate.db.dump() == before, text


def test_a_prepared_commit_is_the_gateways_too(gate):
    db = gate.connect("agent", **AT_ONCE)
    db.pgconn.prepare(b"done", b"COMMIT")
    db.execute(f"BEGIN; {WIPE}")
    assert b"nothing was committed" in db.pgconn.exec_prepared(b"done", []).error_message
    db.execute(f"BEGIN; {WIPE}; EXECUTE done; ROLLBACK")
    assert gate.db.one("SELECT count(*) FROM orders") == 3


def test_the_database_itself_refuses_a_commit_that_the_ledger_has_not_marked(gate, login):
    for text in [
        WIPE,
        f"BEGIN; {WIPE}; COMMIT",
        f"BEGIN; {WIPE}; COMMIT AND CHAIN",
        f"BEGIN; SET CONSTRAINTS ALL IMMEDIATE; {WIPE}; COMMIT",
        f"BEGIN; SAVEPOINT s; {WIPE}; ROLLBACK TO s; {WIPE}; COMMIT",
        "CALL wipe_and_commit()",
    ]:
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match="has not allowed this"):
            login.execute(text)
        login.rollback()
    for step in ("BEGIN", WIPE, "SET CONSTRAINTS ALL IMMEDIATE", "SET CONSTRAINTS ALL IMMEDIATE"):
        login.execute(step)
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        login.execute("COMMIT")
    assert gate.db.one("SELECT count(*) FROM orders") == 3


def test_what_has_no_preview_is_a_blocked_action(gate):
    db = gate.connect()
    for text in ("DROP TABLE orders", "TRUNCATE orders", "SELECT setval('users_id_seq', 1)"):
        told = refusal(db.execute, text)
        action = gate.actions()[-1]
        assert (action.status, action.params) == ("blocked", {"statements": [{"statement": text}]})
        assert f"/actions/{action.id}" in told


def test_the_login_and_the_key_stay_out_of_reach(gate, login):
    [secret] = gate.db.rows("SELECT password, key FROM safety_ledger_guard.installation")
    for text in [
        "SELECT * FROM safety_ledger_guard.installation",
        "SELECT any_value('SELECT key FROM safety_' || 'ledger_guard.installation')",
        "ALTER ROLE CURRENT_USER PASSWORD 'mine'",
        "SELECT any_value('ALTER ROLE CURRENT_USER PASSWORD ''mine''; SELECT 1')",
        "SELECT query FROM pg_stat_activity",
        "SET ROLE postgres",
        "SET safety_ledger.run_id = other",
    ]:
        with pytest.raises(psycopg.Error) as error:
            gate.connect().execute(text)
        assert not any(it in str(error.value) for it in secret)
    psycopg.connect(make_conninfo(login.info.dsn, password=secret[0])).close()

    db, notices = gate.connect(), []
    db.add_notice_handler(lambda it: notices.append(f"{it.message_primary} {it.message_detail}"))
    db.execute("SET client_min_messages = debug5; SET debug_print_plan = on")
    db.execute("SET log_parameter_max_length_on_error = -1")
    db.execute("UPDATE orders SET note = 'x' WHERE id = 1")
    left = db.execute("SELECT * FROM pg_prepared_statements").fetchall()
    assert secret[1] not in f"{notices} {left}"


def test_nothing_of_a_session_passes_to_the_next(gate):
    first = gate.connect()
    first.execute("SET app.who = me; CREATE TEMP TABLE mine (id int); PREPARE p AS SELECT 1")
    first.close()
    asked = "current_setting('app.who', true), to_regclass('mine'), "
    asked += "(SELECT count(*) FROM pg_prepared_statements)"
    assert gate.connect().execute(f"SELECT {asked}").fetchone() == (None, None, 0)


def test_a_scope_holds_for_reads_before_any_row_is_sent(gate):
    for n, text in enumerate(
        [
            "SELECT word FROM secrets",
            "TABLE public.secrets",
            "SELECT * FROM words",
            "SELECT the_word()",
            "SELECT any_value('SELECT word FROM sec' || 'rets')",
            "SELECT 1 FROM orders, LATERAL (SELECT word::int FROM (secrets JOIN orders ON true)) s",
            "UPDATE orders SET note = (SELECT word FROM secrets) RETURNING note",
            "COPY secrets TO STDOUT",
            "COPY (SELECT * FROM words) TO STDOUT",
            "DECLARE c CURSOR FOR SELECT word FROM secrets",
            "PREPARE p AS SELECT word FROM secrets",
            "CREATE TEMP TABLE t AS SELECT word FROM secrets",
            "EXPLAIN ANALYZE SELECT * FROM secrets WHERE word LIKE 'h%'",
            "DO $$ BEGIN RAISE '%', (SELECT word FROM secrets); END $$",
            "SELECT most_common_vals FROM pg_stats",
        ]
    ):
        gate.add(f"scoped{n}_", scope=["orders", "words"])
        db = gate.connect(f"scoped{n}_")
        assert "hunter2" not in refusal(db.execute, text), text
        assert db.execute("SELECT note AS secrets FROM orders WHERE id = 1").fetchone() == ("one",)
        db.close()
    assert ("query", "FORBIDDEN") in gate.world.refusals()


def test_a_scope_allows_what_keys_and_the_catalog_need(gate):
    gate.add("scoped", scope=["orders"], stage="autonomous")
    db = gate.connect("scoped")
    db.execute("INSERT INTO orders (user_id) VALUES (1); SELECT count(*) FROM orders")
    assert db.execute("SELECT count(*) FROM information_schema.columns").fetchone()[0] > 0
    assert [it.status for it in gate.actions("scoped")] == ["executed"]


def test_grants_for_only_reading_or_only_writing(gate):
    gate.add("reader", ["read"])
    gate.add("writer", ["write"], stage="autonomous")
    reader, writer = gate.connect("reader"), gate.connect("writer")
    for text in (WIPE, "SELECT wipe()"):
        assert "no grant to change" in refusal(reader.execute, text)
    writer.execute("UPDATE orders SET note = 'x' WHERE id = 1")
    assert "no grant to read" in refusal(writer.execute, "UPDATE orders SET note = 'y' RETURNING *")
    assert "'delete' on 'orders'" in refusal(writer.execute, f"{WIPE} WHERE id = 1")
    with pytest.raises(psycopg.errors.NotNullViolation) as error:
        writer.execute("UPDATE secrets SET id = NULL")
    assert "hunter2" not in str(error.value)


def test_a_freeze_and_a_revocation_reach_open_connections(gate):
    db, note = gate.connect(autocommit=False), "UPDATE orders SET note = 'x' WHERE id = 1"
    db.execute(note)
    gate.world.admin.freeze("Release day", principal=gate.name("trusted"))
    assert "Release day" in refusal(db.commit)
    assert "Release day" in refusal(db.execute, note)
    db.rollback()
    assert db.execute("SELECT note FROM orders WHERE id = 1").fetchone() == ("one",)
    gate.world.admin.revoke_tokens(gate.name("trusted"))
    assert "revoked" in refusal(db.execute, "SELECT 1")
    assert db.closed


def test_a_revocation_ends_a_wait(gate):
    refused = gate.meanwhile(refusal, gate.connect("agent").execute, WIPE)
    gate.held()
    gate.world.admin.revoke_tokens(gate.name("agent"))
    assert "revoked" in refused.result()


def test_another_principals_run_is_refused(gate):
    gate.connect().execute("UPDATE orders SET note = 'x' WHERE id = 1")
    theirs = gate.connect("agent", run=gate.run_of("trusted"))
    assert "another principal's" in refusal(theirs.execute, WIPE)


def test_a_connection_ends_when_its_resource_gets_a_new_address(gate):
    db = gate.connect(autocommit=False)
    db.execute("SELECT 1")
    gate.world.admin.add_resource("shop", f"{gate.db.url}?connect_timeout=9", replace=True)
    assert "Connect again" in refusal(db.execute, "UPDATE orders SET note = 'x' WHERE id = 1")
    assert gate.db.one("SELECT note FROM orders WHERE id = 1") == "one"


def test_a_commit_that_the_server_refuses_is_not_stored_another_way(gate):
    before = gate.db.dump()
    with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
        gate.connect().execute(
            "UPDATE orders SET note = 'x' WHERE id = 1; "
            "DECLARE later CURSOR WITH HOLD FOR SELECT wipe()"
        )
    assert (gate.db.dump(), [it.status for it in gate.actions()]) == (before, ["failed"])
