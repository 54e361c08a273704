"""No statement gets a write past the capture, or leaves something behind in a dry run."""

import psycopg
import pytest

from safety_ledger.application.ports.resource import NotPreviewable
from safety_ledger.domain.errors import InvalidOperation
from safety_ledger.infrastructure.resources.postgres.statements import reach

AS_SUPERUSER = """
CREATE EXTENSION dblink; CREATE EXTENSION file_fdw;
CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
CREATE FOREIGN TABLE far (id int) SERVER files OPTIONS (filename 'PG_VERSION');
ALTER FOREIGN TABLE far OWNER TO {owner}; GRANT ALL ON far TO PUBLIC
"""
SCRIPT = """
CREATE TABLE t (id serial PRIMARY KEY, n int); INSERT INTO t (n) VALUES (0), (0);
CREATE TABLE spare (n int); INSERT INTO spare VALUES (1);
CREATE FUNCTION as_owner(command text) RETURNS int LANGUAGE plpgsql SECURITY DEFINER AS
    $$ BEGIN EXECUTE command; RETURN 1; END $$;
CREATE FUNCTION as_caller(command text) RETURNS int LANGUAGE plpgsql AS
    $$ BEGIN EXECUTE command; RETURN 1; END $$;
CREATE FUNCTION rewind() RETURNS bigint LANGUAGE sql SECURITY DEFINER AS
    $$ SELECT setval('t_id_seq', 500) $$;
CREATE FUNCTION tidy() RETURNS bigint LANGUAGE plpgsql AS $$ BEGIN RETURN rewind(); END $$;
CREATE VIEW rewinding AS SELECT rewind() AS n;
CREATE VIEW joined AS SELECT r.n FROM rewinding r JOIN spare a ON true JOIN spare b ON true;
CREATE FUNCTION schedule(a text, b text) RETURNS text LANGUAGE sql AS 'SELECT dblink_exec(a, b)';
CREATE TABLE schedule (schedule text);
CREATE VIEW near AS TABLE far;
CREATE TABLE mixed (id int) PARTITION BY LIST (id);
ALTER TABLE mixed ATTACH PARTITION far DEFAULT;

-- Stands in for pg_net, and sends nothing.
CREATE SCHEMA net; CREATE FUNCTION net.http_post(url text) RETURNS int LANGUAGE sql AS 'SELECT 1';
CREATE TABLE orders (id int PRIMARY KEY, note text); INSERT INTO orders VALUES (1, '');
CREATE TABLE lines (id int REFERENCES orders ON DELETE CASCADE ON UPDATE CASCADE);
CREATE FUNCTION hook() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN PERFORM net.http_post('nowhere'); RETURN NULL; END $$;
CREATE TRIGGER hook AFTER UPDATE OR DELETE ON lines FOR EACH ROW EXECUTE FUNCTION hook();
CREATE TABLE loud (n int);
CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN PERFORM pg_notify('news', 'x'); RETURN NULL; END $$;
CREATE TRIGGER shout AFTER INSERT ON loud EXECUTE FUNCTION shout();
"""


def through(function, command):
    return f"UPDATE t SET n = {function}($c${command}$c$) WHERE id = 1"


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("SELECT setval('t_id_seq', 500)", "setval()"),
        ("UPDATE t SET n = pg_catalog.\"setval\" /**/ ('t_id_seq', 500)", "setval()"),
        ("UPDATE t SET n = tidy()", "rewind() calls setval()"),
        ("UPDATE t SET n = (SELECT r.n FROM spare, rewinding r)", "setval()"),
        (through("as_owner", "SELECT setval('t_id_seq', 500)"), "setval()"),
        ("UPDATE t SET n = 1 WHERE query_to_xml('SELECT 1', true, true, '') IS NULL", "query_to"),
        ("UPDATE t SET n = length(dblink_exec('no such link', 'SELECT 1'))", "dblink_exec()"),
        ("UPDATE t SET n = (TABLE joined)", "setval()"),
        ("UPDATE t SET n = length(x.dblink_exec) FROM unnest(ARRAY['SELECT 1']) x", "dblink_exec"),
        ("INSERT INTO schedule (schedule) VALUES (schedule('no such link', ''))", "dblink_exec"),
        ("DELETE FROM orders", "hook() calls http_post()"),
        ("UPDATE orders SET id = 2", "hook() calls http_post()"),
        ("DELETE FROM far", "foreign table"),
        ("INSERT INTO spare SELECT * FROM near", "foreign table"),
        ("INSERT INTO spare SELECT * FROM mixed", "foreign table"),
        (through("as_owner", "TRUNCATE spare"), "DDL or TRUNCATE"),
        (through("as_owner", "DROP TABLE loud"), "DDL or TRUNCATE"),
        (through("as_owner", "ALTER TABLE spare DISABLE TRIGGER USER; DELETE FROM spare"), "DDL"),
        (through("as_caller", "CREATE TEMP TABLE scratch (n int)"), "DDL or TRUNCATE"),
        (through("as_caller", "TRUNCATE spare"), "permission denied"),
        ("UPDATE t SET n = lo_create(0)::int", "large objects"),
        ("DELETE FROM t WHERE pg_notify('news', 'x') IS NOT NULL", "pg_notify()"),
        (
            "DELETE FROM t WHERE set_config('session_replication_role', 'replica', true) > ''",
            "denied",
        ),
    ],
)
def test_it_has_no_preview_and_leaves_nothing(shared, statement, words):
    assert words in shared.refusal(statement, NotPreviewable).detail
    assert shared.one("SELECT last_value FROM t_id_seq") < 500


