"""An action that needs nobody is judged in its own transaction, and so runs once."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from safety_ledger import StalePreview
from support.live_database import Trigger, kept_by
from support.processes import eventually, killed
from support.world import ALL


@pytest.fixture
def do(world):
    world.principal("trusted", grants=[{"resource": "*", "permissions": ALL}], stage="autonomous")

    def do(sql, **more):
        return world.client("trusted").propose(
            "db", "sql", {"statement": sql}, run_id="run", **more
        )

    return do


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
def test_it_draws_one_key_and_sets_a_trigger_off_once(live, do, undone):
    db = live(
        "CREATE TABLE t (id serial PRIMARY KEY, token uuid DEFAULT gen_random_uuid(), "
        "at timestamptz DEFAULT now()); CREATE TABLE log (n serial PRIMARY KEY)",
        Trigger("AFTER INSERT", "t", "INSERT INTO log DEFAULT VALUES"),
    )
    keys = [do("INSERT INTO t DEFAULT VALUES RETURNING id").result.output["rows"] for _ in range(3)]
    assert keys == [[[1]], [[2]], [[3]]]
    assert db.one("SELECT max(n) FROM log") == 3
    undone()
    assert db.one("SELECT count(*) FROM t") == 0


def test_many_on_one_busy_row_never_go_stale(world, live, do):
    db = live("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0)")
    with ThreadPoolExecutor(10) as pool:
        actions = list(
            pool.map(lambda _: do("UPDATE t SET n = n + 1 WHERE id = 1 RETURNING n"), range(30))
        )
    assert sorted(it.result.output["rows"][0][0] for it in actions) == list(range(1, 31))
    assert db.one("SELECT n FROM t") == 30
    assert "action.preview_went_stale" not in world.event_types()


def test_the_checker_can_read_while_every_connection_holds_a_run(live, do):
    live(
        "CREATE TABLE users (id int PRIMARY KEY); "
        "CREATE TABLE notes (id int PRIMARY KEY, user_id int); "
        f"INSERT INTO users VALUES {', '.join(f'({n})' for n in range(20))}; "
        "INSERT INTO notes VALUES (1, 0)"
    )
    with ThreadPoolExecutor(20) as pool:
        actions = list(pool.map(lambda n: do(f"DELETE FROM users WHERE id = {n}"), range(20)))
    assert [it.status for it in actions] == ["pending"] + ["executed"] * 19


def test_one_that_needs_a_person_leaves_no_change_and_no_lock(world, db, live, do):
    live(f"CREATE TABLE t (id {db.serial}, at text); INSERT INTO t (at) VALUES ('a'), ('b')")
    before = db.dump()
    action = do(f"UPDATE t SET at = {db.now()}")
    assert (action.status, db.dump()) == ("pending", before)
    db.write("UPDATE t SET at = at")
    assert world.approve(action).status == "executed"


def test_undo_knows_its_clocks_and_triggers(db, live, do, undone):
    stamp = "timestamptz" if db.engine == "postgresql" else "text"
    live(
        f"CREATE TABLE lists (id int PRIMARY KEY, size int); CREATE TABLE t (id int PRIMARY KEY, "
        f"list_id int, name text, note text, updated_at {stamp}); INSERT INTO lists VALUES (1, 2); "
        "INSERT INTO t VALUES (1, 1, 'a', 'a', '2020-01-01'), (2, 1, 'b', 'b', '2020-01-01')",
        *kept_by("t", "UPDATE lists SET size = size {sign} 1 WHERE id = {row}.list_id"),
    )
    assert do(f"UPDATE t SET name = 'x', updated_at = {db.now()} WHERE id = 1").status == "executed"
    assert do("DELETE FROM t WHERE id = 2").status == "executed"
    db.write(
        f"UPDATE t SET note = 'later', updated_at = {db.now()}; "
        "INSERT INTO t (id, list_id) VALUES (3, 1)"
    )
    undone()
    assert db.one("SELECT name || note FROM t WHERE id = 1") == "alater"
    assert db.one("SELECT size FROM lists") == 3


def test_random_values_still_go_to_a_person(live, do):
    live("CREATE TABLE t (id int PRIMARY KEY, n float); INSERT INTO t VALUES (1, 0)")
    action = do("UPDATE t SET n = random() WHERE id = 1")
    assert (action.status, action.preview.unpinned) == ("pending", ["t.n"])


def test_one_that_changes_nothing_needs_nobody_and_earns_nothing(world, live):
    live(
        "CREATE TABLE t (id int PRIMARY KEY, n int); CREATE TABLE empty (id int); "
        "INSERT INTO t VALUES (1, 0)"
    )
    for statement in ("DELETE FROM t WHERE id = 2", "UPDATE t SET n = 0", "DELETE FROM empty"):
        action = world.propose(statement, confidence=0.1)
        assert (action.status, action.result.affected_count) == ("executed", 0)
    assert world.admin.report_card("agent").record.executed == 0


def test_if_it_would_change_something_by_its_turn_it_waits(world, live):
    db = live("CREATE TABLE t (id int PRIMARY KEY)")
    action = world.propose("DELETE FROM t WHERE id = 1", execute="manual")
    assert action.status == "approved"
    db.write("INSERT INTO t VALUES (1)")
    with pytest.raises(StalePreview):
        world.agent.execute(action.id)
    assert db.one("SELECT count(*) FROM t") == 1


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
def test_a_notification_is_not_nothing(world, live):
    live(
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)",
        Trigger("AFTER UPDATE", "t", "PERFORM pg_notify('c', 'x')"),
    )
    assert world.propose("UPDATE t SET id = 1").status == "pending"


@pytest.mark.parametrize("committed", [False, True])
def test_a_kill_leaves_it_done_once_with_its_rows_and_its_undo(
    world, db, live, do, undone, committed
):
    live("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0)")
    bump = "UPDATE t SET n = n + 1 WHERE id = 1 RETURNING n"
    code = (
        f"client.propose('db', 'sql', {{'statement': {bump!r}}}, run_id='run', idempotency_key='k')"
    )
    step = "claims:Claims.record_executed" if committed else "attempts:Attempts.finish"
    killed(world.environment("trusted"), code, f"application.actions.{step}")
    assert db.one("SELECT n FROM t") == committed

    def recovered():
        world.ledger.recovery.catch_up()
        return do(bump, idempotency_key="k").result

    assert eventually(recovered).output["rows"] == [[1]]
    assert db.one("SELECT n FROM t") == 1
    undone()
    assert db.one("SELECT n FROM t") == 0


def test_a_random_value_that_happened_to_be_the_same_is_not_nothing(world, db, live):
    live("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0)")
    coin = "abs(random()) % 2" if db.engine == "sqlite" else "floor(random() * 2)"
    for _ in range(25):
        action = world.propose(f"UPDATE t SET n = {coin} WHERE id = 1")
        if action.status == "pending":
            world.agent.cancel(action.id)
    assert db.one("SELECT n FROM t") == 0


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
def test_its_checks_do_not_queue_behind_a_migration_that_waits_for_it(world, db, live, do):
    world.restart("[limits]\nlock_wait_seconds = 100")
    live("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0), (2, 0)")
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted "
    waiting += "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    update = "UPDATE t SET n = 1 WHERE id = 1 RETURNING id"
    with (
        ThreadPoolExecutor() as pool,
        psycopg.connect(db.url) as gate,
        psycopg.connect(db.url) as other,
    ):
        gate.execute("SELECT pg_advisory_xact_lock(1)")
        action = pool.submit(do, f"WITH u AS ({update}) SELECT pg_advisory_xact_lock(1) FROM u")
        eventually(lambda: db.one(waiting) == 1)
        other.execute("SET lock_timeout = '30s'")
        migration = pool.submit(other.execute, "LOCK t; COMMIT")
        eventually(lambda: db.one(waiting) == 2)
        gate.rollback()
        migration.result()
        assert action.result().status == "executed"
