"""Undo after everyday events: restores, migrations, outages and a busy application."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest

from safety_ledger.domain.errors import ResourceUnavailable
from safety_ledger.infrastructure.resources.postgres.undo.writer import PostgresWriter
from support.faults import at_step
from support.live_database import Trigger

on_postgres = pytest.mark.parametrize("db", ["postgresql"], indirect=True)
on_sqlite = pytest.mark.parametrize("db", ["sqlite"], indirect=True)

NEW_EV = "CREATE TABLE ev (id int PRIMARY KEY, state text);"
EV = f"{NEW_EV} INSERT INTO ev VALUES (1, 'open');"
CLOSE = "UPDATE ev SET state = 'closed'"
NOTES = "CREATE TABLE notes (body text); INSERT INTO notes VALUES ('kept');"
STAMPED = """
CREATE TABLE a (id int PRIMARY KEY, n int, at timestamptz); INSERT INTO a VALUES (1, 0), (2, 0);
CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.at = now(); RETURN NEW; END';
CREATE TRIGGER stamp BEFORE UPDATE ON a FOR EACH ROW EXECUTE FUNCTION stamp();
"""


def review_and_close_again(world):
    for state in ("review", "closed"):
        world.do(f"UPDATE ev SET state = '{state}'", run="later")


def test_later_work_that_a_restore_lost_is_no_conflict(world, live, undone):
    db = live(EV)
    world.do(CLOSE)
    backup = db.backup()
    review_and_close_again(world)
    db.restore(backup)
    undone()
    assert db.one("SELECT state FROM ev") == "open"


def test_an_action_that_was_repeated_after_a_restore_rolls_back(world, live, undone):
    db = live(EV + NOTES)
    backup = db.backup()
    for statement in ("DELETE FROM notes", CLOSE):
        world.do(statement, run="lost")
    db.restore(backup)
    world.do(CLOSE)
    undone()
    assert db.one("SELECT state FROM ev") == "open"


def test_later_work_whose_undo_a_restore_lost_is_named(world, live, undone, refused):
    db = live(EV)
    world.do(CLOSE)
    review_and_close_again(world)
    backup = db.backup()
    undone("later")
    db.restore(backup)
    assert refused().other_run_id == "later"


def test_a_later_run_that_deleted_the_row_again_is_named(world, live, refused):
    live(EV)
    world.do("DELETE FROM ev")
    world.do("INSERT INTO ev VALUES (1, 'open')", run="b")
    world.do("DELETE FROM ev", run="c")
    assert refused().other_run_id == "c"


@on_sqlite
def test_renaming_another_table_of_the_same_shape_is_no_conflict(world, live, undone):
    db = live(f"CREATE TABLE archive (id int PRIMARY KEY, state text); {EV}")
    world.do(CLOSE)
    db.write("ALTER TABLE archive RENAME TO archive_2020")
    undone()
    assert db.one("SELECT state FROM ev") == "open"


@on_sqlite
def test_a_table_that_a_migration_tool_rebuilt_still_rolls_back(world, live):
    db = live(EV)
    world.do(CLOSE)
    db.write("""
        CREATE TABLE new_ev (id int PRIMARY KEY, state text NOT NULL);
        INSERT INTO new_ev SELECT * FROM ev; DROP TABLE ev; ALTER TABLE new_ev RENAME TO ev
    """)
    assert (world.roll_back().status, db.one("SELECT state FROM ev")) == ("rolled_back", "open")


NOT_REPLACEABLE = {
    "a setting": "ALTER FUNCTION stamp SET app.source = 'trigger'",
    "leakproof": "ALTER FUNCTION stamp LEAKPROOF",
    "the language": "REVOKE USAGE ON LANGUAGE plpgsql FROM PUBLIC",
    "an event trigger": """
        CREATE FUNCTION ban() RETURNS event_trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'no'; END$$;
        CREATE EVENT TRIGGER ban ON ddl_command_start WHEN TAG IN ('CREATE FUNCTION')
            EXECUTE FUNCTION ban()
    """,
}


@on_postgres
@pytest.mark.parametrize("theirs", NOT_REPLACEABLE.values(), ids=NOT_REPLACEABLE)
def test_a_function_that_its_owner_cannot_create_again_rolls_back(world, live, undone, theirs):
    db = live(STAMPED)
    db.as_superuser(theirs)
    before = db.dump(), db.definition()
    world.do("UPDATE a SET n = 1")
    undone()
    assert (db.dump(), db.definition()) == before


@on_postgres
def test_the_application_is_no_victim_when_undo_waits_for_a_parent_row(world, live, undone):
    db = live(f"""{EV}
        CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1);
        CREATE TABLE c (id int PRIMARY KEY, p int REFERENCES p); INSERT INTO c VALUES (1, 1)
    """)
    world.do("DELETE FROM c")
    world.do(CLOSE)
    with closing(db.connect()) as application, ThreadPoolExecutor(1) as pool:
        application.execute("BEGIN; SELECT FROM p FOR UPDATE")
        sent = []

        def ask_for_the_ledgers_row():
            sent.append(pool.submit(application.execute, "SELECT FROM ev FOR UPDATE; COMMIT"))
            time.sleep(0.965)  # The ledger then waits for p as the application looks for deadlocks.

        with at_step(2, [(PostgresWriter, "write")], ask_for_the_ledgers_row):
            undone()
        assert sent[0].exception() is None


@on_postgres
def test_a_connection_lost_just_before_the_commit_is_no_conflict(world, live):
    db = live(EV)
    world.do(CLOSE)

    def cut():
        db.as_superuser(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE datname = current_database() AND state = 'idle in transaction'"
        )
        time.sleep(0.1)

    with at_step(1, [(PostgresWriter, "commit")], cut), suppress(ResourceUnavailable):
        assert world.roll_back().conflicts == []
    assert (world.roll_back().status, db.one("SELECT state FROM ev")) == ("rolled_back", "open")


@on_sqlite
def test_the_command_line_says_why_an_undo_is_not_verified(world, live):
    live(EV, Trigger("BEFORE DELETE", "ev", refuses_if="(SELECT count(*) FROM ev)", words="kept"))
    world.do("INSERT INTO ev VALUES (2, 'open')")
    command = [Path(sys.executable).with_name("safety-ledger"), "rollback", "run", "--yes"]
    said = subprocess.run(command, env=world.environment("admin"), capture_output=True, text=True)
    assert "not verified" in said.stdout
    assert "refuse a reversal" in " ".join(said.stdout.split())


@on_sqlite
def test_a_replacement_of_the_newest_table_is_not_verified(world, live):
    db = live(NOTES)
    world.do("DELETE FROM notes", run="earlier")
    db.write(EV)
    world.do("DELETE FROM ev")
    db.write(f"DROP TABLE ev; {NEW_EV}")
    assert "nothing shows" in world.roll_back().actions[0].verification


@on_sqlite
def test_a_table_that_is_made_after_a_restore_is_no_conflict(world, live, undone):
    db = live(EV)
    world.do(CLOSE)
    db.restore(db.backup())
    db.write("CREATE TABLE audit (n int)")
    undone()
    assert db.one("SELECT state FROM ev") == "open"


@on_postgres
@pytest.mark.parametrize(
    ("rename", "theirs"), [("TO e", "e SET state"), ("state TO s", "ev SET s")]
)
def test_later_work_is_followed_through_a_rename(world, live, refused, rename, theirs):
    db = live(EV)
    world.do(CLOSE)
    db.write(f"ALTER TABLE ev RENAME {rename}")
    for state in ("review", "closed"):
        world.do(f"UPDATE {theirs} = '{state}'", run="later")
    assert refused().other_run_id == "later"
