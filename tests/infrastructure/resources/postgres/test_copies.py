"""Copies of a guarded database: as its new URL, and as resources of their own."""

import shutil
import subprocess

import psycopg
import pytest

from safety_ledger.domain.errors import InvalidRequest
from support.postgres_oracle import PostgresDatabase
from support.postgres_server import PASSWORD, PostgresServer

pytestmark = pytest.mark.extended

SHOP = """
CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0);
CREATE TABLE p (n int) PARTITION BY LIST (n); CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
"""
BUMP = "UPDATE t SET n = n + 1 WHERE id = 1"
N = "SELECT n FROM t"
GUARD = "SELECT id, login, password, key FROM safety_ledger_guard.installation"
TRIGGERS = "SELECT tgrelid::regclass::text, tgname FROM pg_trigger ORDER BY 1, 2"


class Copy(PostgresDatabase):
    """A database that exists already, and has the original's owner."""

    def __init__(self, original, server, name):
        self.server, self.name, self._db = server, name, None
        self.url = f"postgresql://{original.name}:{PASSWORD}@127.0.0.1:{server.port}/{name}"


def on_server(server, *statements):
    with psycopg.connect(server.superuser_url(), autocommit=True) as db:
        for statement in statements:
            db.execute(statement)


def copy_database(source, name, owner):
    source.close()
    on_server(
        source.server,
        f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{source.name}'",
        f"DROP DATABASE IF EXISTS {name} WITH (FORCE)",
        f"CREATE DATABASE {name} TEMPLATE {source.name} OWNER {owner}",
    )


def everything(db):
    guard = db.rows(GUARD), db.rows("TABLE safety_ledger_guard.markers")
    return db.dump(), db.definition(), guard, db.as_superuser("TABLE pg_authid")


def with_new_password(db):
    db.write(f"ALTER ROLE {db.name} PASSWORD 'new'")
    db.url = db.url.replace(PASSWORD, "new")
    return db.url


@pytest.fixture(scope="module")
def servers():
    """Small enough to copy quickly, and a second that takes each physical copy."""
    pair = PostgresServer(), PostgresServer()
    pair[1].stop()
    yield pair
    for server in pair:
        server.remove()


@pytest.fixture
def db(world, database):
    db = database(SHOP)
    world.admin.add_resource("db", db.url)
    return db


@pytest.fixture
def copy(world):
    """Makes a copy on the same server, which shares the original's login."""
    made = []

    def copy(db):
        made.append(Copy(db, db.server, f"{db.name}_copy{len(made)}"))
        copy_database(db, made[-1].name, db.name)
        world.restart()
        return made[-1]

    yield copy
    for it in made:
        it.close()
        it.drop()


@pytest.fixture
def original(world, servers):
    db = PostgresDatabase(servers[0], SHOP)
    world.admin.add_resource("db", db.url)
    yield db
    db.close()


@pytest.fixture
def physical_copy(world, servers, original):
    """Copies the data folder, and serves the copy on another port."""
    first, second = servers
    copied = Copy(original, second, original.name)

    def physical_copy(*, standby=False):
        original.close()
        copied.close()
        if (second.folder / "data" / "postmaster.pid").exists():
            second.stop("immediate")
        shutil.rmtree(second.folder / "data")
        first.stop()
        subprocess.run(["cp", "-a", first.folder / "data", second.folder], check=True)
        if standby:
            (second.folder / "data" / "standby.signal").touch()
        first.start()
        second.start()
        world.restart()
        return copied

    yield physical_copy
    copied.close()


def assert_independent(world, db, other):
    """The copy is the resource 'other'."""
    [mine], [theirs] = db.rows(GUARD), other.rows(GUARD)
    assert not set(mine) & set(theirs)
    assert other.rows(TRIGGERS) == db.rows(TRIGGERS)
    assert world.ledger.registry.resource("other").diagnose() == []
    for (_, login, password, _), there in ((mine, other), (theirs, db)):
        for statement in ("SELECT safety_ledger_guard.is_settled('')", "DELETE FROM t"):
            with (
                pytest.raises(psycopg.Error, match=r"permission denied|authentication failed"),
                there.connect(user=login, password=password) as intruder,
            ):
                intruder.execute(statement)
    before = other.dump()
    world.do(BUMP, resource="other", run="other")
    world.do("INSERT INTO p VALUES (1)", resource="other", run="other")
    assert (world.roll_back("other").restored_count, other.dump()) == (2, before)


