"""PostgreSQL's protocol, as a direct connection has it."""

import subprocess
from decimal import Decimal

import psycopg
import pytest
from psycopg.pq import TransactionStatus

from support.gateway import refusal
from support.processes import eventually
from support.world import counts

SCHEMA = (
    "CREATE PROCEDURE rename(text) LANGUAGE sql AS $$ UPDATE users SET name = $1 WHERE id = 1 $$"
)


def test_reads_have_the_servers_own_types_and_leave_no_action(gate):
    db = gate.connect("agent")
    query = "SELECT %s::numeric, %s::bytea, ARRAY[id], name FROM users WHERE id = %s"
    for how in ({}, {"binary": True}, {"prepare": True}, {"prepare": True}):
        row = db.execute(query, [Decimal("1.50"), b"\0", 1], **how).fetchone()
        assert row == (Decimal("1.50"), b"\0", [1], "a")
    assert db.execute("SELECT count(*) FROM pg_class WHERE relname = 'users'").fetchone() == (1,)
    assert db.execute("SELECT nextval('orders_id_seq') FROM users FOR UPDATE").rowcount == 2
    assert db.execute("UPDATE users SET name = 'x' WHERE id = 0").rowcount == 0
    assert db.execute("").statusmessage is None
    assert gate.actions("agent") == []


def test_an_error_is_the_servers_own_and_fails_the_transaction(gate):
    db = gate.connect(autocommit=False)
    db.execute("UPDATE users SET name = 'x' WHERE id = 1")
    with pytest.raises(psycopg.errors.UniqueViolation, match=r"Key \(name\)=\(b\)"):
        db.execute("UPDATE users SET name = %s WHERE id = 1", ["b"])
    with pytest.raises(psycopg.errors.InFailedSqlTransaction):
        db.execute("SELECT 1")
    assert db.execute("COMMIT").statusmessage == "ROLLBACK"
    with pytest.raises(psycopg.errors.UndefinedColumn) as error:
        db.execute("SELECT 1; SELECT nothing")
    assert error.value.diag.statement_position == "18"
    db.rollback()
    db.execute("INSERT INTO orders (user_id) VALUES (99)")
    with pytest.raises(psycopg.errors.ForeignKeyViolation):
        db.commit()
    assert (db.info.transaction_status, gate.actions()) == (TransactionStatus.IDLE, [])


def test_each_transaction_that_writes_is_one_action(gate):
    before, db = gate.db.dump(), gate.connect()
    db.execute("SET safety_ledger.reason = 'Tidy up'")
    with db.transaction():
        [key] = db.execute("INSERT INTO users (name) VALUES (%s) RETURNING id", ["c"]).fetchone()
        db.execute("SELECT * FROM users")
        with db.transaction(force_rollback=True):
            db.execute("DELETE FROM orders")
        with pytest.raises(psycopg.errors.UniqueViolation), db.transaction():
            db.execute("INSERT INTO users (name) VALUES ('a')")
        db.execute("UPDATE orders SET user_id = %s WHERE id = %s", [key, 1], binary=True)
    db.execute(
        "UPDATE orders SET note = 'x' WHERE id = 2; UPDATE orders SET note = 'y' WHERE id = 3"
    )
    db.execute("BEGIN; CALL rename('p'); COMMIT AND CHAIN; CALL rename('q'); END")

    first, second, *calls = gate.actions()
    assert (first.status, first.reason, first.via_gateway) == ("executed", "Tidy up", True)
    assert counts(first.result) == {"users": (1, 0, 0), "orders": (0, 1, 0)}
    assert [it["parameters"] for it in first.params["statements"]] == [["c"], [key, 1]]
    assert (counts(second.result), len(calls)) == ({"orders": (0, 2, 0)}, 2)
    assert gate.world.roll_back(gate.run_of("trusted")).status == "rolled_back"
    assert gate.db.dump() == before


def test_a_pipeline_is_one_transaction_up_to_its_sync(gate):
    db = gate.connect()
    db.cursor().executemany("INSERT INTO users (name) VALUES (%s)", [["c"], ["d"], ["e"]])
    with pytest.raises(psycopg.errors.UniqueViolation):
        db.cursor().executemany("INSERT INTO users (name) VALUES (%s)", [["f"], ["a"], ["g"]])
    assert [it.result.affected_count for it in gate.actions()] == [3]
    assert db.execute("SELECT count(*) FROM users").fetchone() == (5,)


def test_copy_in_and_out(gate):
    cursor = gate.connect().cursor()
    with cursor.copy("COPY users (name) FROM STDIN") as copy:
        for n in range(50):
            copy.write_row([f"n{n}" + "x" * 2_000])
    with (
        pytest.raises(psycopg.errors.UniqueViolation),
        cursor.copy("COPY users (name) FROM STDIN") as copy,
    ):
        copy.write("a\n")
    with pytest.raises(ZeroDivisionError), cursor.copy("COPY users (name) FROM STDIN") as copy:
        copy.write(f"z\n{1 / 0}")
    with pytest.raises(psycopg.errors.UndefinedTable), cursor.copy("COPY nothing FROM STDIN"):
        pass
    with cursor.copy("COPY (SELECT name FROM users ORDER BY id) TO STDOUT") as copy:
        assert len(list(copy.rows())) == 52
    assert [counts(it.result) for it in gate.actions()] == [{"users": (50, 0, 0)}]
    assert "only STDIN and STDOUT" in refusal(cursor.execute, "COPY users TO PROGRAM 'true'")


