"""What fails for the ledger's own reasons leaves nothing behind, and is never called a conflict."""

import psycopg
import pytest

from safety_ledger.domain.errors import (
    InvalidRequest,
    LedgerError,
    ResourceUnavailable,
    StoreUnavailable,
)
from safety_ledger.infrastructure.resources.postgres.install import coverage
from safety_ledger.infrastructure.resources.postgres.kind import PostgresKind
from safety_ledger.infrastructure.resources.postgres.undo import restore

TABLE = "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0);"
BUMP = "UPDATE t SET n = n + 1 WHERE id = 1"


def traces(db):
    return db.definition(), db.rows(f"SELECT oid FROM pg_roles WHERE rolname = '{db.login}'")


def failing(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.mark.parametrize("where", ["login", "tables", "store"])
def test_a_failed_add_leaves_nothing(world, database, monkeypatch, where):
    db = database(TABLE)
    before = traces(db)
    with monkeypatch.context() as patch:
        if where == "login":
            db.as_superuser(f"ALTER DATABASE {db.name} SET track_counts = off")
        elif where == "tables":
            patch.setattr(coverage, "cover", failing(psycopg.OperationalError("It is gone")))
        else:
            patch.setattr(world.ledger.resources.store, "save", failing(StoreUnavailable("Full")))
        with pytest.raises(LedgerError, match=r"track_counts|It is gone|Full"):
            world.admin.add_resource("db", db.url)
    assert traces(db) == before


def test_a_failed_add_takes_out_nothing_that_was_there(world, database):
    db = database(TABLE)
    db.as_superuser(f"CREATE ROLE {db.login} CREATEROLE; GRANT SELECT ON t TO {db.login}")
    db.as_superuser(f"ALTER ROLE {db.name} SUPERUSER")
    before = traces(db)
    with pytest.raises(InvalidRequest, match="get around the capture"):
        world.admin.add_resource("db", db.url)
    assert traces(db) == before

    db.as_superuser(f"ALTER ROLE {db.login} NOCREATEROLE")
    world.admin.add_resource("db", db.url)
    world.do(BUMP)
    db.as_superuser(f"ALTER ROLE {db.login} CREATEROLE")
    for name in ("db", "again"):
        with pytest.raises(InvalidRequest):
            world.admin.add_resource(name, db.url, replace=name == "db")
    assert world.roll_back().status == "rolled_back"


def test_a_failed_add_leaves_a_guard_that_another_admin_has_just_taken(world, database):
    db, install = database(TABLE), PostgresKind.install

    def overtaken(kind, config):
        monkeypatch.undo()
        installed = install(kind, config)
        world.admin.add_resource("db", db.url)
        return installed

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(PostgresKind, "install", overtaken)
        with pytest.raises(InvalidRequest, match="already guarded"):
            world.admin.add_resource("slower", db.url)
    world.do(BUMP)


@pytest.mark.parametrize(
    "fault",
    [
        "EXECUTE never_prepared",
        "PREPARE twice AS SELECT; PREPARE twice AS SELECT",
        "SET LOCAL transaction_read_only = on; DELETE FROM t",
        "ROLLBACK TO never_made",
        "SELECT FROM pg_authid",
    ],
)
def test_a_fault_during_undo_is_no_conflict(world, database, monkeypatch, fault):
    db = database(TABLE)
    world.admin.add_resource("db", db.url)
    world.do(BUMP)
    with monkeypatch.context() as patch:
        patch.setattr(restore, "write_steps", lambda session, *_, **__: session.run(fault))
        for on_conflict in ("stop", "skip_items"):
            with pytest.raises(ResourceUnavailable):
                world.roll_back(on_conflict=on_conflict)
    assert (world.roll_back().status, db.one("SELECT n FROM t")) == ("rolled_back", 0)


@pytest.mark.parametrize("code", ["42501", "25006", "28000"])
def test_a_triggers_refusal_is_a_conflict_under_any_code(world, database, code):
    db = database(TABLE)
    world.admin.add_resource("db", db.url)
    world.do("DELETE FROM t WHERE id = 1")
    db.write(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
        f"RAISE 'the books are closed' USING ERRCODE = '{code}'; END $$; "
        "CREATE TRIGGER refuse BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION refuse()"
    )
    assert "the books are closed" in world.roll_back().conflicts[0].reason