def test_an_older_physical_copy_is_no_new_url_but_can_be_a_resource(world, original, physical_copy):
    older = physical_copy()
    world.do(BUMP)
    before = everything(original), everything(older)
    with pytest.raises(InvalidRequest, match="no trace") as refusal:
        world.admin.add_resource("db", older.url, replace=True)
    assert "remove" not in refusal.value.detail
    assert (everything(original), everything(older)) == before

    world.admin.add_resource("other", older.url)
    assert_independent(world, original, older)
    world.admin.remove_resource("other")
    assert not older.rows(f"SELECT FROM pg_roles WHERE rolname ~ '^{original.login}(_|$)'")
    assert (world.roll_back().status, original.one(N)) == ("rolled_back", 0)


def test_a_promoted_standby_takes_over_from_a_server_that_is_down(world, original, physical_copy):
    world.do(BUMP)
    standby = physical_copy(standby=True)
    original.server.stop()
    try:
        with pytest.raises(InvalidRequest, match="Promote it"):
            world.admin.add_resource("db", standby.url, replace=True)
        standby.as_superuser("SELECT pg_promote()")
        with pytest.raises(InvalidRequest, match="may be the resource 'db'"):
            world.admin.add_resource("other", standby.url)
        world.admin.add_resource("db", standby.url, replace=True)
        assert (world.roll_back().status, standby.one(N)) == ("rolled_back", 0)
    finally:
        original.server.start()
    with pytest.raises(InvalidRequest, match="no trace of the undo"):
        world.admin.add_resource("db", original.url, replace=True)


def test_a_dump_and_restore_is_a_new_url(world, db, database):
    world.do(BUMP)
    restored = database()
    command = [db.server.bin / "pg_dump", "--no-owner", db.url]
    restored.psql(subprocess.run(command, check=True, capture_output=True, text=True).stdout)
    world.admin.add_resource("db", restored.url, replace=True)
    assert (world.roll_back().status, restored.one(N), db.one(N)) == ("rolled_back", 0, 1)


def test_a_database_that_was_never_guarded_is_refused_and_left_alone(world, db, database):
    world.do(BUMP)
    stranger = database(SHOP)
    before = stranger.definition(), stranger.as_superuser("TABLE pg_authid")
    with pytest.raises(InvalidRequest, match="no trace"):
        world.admin.add_resource("db", stranger.url, replace=True)
    assert (stranger.definition(), stranger.as_superuser("TABLE pg_authid")) == before


def test_a_backup_restored_in_place_is_still_the_resource(world, db, copy):
    world.do(BUMP)
    backup = copy(db)
    world.do(BUMP, run="lost")
    db.close()
    copy_database(backup, db.name, db.name)
    world.admin.add_resource("db", db.url + "?application_name=restored", replace=True)
    db.as_superuser(f"ALTER ROLE {db.login} PASSWORD 'forgotten'")
    world.admin.add_resource("db", with_new_password(db), replace=True)
    assert (world.roll_back().status, db.one(N)) == ("rolled_back", 0)


def test_the_same_database_under_another_name_is_refused_and_left_alone(world, db):
    before = db.definition(), db.rows(GUARD)
    for url in (lambda: db.server.superuser_url(db.name), lambda: with_new_password(db)):
        with pytest.raises(InvalidRequest, match="already guarded, as the resource 'db'"):
            world.admin.add_resource("twin", url())
    assert (db.definition(), db.rows(GUARD)) == before


