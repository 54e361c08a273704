"""What is remembered between actions never outlasts a change that another session makes."""

import pytest

from safety_ledger.application.ports.resource import NotPreviewable, UndoConflict
from safety_ledger.application.ports.rewrite import Rewrite, Written
from safety_ledger.domain.errors import InvalidOperation
from safety_ledger.domain.operation import Operation
from safety_ledger.infrastructure.resources.postgres.capture import runner
from safety_ledger.infrastructure.resources.postgres.session import connection

SCRIPT = """
CREATE TABLE t (id serial PRIMARY KEY, n int, at timestamptz); INSERT INTO t (n) VALUES (0), (0);
CREATE TABLE secret (n int); CREATE VIEW v AS SELECT 1 AS n;
CREATE TABLE p (n int) PARTITION BY LIST (n); CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT 1';
CREATE FUNCTION run(command text) RETURNS int LANGUAGE plpgsql SECURITY DEFINER AS
    $$ BEGIN EXECUTE command; RETURN 1; END $$;
CREATE FUNCTION rewind() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS
    $$ BEGIN PERFORM setval('t_id_seq', 500); RETURN NULL; END $$;
"""
RAISE = "UPDATE t SET n = n + f() * (TABLE v) WHERE id = 1"
PLAIN = "UPDATE t SET n = n + (TABLE v) WHERE id = 1"


def test_each_kind_of_migration_is_seen(guarded):
    db = guarded(SCRIPT)
    db.as_superuser(f"ALTER SCHEMA public OWNER TO {db.name}")  # As it is from version 15.
    for change in (
        "CREATE TABLE fresh (a int, b int)",
        "ALTER TABLE fresh RENAME a TO c",
        "ALTER TABLE fresh ALTER b SET NOT NULL",
        "ALTER TABLE fresh ALTER b SET DEFAULT 1",
        "ALTER TABLE fresh ALTER b SET DEFAULT 2",
        "ALTER TABLE fresh DROP c",
        "CREATE UNIQUE INDEX ON fresh (b)",
        "ALTER TABLE fresh ADD CONSTRAINT k CHECK (b > 0) NOT VALID",
        "ALTER TABLE fresh VALIDATE CONSTRAINT k",
        "CREATE RULE r AS ON INSERT TO fresh DO NOTHING",
        "ALTER TABLE fresh DISABLE RULE r",
        "ALTER TABLE t DISABLE TRIGGER USER",
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY p ON t USING (true)",
        "ALTER POLICY p ON t USING (false)",
        "CREATE DOMAIN d AS int",
        "ALTER DOMAIN d SET DEFAULT 1",
        "ALTER TABLE p DETACH PARTITION p1",
        "CREATE TABLE heir (n int)",
        "ALTER TABLE heir INHERIT secret",
        "ALTER TABLE heir NO INHERIT secret",
        "ALTER FUNCTION f IMMUTABLE",
        "ALTER SCHEMA public RENAME TO other",
        f"REVOKE ALL ON other.secret FROM {db.login}",
        "DROP TABLE other.fresh",
    ):
        known = db.resource.schema()
        assert db.resource.schema() is known
        db.write(change)
        assert db.resource.schema() is not known, change


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            "CREATE OR REPLACE FUNCTION f() RETURNS int LANGUAGE sql SECURITY DEFINER "
            "AS $$ SELECT setval('t_id_seq', 500)::int $$",
            "setval",
        ),
        ("CREATE TRIGGER r AFTER UPDATE ON t EXECUTE FUNCTION rewind()", "setval"),
        ("REVOKE UPDATE ON t FROM {login}", "permission denied"),
        ("ALTER TABLE t ENABLE ROW LEVEL SECURITY", "row-level security"),
    ],
)
def test_a_statement_that_has_run_before_is_judged_afresh(guarded, change, words):
    db = guarded(SCRIPT)
    db.do(RAISE)
    approved = db.preview(RAISE)
    db.write(change.format(login=db.login))
    with pytest.raises(NotPreviewable, match=words):
        db.apply(RAISE, approved)
    assert words in db.refusal(RAISE, NotPreviewable).detail
    assert db.one("SELECT last_value FROM t_id_seq") < 500


@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
def test_an_old_snapshot_does_not_hide_that_the_capture_was_switched_off(
    guarded, monkeypatch, level
):
    db, real = guarded(SCRIPT), runner.execute
    theirs = ["ALTER TABLE secret DISABLE TRIGGER USER"]
    script = f"""
        BEGIN ISOLATION LEVEL {level}; UPDATE t SET n = 1 WHERE id = 1;
        INSERT INTO secret SELECT n FROM t WHERE id = 3 ON CONFLICT DO NOTHING; COMMIT
    """
    operation = Operation("transaction", {"script": script})
    approved = db.preview(operation)
    db.write("INSERT INTO t (n) VALUES (1)")

    def after_theirs(*arguments):
        if theirs:
            db.write(theirs.pop())
        return real(*arguments)

    monkeypatch.setattr(runner, "execute", after_theirs)
    with pytest.raises(NotPreviewable, match="'secret'"):
        db.apply(operation, approved)
    assert db.rows("TABLE secret") == []


