"""Migration tools run unchanged through the gateway, and their runs roll back."""

import os
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from support.gateway import Gate, refusal, shop_behind_a_gateway
from support.migrations import MAY_MIGRATE, changes, state_of
from support.needs import need_postgres_for_django

pytestmark = pytest.mark.extended

PROJECTS = Path(__file__).parent / "projects"
SETTINGS = "[limits]\nlarge_table_rows = 50\n"


@pytest.fixture
def gate(tmp_path, postgres):
    with shop_behind_a_gateway(tmp_path, postgres, SETTINGS) as parts, closing(Gate(*parts)) as it:
        it.add("builder", MAY_MIGRATE, stage="autonomous")
        yield it


def run_and_approve(gate, *command):
    """As a reviewer who approves whatever is held."""
    environment = os.environ | {"DATABASE_URL": gate.url("builder")}
    with subprocess.Popen(
        [sys.executable, *command], env=environment, stderr=subprocess.PIPE, text=True
    ) as tool:
        errors = gate.meanwhile(tool.stderr.read)
        while tool.poll() is None:
            for action in gate.actions("builder", status="pending"):
                gate.world.approve(action)
            time.sleep(0.2)
        assert tool.returncode == 0, errors.result()


def assert_rolls_back_to(gate, first):
    report = gate.world.roll_back(gate.run_of("builder"))
    assert (report.status, report.conflicts) == ("rolled_back", [])
    assert all(it.verified for it in report.actions)
    assert state_of(gate.db) == first


def test_djangos_own_migrations(gate):
    need_postgres_for_django(gate.db)
    first = state_of(gate.db)
    run_and_approve(gate, PROJECTS / "django_site.py", "migrate")

    assert gate.db.one("SELECT count(*) FROM django_migrations") >= 15
    assert {it.preview.reversibility for it in gate.actions("builder")} == {"exact"}
    with gate.db.connect() as application, application.transaction(force_rollback=True):
        application.execute("INSERT INTO django_content_type (app_label, model) VALUES ('a', 'b')")
    assert_rolls_back_to(gate, first)


def test_an_alembic_project(gate):
    first = state_of(gate.db)
    run_and_approve(
        gate, "-m", "alembic", "-c", PROJECTS / "alembic/alembic.ini", "upgrade", "head"
    )

    [action] = gate.actions("builder")
    assert {"dropped table secrets", "created enum invoice_state"} <= set(changes(action))
    assert "loses 3 values of orders.note and 1 row of secrets" in action.validation.reasoning
    assert gate.db.rows("SELECT remark FROM orders ORDER BY id") == [("ONE",), ("TWO",), ("THREE",)]
    assert gate.db.one("SELECT nextval('invoices_id_seq')") == 3
    assert_rolls_back_to(gate, first)


def test_a_session_goes_on_after_ddl_that_fails_or_is_taken_back(gate):
    first, db = state_of(gate.db), gate.connect("builder")
    with db.transaction():
        db.execute("INSERT INTO orders (user_id, note) VALUES (1, 'kept')")
        with pytest.raises(psycopg.errors.DuplicateColumn), db.transaction():
            db.execute("ALTER TABLE orders ADD note text")
        with db.transaction(force_rollback=True):
            db.execute("DROP TABLE secrets")
        db.execute("ALTER TABLE orders ADD paid bool")
        db.execute("INSERT INTO orders (user_id, paid) VALUES (77, true)")  # Its key is deferred.
        db.execute("INSERT INTO users (id, name) VALUES (77, 'late')")

    [action] = gate.actions("builder")
    assert changes(action) == ["created column orders.paid"]
    assert gate.db.one("SELECT count(*) FROM orders") == 5
    assert_rolls_back_to(gate, first)


def test_a_held_migration_holds_no_lock_and_is_refused_once_it_would_lose_more(gate):
    commit = gate.meanwhile(gate.connect("builder").execute, "ALTER TABLE orders DROP note")
    held = gate.held("builder")
    gate.db.write("SET lock_timeout = '2s'; UPDATE orders SET note = 'new' WHERE id = 1")
    gate.world.approve(held)

    assert "has changed" in refusal(commit.result)
    assert gate.db.one("SELECT note FROM orders WHERE id = 1") == "new"


def test_what_the_gateway_refuses(gate):
    gate.db.write("INSERT INTO secrets SELECT n, 'x' FROM generate_series(2, 60) n")
    gate.add("scoped", MAY_MIGRATE, ["orders"], stage="autonomous")
    first, db, scoped = state_of(gate.db), gate.connect("builder"), gate.connect("scoped")

    assert "permission 'schema'" in refusal(gate.connect().execute, "CREATE TABLE t (id int)")
    assert "A person must allow that first" in refusal(db.execute, "DROP TABLE secrets")
    assert "'schema' on 'users'" in refusal(scoped.execute, "CREATE INDEX ON users (joined_at)")
    leak = "ALTER TABLE users ALTER name TYPE int USING name::int"
    assert "no grant of 'read' on 'users'" in refusal(scoped.execute, leak)
    db.execute("SET search_path = safety_ledger_guard, public")
    with pytest.raises(psycopg.errors.UndefinedTable):
        db.execute("DROP TABLE markers")
    assert state_of(gate.db) == first


def test_an_index_is_built_concurrently_once_a_person_approves(gate):
    first, db = state_of(gate.db), gate.connect("builder")
    commit = gate.meanwhile(db.execute, "CREATE INDEX CONCURRENTLY noted ON orders (note)")
    held = gate.held("builder")
    assert (held.preview.reversibility, changes(held)) == ("compensable", ["created index noted"])
    gate.world.approve(held)

    assert commit.result().statusmessage == "CREATE INDEX"
    assert gate.db.one("SELECT indisvalid FROM pg_index WHERE indexrelid = 'noted'::regclass")
    assert_rolls_back_to(gate, first)