@pytest.mark.parametrize("removed", ["db", "other"])
def test_a_copy_on_the_same_server_gets_its_own_login_with_the_same_rights(
    world, db, copy, removed
):
    db.write(f"""
        ALTER TABLE t ENABLE ROW LEVEL SECURITY;
        CREATE POLICY ours ON t TO {db.login}, {db.name} USING (true);
        CREATE FUNCTION one() RETURNS int LANGUAGE sql SECURITY DEFINER AS 'SELECT 1';
        REVOKE ALL ON FUNCTION one FROM PUBLIC; GRANT EXECUTE ON FUNCTION one TO {db.login};
    """)
    world.do(BUMP)
    if removed == "other":
        db.write(f"""
            CREATE TYPE mood AS ENUM (); GRANT USAGE ON TYPE mood TO {db.login};
            GRANT REFERENCES (n) ON t TO {db.login};
            ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO {db.login};
        """)
    other = copy(db)
    world.admin.add_resource("other", other.url)

    assert_independent(world, db, other)
    named = (
        "SELECT classid::regclass::text, objsubid FROM pg_shdepend JOIN pg_database d "
        "ON d.oid = dbid WHERE datname = '{}' AND refobjid = '{}'::regrole ORDER BY 1, 2"
    )
    rights = db.rows(named.format(db.name, db.login))
    assert db.rows(named.format(other.name, f"safety_ledger_{other.name}")) == rights
    assert db.rows(named.format(other.name, db.login)) == []
    world.admin.remove_resource(removed)
    assert world.do(BUMP, resource={"db": "other", "other": "db"}[removed]).status == "executed"


def test_a_copy_that_is_refreshed_in_place_gets_its_own_login_again(world, db, copy):
    other = copy(db)
    world.admin.add_resource("other", other.url)
    world.do(BUMP, resource="other", run="lost")
    world.do(BUMP)
    copy_database(db, other.name, db.name)
    world.restart()
    world.admin.add_resource("other", other.url, replace=True)
    assert_independent(world, db, other)


def test_a_table_of_the_copy_that_is_locked_takes_no_write_until_doctor(world, db, copy):
    other = copy(db)
    world.restart("[limits]\nlock_wait_seconds = 0.1")
    with other.connect(autocommit=False) as writer:
        writer.execute("UPDATE t SET n = n")
        world.admin.add_resource("other", other.url)
    assert world.propose(BUMP, resource="other").preview is None
    assert world.ledger.registry.resource("other").diagnose(fix=True) == []
    assert_independent(world, db, other)


def test_removing_an_overwritten_copy_drops_its_own_login_only(world, db, copy):
    other = copy(db)
    world.admin.add_resource("other", other.url)
    copy_database(db, other.name, db.name)
    world.restart()
    world.admin.remove_resource("other")
    logins = f"SELECT rolname FROM pg_roles WHERE rolname ~ '^{db.login}(_|$)'"
    assert (db.rows(logins), world.do(BUMP).status) == ([(db.login,)], "executed")


def test_a_copy_of_what_another_ledger_guards_gets_its_own_login(world, guarded, copy):
    theirs = guarded(SHOP)
    other = copy(theirs)
    world.admin.add_resource("other", other.url)
    assert_independent(world, theirs, other)


def test_a_login_that_another_database_uses_is_never_taken_over(world, db, copy):
    world.do(BUMP)
    moved = copy(db)
    world.admin.add_resource("db", moved.url, replace=True)
    on_server(
        db.server,
        f"DROP DATABASE {db.name} WITH (FORCE)",
        f"CREATE DATABASE {db.name} OWNER {db.name}",
    )
    db.write(SHOP)
    world.admin.add_resource("other", db.url)
    world.restart()
    assert world.do(BUMP).status == world.do(BUMP, resource="other").status == "executed"


def test_a_move_to_where_the_logins_name_is_taken_leaves_that_login_alone(world, db, copy):
    world.do(BUMP)
    moved = copy(db)
    moved.write("UPDATE safety_ledger_guard.installation SET password = 'from another server'")
    world.admin.add_resource("db", moved.url, replace=True)
    [(_, login, password, _)] = db.rows(GUARD)
    db.connect(user=login, password=password).close()
    assert (world.roll_back().status, moved.one(N)) == ("rolled_back", 0)


def test_the_printed_script_sets_up_the_copy_and_never_the_original(world, db, copy):
    other = copy(db)
    db.as_superuser(f"ALTER ROLE {db.name} NOCREATEROLE")
    with pytest.raises(InvalidRequest, match="--print-sql"):
        world.admin.add_resource("other", other.url)
    script = world.admin.post("/v1/resources/script", {"name": "other", "url": other.url})["script"]
    before = db.rows(GUARD)
    for it in (db, other, other):
        it.psql(script, it.server.superuser_url(it.name))
    world.admin.add_resource("other", other.url)
    assert db.rows(GUARD) == before
    assert_independent(world, db, other)