def test_rows_stream_and_cursors_keep_their_place(gate):
    db = gate.connect()
    wide = "SELECT n, repeat('x', CASE n WHEN 7 THEN 3000000 ELSE 1 END) "
    wide += "FROM generate_series(1, 30000) n"
    assert [(n, len(text)) for n, text in db.execute(wide) if len(text) > 1] == [(7, 3_000_000)]
    with db.cursor("kept", withhold=True) as cursor:
        cursor.execute("SELECT generate_series(1, 5)")
        assert (cursor.fetchmany(2), cursor.fetchall()) == ([(1,), (2,)], [(3,), (4,), (5,)])


def test_statements_prepared_in_sql_are_gated_too(gate):
    db = gate.connect("agent", options="-c safety_ledger.wait_seconds=0")
    db.execute("PREPARE wipe (int) AS DELETE FROM orders WHERE id = $1")
    assert "held for a person" in refusal(db.execute, "EXECUTE wipe (1)")
    assert "DELETE FROM orders" in str(gate.held().params)
    db.execute("DEALLOCATE wipe")
    with pytest.raises(psycopg.errors.InvalidSqlStatementName):
        db.execute("EXECUTE wipe (1)")


def test_a_prepared_statement_may_be_named_after_transactions(gate):
    db = gate.connect()
    for name in ("transactions_of_today", "transaction"):
        db.execute(f"PREPARE {name} (int) AS SELECT $1")
        assert db.execute(f"EXECUTE {name} (7)").fetchone() == (7,)
    assert "no two-phase commit" in refusal(db.execute, "PREPARE TRANSACTION 'later'")


def test_isolation_levels_hold_and_a_lost_race_is_a_serialization_failure(gate):
    one, other = (gate.connect(autocommit=False) for _ in range(2))
    for db, id in ((one, 1), (other, 2)):
        db.isolation_level = psycopg.IsolationLevel.SERIALIZABLE
        db.execute("SELECT count(*) FROM orders WHERE note = 'on call'")
        db.execute("UPDATE orders SET note = 'on call' WHERE id = %s", [id])
    one.commit()
    with pytest.raises(psycopg.errors.SerializationFailure):
        other.commit()
    assert gate.db.one("SELECT count(*) FROM orders WHERE note = 'on call'") == 1
    assert other.execute("SHOW transaction_isolation").fetchone() == ("serializable",)


def test_the_client_is_told_its_settings_as_they_change(gate):
    db = gate.connect(application_name="mine")
    zone = db.info.parameter_status("TimeZone")
    with db.transaction():
        db.execute("SET LOCAL TIME ZONE 'Asia/Tokyo'")
        assert db.info.parameter_status("TimeZone") == "Asia/Tokyo"
    assert db.info.parameter_status("TimeZone") == zone
    db.execute("SET search_path = pg_catalog; SET application_name = other")
    db.execute("DISCARD ALL")
    assert db.info.parameter_status("application_name") == "mine"
    assert db.execute("SELECT count(*) FROM users").fetchone() == (2,)


def test_temporary_tables_last_for_the_session_and_are_no_action(gate):
    db = gate.connect()
    db.execute("CREATE TEMP TABLE doomed AS SELECT id FROM orders WHERE id = 1")
    db.execute("INSERT INTO doomed VALUES (99)")
    assert gate.actions() == []
    db.execute(
        "UPDATE orders SET note = 'x' WHERE id IN (SELECT id FROM doomed WHERE id < 9); "
        "TRUNCATE doomed"
    )
    db.execute("DROP TABLE doomed")
    assert [counts(it.result) for it in gate.actions()] == [{"orders": (0, 1, 0)}]


def test_a_cancel_request_stops_a_statement(gate):
    db = gate.connect()
    sleeping = gate.meanwhile(db.execute, "SELECT pg_sleep(25)")
    eventually(lambda: db.cancel_safe() or sleeping.done())
    assert isinstance(sleeping.exception(), psycopg.errors.QueryCanceled)
    assert "user request" in str(sleeping.exception())


def test_psql_is_not_told_of_rows_that_did_not_commit(gate):
    def psql(*commands):
        arguments = [it for command in commands for it in ("-c", command)]
        program = [gate.db.server.bin / "psql", "-X", gate.url("agent"), *arguments]
        return subprocess.run(program, capture_output=True, text=True)

    assert "joined_at" in psql(r"\d users").stdout
    done = psql("SET safety_ledger.wait_seconds = 0", "UPDATE orders SET note = 'x' WHERE id = 1")
    assert (done.stdout, done.returncode) == ("SET\n", 1)
    assert f"HINT:  http://ledger.invalid/actions/{gate.held().id}" in done.stderr


def test_with_auto_each_connection_has_a_run_of_its_own(gate):
    runs = []
    for id in (1, 2):
        db = gate.connect(run="auto")
        runs += db.execute("SHOW safety_ledger.run_id").fetchone()
        db.execute("UPDATE orders SET note = 'x' WHERE id = %s", [id])
    assert [it.run_id for it in gate.actions()] == runs
    assert runs[0] != runs[1]


def test_fetches_are_not_statements_of_the_action(gate):
    db = gate.connect(autocommit=False)
    with db.cursor("each") as cursor:
        cursor.execute("SELECT id FROM orders")
        assert len(cursor.fetchmany(2)) == 2
        db.execute("DELETE FROM orders WHERE id = 1")
    db.commit()
    [action] = gate.actions()
    assert action.params["statements"] == [{"statement": "DELETE FROM orders WHERE id = 1"}]


def test_temporary_tables_can_be_discarded(gate):
    db = gate.connect()
    db.execute("CREATE TEMP TABLE mine (id int)")
    db.execute("DISCARD TEMP")
    assert (db.execute("SELECT to_regclass('mine')").fetchone(), gate.actions()) == ((None,), [])