def test_what_a_statement_reads_follows_its_views_and_the_logins_rights(guarded):
    db = guarded(SCRIPT)
    assert db.preview(PLAIN).reads == db.preview(PLAIN).reads == ["t", "v"]
    db.write("CREATE OR REPLACE VIEW v AS SELECT count(*)::int AS n FROM secret")
    assert db.preview(PLAIN).reads == ["secret", "t", "v"]
    db.write(f"REVOKE ALL ON v FROM {db.login}")
    assert "permission denied" in db.refusal(PLAIN, NotPreviewable).detail


def test_a_policy_that_reaches_the_login_through_a_new_membership_is_seen(guarded):
    db = guarded(SCRIPT)
    db.write(f"""
        CREATE ROLE {db.name}_few; ALTER TABLE t ENABLE ROW LEVEL SECURITY;
        CREATE POLICY safety_ledger ON t TO {db.login} USING (true);
        CREATE POLICY few ON t AS RESTRICTIVE TO {db.name}_few USING (id = 2)
    """)
    db.round_trip(PLAIN)
    db.as_superuser(f"GRANT {db.name}_few TO {db.login}")
    assert "row-level security" in db.refusal(PLAIN, NotPreviewable).detail


def test_other_values_can_take_the_same_words_further(guarded):
    db = guarded(SCRIPT)
    db.preview("UPDATE t SET n = run($1)", ["SELECT 1"])
    rewinding = ["SELECT setval('t_id_seq', 500)"]
    assert "setval" in db.refusal("UPDATE t SET n = run($1)", NotPreviewable, rewinding).detail
    for moment in ("2024-01-01", "now"):
        db.round_trip("UPDATE t SET at = $1", [moment])
        db.round_trip(f"UPDATE t SET n = 7, at = '{moment}'")
    db.write("CREATE TABLE secret2 (n int)")
    db.resource.diagnose(fix=True)
    for table in ("secret", "secret2"):
        assert db.preview(f"UPDATE t SET n = (TABLE {table})").reads == [table, "t"]


def test_writes_that_a_failed_statement_left_counted_are_not_held_against_the_next(guarded):
    db = guarded(SCRIPT)
    db.do(PLAIN)
    failing = "UPDATE t SET n = run('INSERT INTO secret VALUES (1); DROP TABLE p') / (id - id)"
    for _ in range(3):  # PostgreSQL clears the counts once a second.
        with pytest.raises(InvalidOperation, match="division"):
            db.preview(failing)
        assert db.counts(db.do(PLAIN)) == {"t": (0, 1, 0)}


@pytest.mark.parametrize("room", [100, 1])
def test_undos_prepared_statements_follow_a_table_that_is_altered(guarded, monkeypatch, room):
    monkeypatch.setattr(connection, "_MOST_PREPARED", room)
    db = guarded(
        "CREATE TABLE t (id int PRIMARY KEY, n numeric(5, 2)); INSERT INTO t VALUES (1, 0)"
    )
    for _ in range(7):  # PostgreSQL keeps a plan from the sixth use on.
        db.round_trip("UPDATE t SET n = n + 1")
    effect = db.do("UPDATE t SET n = 1.25")
    db.write("ALTER TABLE t ALTER id TYPE bigint, ADD note text")
    db.undo(effect)
    assert db.rows("TABLE t") == [(1, 0, None)]


def test_a_trigger_stays_off_in_a_dry_run_even_after_a_conflict(guarded):
    db = guarded("""
        CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0), (2, 0);
        CREATE FUNCTION more() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN NEW.n = NEW.n + 10; RETURN NEW; END';
        CREATE TRIGGER more BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION more()
    """)
    first, second, third = (db.do(f"UPDATE t SET n = n WHERE id = {id}") for id in (1, 1, 2))
    db.write("UPDATE t SET n = 5 WHERE id = 2")

    def work(writer):
        with pytest.raises(UndoConflict):
            writer.write(Rewrite([Written(third)]))
        writer.write(Rewrite([Written(second)]))
        writer.write(Rewrite([Written(first)]))

    db.resource.rewrite((), work, None)
    assert db.rows("UPDATE t SET n = 0 RETURNING n") == [(10,), (10,)]


def test_a_small_action_takes_a_dozen_round_trips(guarded, monkeypatch):
    db, sent = guarded(SCRIPT), []
    db.do(PLAIN)

    def noted(send):
        return lambda self, sql, *more, **how: sent.append(sql) or send(self, sql, *more, **how)

    it = connection.Connection
    for name in ("run", "execute"):
        monkeypatch.setattr(it, name, noted(getattr(it, name)))
    db.do(PLAIN.replace("1", "2"))
    assert 0 < len(list(filter(None, sent))) <= 12  # An empty one tries a connection that rested.
