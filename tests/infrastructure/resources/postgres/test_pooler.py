"""Behind PgBouncer in transaction mode, which gives each transaction another session."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from safety_ledger.domain.errors import InvalidOperation, InvalidRequest, ResourceUnavailable
from support.gateway import relaying
from support.migrations import MAY_MIGRATE, state_of
from support.pgbouncer import TENANT, PgBouncer, pooler  # noqa: F401
from support.postgres_server import PASSWORD
from support.processes import eventually
from support.world import ALL

pytestmark = pytest.mark.extended

SHOP = """
CREATE TABLE t (id int PRIMARY KEY, n int, word text);
CREATE TABLE log (id serial PRIMARY KEY, pid int, at timestamptz DEFAULT now());
CREATE TABLE many (id int PRIMARY KEY, n int);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO log (pid) VALUES (pg_backend_pid()); RETURN NULL; END $$;
CREATE TRIGGER noted AFTER DELETE ON t FOR EACH ROW EXECUTE FUNCTION note();
INSERT INTO t VALUES (1, 0, 'a'), (2, 0, 'b'), (3, 0, 'c');
INSERT INTO many SELECT generate_series(1, 150), 0;
"""
BUMP = "UPDATE t SET n = n + 1 WHERE id = 1"
ADVISORY_LOCKS = (
    "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' "
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)


@pytest.fixture
def db(world, database, pooler):  # noqa: F811
    db = database(SHOP)
    db.pooled_url = pooler.url_for(db)
    world.admin.add_resource("db", db.pooled_url)
    pooler.open_sessions(db)
    return db


def undone(world, run="run"):
    report = world.roll_back(run)
    assert (report.status, report.conflicts) == ("rolled_back", [])


def agent(world, name, permissions=ALL, **more):
    return world.principal(name, grants=[{"resource": "db", "permissions": permissions}], **more)


def test_actions_are_executed_and_undone_again_and_again(world, db):
    before, trusted = db.dump(), agent(world, "trusted", stage="autonomous")
    script = "CREATE TEMP TABLE ids AS SELECT 2 AS id; UPDATE t SET n = 7 WHERE id IN (TABLE ids)"
    for run in "abc":
        world.do(BUMP, run=run)
        world.do(
            "UPDATE many SET n = n + 1 WHERE id = ANY ($1)", parameters=[[*range(140)]], run=run
        )
        world.do("DELETE FROM t WHERE id = 3", run=run)
        held = world.agent.propose("db", "transaction", {"script": script}, run_id=run)
        assert world.approve(held).status == "executed"
        alone = trusted.propose("db", "sql", {"statement": BUMP}, run_id=f"own-{run}")
        assert alone.status == "executed"
        assert world.agent.query("db", statement="SELECT n FROM t ORDER BY id")["rows"] == [
            [2],
            [7],
        ]
        undone(world, f"own-{run}")
        undone(world, run)
        assert db.dump() == before
    assert world.reviewer.redo("c").status == "redone"
    assert world.admin.get("/v1/resources/db/gaps")["items"] == []


def test_a_schema_change_is_undone_and_one_that_needs_a_session_is_refused(world, db):
    builder, before = agent(world, "builder", MAY_MIGRATE), state_of(db)
    script = "ALTER TABLE t DROP word; DROP TABLE many; CREATE INDEX ON t (n)"
    action = builder.propose("db", "transaction", {"script": script}, run_id="run")
    assert (world.approve(action).status, state_of(db) != before) == ("executed", True)
    undone(world)
    with pytest.raises(InvalidOperation, match=r"CONCURRENTLY.*pooler.*direct URL"):
        builder.propose("db", "sql", {"statement": "CREATE INDEX CONCURRENTLY ON t (n)"})
    assert state_of(db) == before


def test_nothing_that_an_agent_leaves_in_a_session_lasts(world, db):
    leaving = "concat(pg_advisory_lock(7), set_config('app.mark', 'left', false))"
    world.agent.query("db", statement=f"SELECT {leaving}")
    world.do(f"UPDATE t SET word = {leaving} WHERE id = 1")
    with pytest.raises(InvalidOperation, match="division by zero"):
        world.propose(f"UPDATE t SET n = length({leaving}) / n WHERE id = 1")
    assert db.one(ADVISORY_LOCKS) == 0
    for _ in range(6):
        seen = world.agent.query("db", statement="SELECT current_setting('app.mark', true)")
        assert not seen["rows"][0][0]


def test_the_applications_sessions_are_neither_trusted_nor_disturbed(world, db):
    db.write("CREATE SCHEMA other; CREATE TABLE other.t (LIKE t); INSERT INTO other.t TABLE t")
    world.admin.post("/v1/resources/db/fix", {})
    own = "SET search_path = other; PREPARE own AS SELECT 1; SELECT pg_advisory_lock_shared(1)"
    sessions = [psycopg.connect(db.pooled_url) for _ in range(3)]
    for it in sessions:
        it.execute(own)
    for it in sessions:
        it.commit()
    world.restart()
    assert [it.collection for it in world.do(BUMP).result.changes] == ["t"]
    undone(world)
    assert db.one(ADVISORY_LOCKS) == 3
    for it in sessions:
        assert it.execute("EXECUTE own").fetchall() == [(1,)]
        assert it.execute("SHOW search_path").fetchall() == [("other",)]
        it.close()


def test_a_full_pool_is_unavailable_and_no_conflict(world, database, postgres):
    db = database(SHOP)
    with closing(PgBouncer(postgres, default_pool_size=1)) as small:
        world.restart("[limits]\nlock_wait_seconds = 0.1")
        world.admin.add_resource("db", small.url_for(db))
        world.do(BUMP)
        # Its check gets no second session, so the first lets go, and serves as a dry run.
        trusted = agent(world, "trusted", stage="autonomous")
        action = trusted.propose("db", "sql", {"statement": "DELETE FROM t WHERE id = 3"})
        assert action.status == "executed"
        with psycopg.connect(small.url_for(db)) as application:
            application.execute("SELECT")
            with pytest.raises(ResourceUnavailable, match="pooler had no connection free"):
                world.roll_back()
        undone(world)


@pytest.mark.parametrize("ignored", ["extra_float_digits", "options"])
def test_the_gateway_refuses_until_it_has_a_direct_url(world, database, postgres, ignored):
    db = database(SHOP)
    with (
        closing(PgBouncer(postgres, ignore_startup_parameters=ignored)) as it,
        relaying(world) as port,
    ):
        world.admin.add_resource("db", it.url_for(db))
        url = f"postgresql://run:{world.tokens['agent']}@127.0.0.1:{port}/db"
        with pytest.raises(psycopg.OperationalError, match=r"connection pooler.*direct URL"):
            psycopg.connect(url)
        world.admin.add_resource("db", db.url, replace=True)
        with psycopg.connect(url) as client:
            assert client.execute("SELECT count(*) FROM t").fetchall() == [(3,)]


def test_the_gateway_works_behind_a_proxy_that_only_makes_up_the_process_id(
    world, database, monkeypatch
):
    world.admin.add_resource("db", database(SHOP).url)
    monkeypatch.setattr(psycopg.ConnectionInfo, "backend_pid", 1)
    with relaying(world) as port:
        url = f"postgresql://run:{world.tokens['agent']}@127.0.0.1:{port}/db"
        with psycopg.connect(url, autocommit=True) as client, ThreadPoolExecutor() as pool:
            sleeping = pool.submit(client.execute, "SELECT pg_sleep(20)")
            eventually(lambda: client.cancel_safe() or sleeping.done())
            assert isinstance(sleeping.exception(), psycopg.errors.QueryCanceled)


def test_it_can_be_removed_and_added_again(world, db):
    world.admin.remove_resource("db")
    assert db.rows(f"SELECT FROM pg_roles WHERE rolname = '{db.login}'") == []
    world.admin.add_resource("db", db.pooled_url)
    world.do(BUMP)
    undone(world)


def test_one_database_is_known_through_the_pooler_and_past_it(world, db):
    with pytest.raises(InvalidRequest, match="already guarded"):
        world.admin.add_resource("again", db.url)


class TestWithAProjectInTheUserName:
    @pytest.fixture
    def hosted(self, postgres):
        with closing(PgBouncer(postgres, TENANT)) as hosted:
            yield hosted

    def test_it_works_and_moves_to_the_direct_url_and_back(self, world, database, hosted):
        db = database(SHOP)
        for run, url in enumerate((hosted.url_for(db), db.url, hosted.url_for(db))):
            world.admin.add_resource("db", url, replace=bool(run))
            world.do(BUMP)
        undone(world)
        assert db.one("SELECT n FROM t WHERE id = 1") == 0

    def test_the_printed_script_names_the_role(self, world, database, hosted):
        db = database(SHOP, owner_options="")
        request = {"name": "db", "url": hosted.url_for(db)}
        db.psql(
            world.admin.post("/v1/resources/script", request)["script"],
            db.server.superuser_url(db.name),
        )
        world.admin.add_resource(**request)
        world.do(BUMP)


def test_a_pooler_that_knows_only_its_own_list_of_users(world, database, postgres):
    db = database(SHOP)
    before, users = db.definition(), {db.name: PASSWORD}
    with closing(PgBouncer(postgres, users=users)) as listed:
        with pytest.raises(InvalidRequest, match=f"must let the agents' login {db.login} in"):
            world.admin.add_resource("db", listed.url_for(db))
        assert db.definition() == before
        assert db.rows(f"SELECT FROM pg_roles WHERE rolname = '{db.login}'") == []
        db.psql(
            world.admin.post("/v1/resources/script", {"name": "db", "url": listed.url_for(db)})[
                "script"
            ]
        )
    users |= db.rows("SELECT login, password FROM safety_ledger_guard.installation")
    with closing(PgBouncer(postgres, users=users)) as listed:
        world.admin.add_resource("db", listed.url_for(db))
        world.do(BUMP)
