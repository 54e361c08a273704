"""Adding, examining and removing a database, as an owner who is not a superuser."""

from dataclasses import replace

import pytest

from safety_ledger.application.ports.resource import NotPreviewable
from safety_ledger.domain.errors import (
    InvalidOperation,
    InvalidRequest,
    InvalidState,
    ResourceUnavailable,
)
from safety_ledger.infrastructure.resources.postgres.kind import PostgresKind
from safety_ledger.infrastructure.resources.sql.operations import Statement
from support.postgres_server import PASSWORD
from support.resource_contract import config_for

SMALL = "CREATE TABLE t (id serial PRIMARY KEY, n int); INSERT INTO t (n) VALUES (1), (2);"
PARTED = """
CREATE TABLE p (n int) PARTITION BY LIST (n); CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
"""


def has_login(db):
    return db.one(f"SELECT count(*) FROM pg_roles WHERE rolname = '{db.login}'") == 1


def test_removing_takes_everything_out(database, tmp_path):
    db = database(f"{SMALL} {PARTED} CREATE SCHEMA s; CREATE VIEW s.v AS TABLE t")
    definition = db.definition()
    db.guard(tmp_path)
    db.round_trip("DELETE FROM s.v")
    db.write(f"CREATE POLICY safety_ledger ON t TO {db.login} USING (true)")
    for _ in range(2):
        PostgresKind().uninstall(db.config)
    assert db.definition() == definition
    assert not has_login(db)
    with pytest.raises(ResourceUnavailable):
        db.preview("DELETE FROM t")


def test_installing_again_keeps_the_login_and_the_markers(guarded):
    db = guarded(SMALL)
    db.apply("DELETE FROM t", db.preview("DELETE FROM t"), attempt="kept")
    first = PostgresKind().install(db.config)
    again = PostgresKind().install(replace(db.config, url=db.url.replace("postgresql", "POSTGRES")))
    assert first == again
    assert again.setup == db.config.setup
    assert db.resource.outcome("kept")


def test_installing_again_mends_a_login_whose_password_was_changed(guarded):
    db = guarded(SMALL)
    db.as_superuser(f"ALTER ROLE {db.login} PASSWORD 'other'")
    PostgresKind().install(db.config)
    db.round_trip("DELETE FROM t")


def test_a_guard_that_a_newer_release_set_up_is_left_alone(guarded):
    db = guarded(SMALL)
    effect = db.do("DELETE FROM t WHERE id = 1")
    db.write(
        "UPDATE safety_ledger_guard.installation SET version = 99;"
        "ALTER FUNCTION safety_ledger_guard.writes COST 2"
    )
    assert "format 99" in db.refusal("DELETE FROM t", ResourceUnavailable).detail
    with pytest.raises(ResourceUnavailable, match="Upgrade"):
        db.undo(effect)
    with pytest.raises(InvalidRequest, match="newer release"):
        PostgresKind().install(db.config)


def test_an_administrator_can_run_the_script_for_an_owner_who_cannot_create_roles(
    database, tmp_path
):
    db = database(SMALL + PARTED, owner_options="")
    config = config_for(db.url, tmp_path)
    with pytest.raises(InvalidRequest, match="--print-sql"):
        PostgresKind().install(config)
    script = PostgresKind().script(config)
    assert db.one("SELECT to_regnamespace('safety_ledger_guard')") is None
    for _ in range(2):
        db.psql(script, db.server.superuser_url(db.name))
    db.guard(tmp_path)
    assert PASSWORD not in script
    assert db.config.setup["password"] not in script
    assert db.resource.diagnose() == []
    db.round_trip("INSERT INTO t (n) VALUES (3)")
    with pytest.raises(InvalidState, match="DROP ROLE"):
        PostgresKind().uninstall(db.config)
    db.as_superuser(f"DROP ROLE {db.login}")


def test_doctor_lists_each_gap_and_mends_what_it_can(guarded):
    db = guarded(SMALL + PARTED)
    db.write("""
        CREATE TABLE fresh (id serial); CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2);
        CREATE TABLE hidden (n int); ALTER TABLE hidden ENABLE ROW LEVEL SECURITY
    """)
    db.as_superuser(
        "CREATE TABLE theirs (n int); CREATE FOREIGN DATA WRAPPER w; "
        "CREATE SERVER s FOREIGN DATA WRAPPER w; CREATE FOREIGN TABLE far (n int) SERVER s"
    )
    lasting = ["'far' is a foreign table", "'hidden' has row-level", "'theirs' belongs to another"]
    mendable = ["'fresh_id_seq' is not open", "'fresh' is new"]
    with pytest.raises(NotPreviewable, match="doctor"):
        db.preview("INSERT INTO fresh DEFAULT VALUES")
    for fix, expected in ((False, lasting + mendable), (True, lasting)):
        found = db.resource.diagnose(fix)
        assert len(found) == len(expected)
        assert all(any(words in line for line in found) for words in expected)
    db.as_superuser("DROP TABLE theirs")
    db.round_trip("INSERT INTO fresh DEFAULT VALUES")
    db.round_trip("INSERT INTO p VALUES (2)")


def test_a_guarded_table_can_be_attached_as_a_partition(guarded):
    db = guarded(PARTED + "CREATE TABLE p2 (n int); INSERT INTO p2 VALUES (2), (2)")
    db.write("ALTER TABLE p ATTACH PARTITION p2 FOR VALUES IN (2)")
    assert db.round_trip("UPDATE p SET n = 1") == {"p": (0, 2, 0)}


