"""DDL that keeps the application waiting, or that breaks off outside a transaction."""

import time

import psycopg
import pytest

from safety_ledger.infrastructure.resources.postgres.migration.recording import Recording
from support.gateway import refusal
from support.migrations import MAY_MIGRATE
from support.processes import eventually, killed

SETTINGS = "[limits]\nschema_lock_seconds = 1\n"
SCHEMA = """
CREATE FUNCTION slow(n int) RETURNS bool LANGUAGE sql
    AS 'SELECT count(*) > 0 FROM (SELECT generate_series(n, 200000000)) numbers';
"""
BUILDING = (
    "SELECT pid FROM pg_stat_activity WHERE query LIKE '%INDEX CONCURRENTLY%' "
    "AND wait_event_type = 'Lock'"
)


@pytest.fixture
def db(gate):
    gate.add("builder", MAY_MIGRATE, stage="autonomous")
    return gate.connect("builder")


@pytest.mark.parametrize("then", ["SELECT 1", "SELECT pg_sleep(25)"])
def test_an_open_transaction_does_not_keep_a_table_locked(gate, db, then):
    sent = gate.meanwhile(db.execute, f"BEGIN; ALTER TABLE orders ADD paid bool; {then}")
    eventually(
        lambda: gate.db.rows(
            "SELECT FROM pg_locks WHERE relation = 'orders'::regclass "
            "AND mode = 'AccessExclusiveLock'"
        )
    )
    gate.db.write("SET LOCAL lock_timeout = '15s'; UPDATE orders SET note = 'x'")
    with pytest.raises(psycopg.Error, match="kept tables locked for 1 seconds"):
        sent.result().connection.execute("COMMIT")
    assert gate.actions("builder") == []


def test_slow_ddl_is_cancelled(db):
    with pytest.raises(psycopg.errors.QueryCanceled):
        db.execute("ALTER TABLE orders ADD CHECK (slow(id))")


def test_the_limit_ends_with_the_lock(db):
    db.execute("BEGIN; SAVEPOINT s; ALTER TABLE orders ADD paid bool; ROLLBACK TO s")
    db.execute("SELECT pg_sleep(1.1); COMMIT")
    with pytest.raises(psycopg.errors.DivisionByZero):
        db.execute("BEGIN; ALTER TABLE orders ADD paid bool; SELECT 1 / 0")
    time.sleep(1.1)
    assert db.execute("ROLLBACK").statusmessage == "ROLLBACK"


def interrupted(gate, db, text, how):
    """While it waits for a writer. Returns the client's future."""
    sent = gate.meanwhile(db.execute, text)
    held = gate.held("builder")
    with gate.db.connect() as application, application.transaction():
        application.execute("UPDATE orders SET note = 'x'")
        gate.world.approve(held)
        [(pid,)] = eventually(lambda: gate.db.rows(BUILDING))
        gate.db.rows(f"SELECT pg_{how}_backend({pid})")
    return sent


def test_a_concurrent_build_that_is_cancelled_leaves_no_index(gate, db):
    refusal(interrupted(gate, db, "CREATE INDEX CONCURRENTLY a ON orders (note)", "cancel").result)
    assert gate.db.one("SELECT to_regclass('a')") is None


@pytest.mark.parametrize(
    ("text", "how"),
    [
        ("CREATE INDEX CONCURRENTLY b ON orders (note)", "terminate"),
        ("DROP INDEX CONCURRENTLY c", "cancel"),
    ],
)
def test_one_that_leaves_an_invalid_index_is_unknown(gate, db, text, how):
    gate.db.write("CREATE INDEX IF NOT EXISTS c ON orders (note)")
    with pytest.raises(psycopg.errors.TransactionResolutionUnknown):
        interrupted(gate, db, text, how).result()
    assert [it.status for it in gate.actions("builder")] == ["unknown"]


def test_a_kill_after_a_concurrent_build_leaves_it_for_a_person_to_settle(gate):
    world, builder = gate.world, gate.add("builder", MAY_MIGRATE)
    earlier = {"statement": "UPDATE users SET name = 'z' WHERE id = 1"}
    world.approve(builder.propose("shop", "sql", earlier, run_id=gate.run))
    script = {"script": "CREATE INDEX CONCURRENTLY d ON users (joined_at)"}
    action = builder.propose("shop", "transaction", script, run_id=gate.run)
    approve = f"client.approve({action.id!r}, {action.preview.digest!r})"
    killed(
        world.environment("reviewer"), approve, "infrastructure.resources.postgres.markers.commit"
    )

    eventually(
        lambda: world.ledger.recovery.catch_up() or gate.actions("builder", status="unknown")
    )
    assert gate.db.one("SELECT indisvalid FROM pg_index WHERE indexrelid = 'd'::regclass")
    settled = world.client("reviewer").settle(action.id, took_effect=True, message="It is there")
    assert (settled.status, settled.result.changes) == ("executed", action.preview.changes)
    report = world.roll_back(gate.run)
    assert report.status == "conflict"
    assert "a person settled" in report.conflicts[0].reason
    assert "backup" not in report.conflicts[0].reason
    assert world.roll_back(gate.run, on_conflict="skip").status == "partial"
    assert gate.db.one("SELECT name FROM users WHERE id = 1") == "a"


def test_ddl_that_others_commit_during_a_rehearsal_does_not_make_it_irreversible(
    gate, db, monkeypatch
):
    theirs, real = ["CREATE TABLE theirs (id int)"], Recording._rehearse

    def after_theirs(*arguments):
        if theirs:
            gate.db.write(theirs.pop())
        return real(*arguments)

    monkeypatch.setattr(Recording, "_rehearse", after_theirs)
    db.execute("SET safety_ledger.wait_seconds = 0")
    assert "Try again" in refusal(db.execute, "CREATE TABLE ours (id int)")
    assert (gate.actions("builder"), gate.db.one("SELECT to_regclass('ours')")) == ([], None)
    db.execute("CREATE TABLE ours (id int)")
    [action] = gate.actions("builder")
    assert (action.status, action.preview.reversibility) == ("executed", "exact")