def test_a_foreign_partition_is_not_read_though_another_value_passed_it_by(shared):
    shared.preview("INSERT INTO spare SELECT id / 0 FROM mixed WHERE 1 = 2")
    reaching = "INSERT INTO spare SELECT id / 0 FROM mixed WHERE 1 = 1"
    assert "foreign table" in shared.refusal(reaching, NotPreviewable).detail


def test_a_trigger_that_the_statement_does_not_set_off_is_no_obstacle(shared):
    shared.round_trip("UPDATE orders SET note = 'x' WHERE id = 1")
    shared.round_trip("INSERT INTO lines SELECT id FROM orders")


def test_a_table_or_column_with_such_a_functions_name_is_no_obstacle(shared):
    shared.round_trip(
        "INSERT INTO public.schedule (schedule) VALUES ('') RETURNING schedule.schedule"
    )


def test_the_reviewer_is_told_of_a_notification(shared):
    assert "notification" in shared.preview("INSERT INTO loud VALUES (1)").notes[0]
    assert shared.preview("DELETE FROM spare").notes == []


def test_the_login_may_not_call_setval_even_unnoticed(shared, monkeypatch):
    monkeypatch.setattr(reach, "_leaves", lambda *_: False)
    refusal = shared.refusal("UPDATE t SET n = setval('t_id_seq', 500)", NotPreviewable)
    assert "permission denied for sequence" in refusal.detail


def test_the_login_cannot_become_the_owner(shared):
    statement = f"DELETE FROM t WHERE set_config('role', '{shared.name}', true) > ''"
    assert "permission denied" in shared.refusal(statement, NotPreviewable).detail


@pytest.mark.parametrize(
    "command",
    [
        "DELETE FROM {}.captured",
        "INSERT INTO {}.markers (attempt, receipt) VALUES ('next', 'forged')",
        "SELECT * FROM {}.installation",
        "SELECT {}.mark('guess', 'next', 'forged')",
        "SELECT {}.mark(NULL, 'next', 'forged')",
        "SELECT {}.changes('guess', 0)",
    ],
)
def test_a_statement_cannot_use_the_capture_or_the_markers(shared, command):
    named = command.format("safety_ledger_guard")
    assert "internal" in shared.refusal(named, InvalidOperation).detail
    pieced = "UPDATE t SET n = as_caller(format($1, 'safety_ledger' || '_guard'))"
    refusal = shared.refusal(pieced, (InvalidOperation, NotPreviewable), [command.format("%s")])
    assert "permission denied" in refusal.detail or "only the ledger" in refusal.detail


def test_a_dry_run_leaves_no_lock_setting_or_prepared_statement(shared):
    shared.preview("UPDATE t SET n = 1 WHERE pg_advisory_lock(7) IS NOT NULL")
    assert shared.one("SELECT pg_try_advisory_xact_lock(7)")
    for _ in range(2):
        shared.preview(through("as_caller", "PREPARE again AS SELECT 1"))
    shared.round_trip("UPDATE t SET n = length(set_config('app.left', 'behind', false))")
    assert shared.query("SELECT current_setting('app.left', true)")["rows"] in ([[""]], [[None]])


def test_nothing_captured_outlasts_its_transaction(shared):
    shared.round_trip("DELETE FROM spare")
    shared.write("UPDATE spare SET n = n")
    assert shared.one("SELECT count(*) FROM safety_ledger_guard.captured") == 0


def test_other_roles_cannot_read_the_guards_schema_whatever_the_default_privileges(guarded):
    db = guarded(
        "ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC;"
        "ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO PUBLIC"
    )
    login = {"user": db.login, "password": db.config.setup["password"]}
    with db.connect(**login) as agent, pytest.raises(psycopg.errors.InsufficientPrivilege):
        agent.execute("SELECT * FROM safety_ledger_guard.installation")


CASCADE = """
CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE c (t int REFERENCES t ON DELETE CASCADE);
INSERT INTO t VALUES (1); INSERT INTO c VALUES (1);
"""


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            "CREATE TABLE d (t int REFERENCES t ON DELETE CASCADE); INSERT INTO d VALUES (1)",
            "is new",
        ),
        ("ALTER TABLE c DISABLE TRIGGER USER", "switched off"),
        ("CREATE TABLE heir () INHERITS (t); INSERT INTO heir VALUES (5)", "is new"),
    ],
)
def test_a_write_to_an_unwatched_table_aborts_the_action(guarded, change, words):
    db = guarded(CASCADE)
    approved = db.preview("DELETE FROM t")
    db.write(change)
    before = db.dump()
    with pytest.raises(NotPreviewable, match=words):
        db.apply("DELETE FROM t", approved)
    assert db.dump() == before
    assert db.resource.diagnose(fix=True) == []
    db.round_trip("DELETE FROM t")


def test_writes_that_a_trigger_fails_to_capture_are_counted(guarded):
    db = guarded(CASCADE)
    db.write(
        "CREATE OR REPLACE FUNCTION safety_ledger_guard.capture() RETURNS trigger "
        "LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'"
    )
    assert "counts other writes" in db.refusal("DELETE FROM t", NotPreviewable).detail


def test_a_deferred_trigger_that_defers_another_is_captured_too(guarded):
    db = guarded("""
        CREATE TABLE t (n int);
        CREATE FUNCTION more() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            SET CONSTRAINTS ALL DEFERRED;
            INSERT INTO t SELECT NEW.n + 1 WHERE NEW.n < 4; RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER more AFTER INSERT ON t INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION more()
    """)
    assert db.round_trip("INSERT INTO t VALUES (1)") == {"t": (4, 0, 0)}