def test_a_table_that_is_locked_is_left_for_doctor(database, tmp_path):
    db = database(SMALL + "CREATE TABLE busy (n int)")
    with db.connect(autocommit=False) as other:
        other.execute("INSERT INTO busy VALUES (1)")
        db.guard(tmp_path, lock_wait_seconds=0.2)
        [gap] = db.resource.diagnose(fix=True)
    assert "'busy' is new" in gap
    assert "lock timeout" in gap


HIDDEN = """
CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2);
CREATE TABLE mine (t int REFERENCES t ON DELETE CASCADE); INSERT INTO mine VALUES (1), (2);
CREATE VIEW around AS TABLE mine;
"""


def test_row_level_security_never_hides_rows_silently(guarded):
    db = guarded(HIDDEN)
    db.write("ALTER TABLE mine ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON mine USING (t = 1)")
    for statement in ("DELETE FROM mine", "DELETE FROM t", "DELETE FROM around"):
        assert "row-level security" in db.refusal(statement, NotPreviewable).detail
    for statement in ("TABLE mine", "TABLE around"):
        with pytest.raises(InvalidOperation, match="row-level security"):
            db.query(statement)
    db.write(f"CREATE POLICY safety_ledger ON mine TO {db.login} USING (true)")
    assert db.resource.diagnose(fix=True) == []
    assert db.round_trip("DELETE FROM mine") == {"mine": (0, 0, 2)}
    db.write("ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    with pytest.raises(InvalidOperation, match="row-level security"):
        db.resource.select(Statement("TABLE t"))
    for change in (
        "ALTER TABLE mine FORCE ROW LEVEL SECURITY",
        "ALTER TABLE mine NO FORCE ROW LEVEL SECURITY;"
        "CREATE POLICY narrow ON mine AS RESTRICTIVE USING (t = 1)",
    ):
        db.write(change)
        assert "row-level security" in db.refusal("DELETE FROM mine", NotPreviewable).detail


def test_statements_mean_what_they_would_for_the_owner(database, tmp_path):
    db = database()
    db.write(f"""
        ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
        REVOKE ALL ON DATABASE {db.name} FROM PUBLIC;
        ALTER ROLE {db.name} SET TimeZone = 'Asia/Tokyo'; CREATE SCHEMA {db.name};
        CREATE FUNCTION positive(n int) RETURNS bool LANGUAGE sql AS 'SELECT n > 0';
        CREATE FUNCTION fine(n int) RETURNS bool LANGUAGE plpgsql
            AS 'BEGIN RETURN positive(n); END';
        CREATE TABLE t (n int PRIMARY KEY CHECK (fine(n)), at timestamptz, tenant text)
    """)
    db.as_superuser(f"ALTER ROLE {db.name} SET app.tenant = 'acme'")
    db.guard(tmp_path)
    db.do("INSERT INTO t VALUES (1, '2024-01-01 09:00', current_setting('app.tenant'))")
    assert db.rows("SELECT at = '2024-01-01 00:00Z', tenant FROM t") == [(True, "acme")]
    assert db.round_trip("DELETE FROM t") == {f"{db.name}.t": (0, 0, 1)}
    assert db.resource.schema().table("t").name == f"{db.name}.t"


def test_the_urls_options_hold_for_both_logins(database, tmp_path):
    db = database(SMALL)
    plain = db.url
    db.url += "?sslmode=require"
    with pytest.raises(InvalidRequest, match="SSL"):
        db.guard(tmp_path)
    db.url = f"{plain}?sslmode=disable&application_name=mine"
    db.guard(tmp_path)
    asked = db.query("SELECT session_user, current_setting('application_name')")
    assert asked["rows"] == [[db.login, "mine"]]


@pytest.mark.parametrize(
    "password", ["hunter2", "hun@ter2", "hun/ter2", "hun%ter2", "hun?ter2=", "hun ter2", "hun#ter2"]
)
def test_no_error_quotes_the_password(database, tmp_path, password):
    config = config_for(database().url.replace(PASSWORD, password), tmp_path)
    with pytest.raises(InvalidRequest) as refusal:
        PostgresKind().install(config)
    assert "ter2" not in refusal.value.detail
    assert refusal.value.__cause__ is None


def test_the_ledgers_own_database_is_refused_under_any_url(database, tmp_path):
    db = database(SMALL)
    own = db.server.superuser_url(db.name)
    with pytest.raises(InvalidRequest, match="own database"):
        PostgresKind().install(replace(config_for(db.url, tmp_path), store_url=own))
    assert not has_login(db)
    PostgresKind().install(
        replace(config_for(db.url, tmp_path), store_url=db.server.superuser_url())
    )


def test_a_ledger_that_moves_in_later_stays_out_of_reach(guarded):
    db = guarded(SMALL)
    db.write("""
        CREATE SCHEMA safety_ledger_store; CREATE TABLE safety_ledger_store.journal (body text);
        CREATE VIEW side_door AS TABLE safety_ledger_store.journal
    """)
    db.resource.diagnose(fix=True)
    assert list(db.resource.schema().tables) == ["t"]
    with pytest.raises(InvalidOperation, match="internal"):
        db.query("TABLE side_door")
    assert "internal" in db.refusal("INSERT INTO side_door VALUES ('')", NotPreviewable).detail


def test_a_login_with_too_many_rights_is_reported(guarded):
    db = guarded(SMALL)
    db.as_superuser(f"GRANT pg_execute_server_program TO {db.login}")
    assert "get around the capture" in db.resource.diagnose()[0]
    with pytest.raises(InvalidRequest, match="get around the capture"):
        PostgresKind().install(db.config)


def test_without_track_counts_nothing_runs(guarded):
    db = guarded(SMALL)
    db.as_superuser(f"ALTER DATABASE {db.name} SET track_counts = off")
    assert "track_counts" in db.refusal("DELETE FROM t", ResourceUnavailable).detail
