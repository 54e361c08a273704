"""Locks, time limits, lost connections and crashes."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from safety_ledger.application.ports.resource import InDoubt, UndoConflict
from safety_ledger.domain.errors import InvalidState, ResourceUnavailable, TooLarge
from safety_ledger.infrastructure.resources.postgres.session.connection import Connection
from support.postgres_server import PostgresServer

SMALL = """
CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0), (2, 0);
CREATE TABLE c (t int REFERENCES t ON DELETE CASCADE);
"""
RAISE = "UPDATE t SET n = n + 1 WHERE id = 1"


def until_someone_waits(db):
    while not db.one(
        "SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid) "
        "WHERE NOT granted AND datname = current_database()"
    ):
        time.sleep(0.01)


def just_before_commit(monkeypatch, act):
    run = Connection.run

    def spied(self, query, *more, **options):
        if query.startswith("COMMIT"):
            monkeypatch.undo()
            act(self)
        return run(self, query, *more, **options)

    monkeypatch.setattr(Connection, "run", spied)


def test_a_lock_is_not_waited_for_without_end(guarded):
    db = guarded(SMALL, lock_wait_seconds=0.1)
    effect = db.do(RAISE)
    with db.connect(autocommit=False) as other:
        other.execute("SELECT FROM t FOR UPDATE")
        for work in (lambda: db.preview(RAISE), lambda: db.undo(effect)):
            with pytest.raises(ResourceUnavailable, match="locked"):
                work()
    db.undo(effect)
    assert db.one("SELECT sum(n) FROM t") == 0


def test_a_statement_cannot_lift_its_own_time_limit(guarded):
    db = guarded(SMALL, statement_seconds=0.5)
    slow = "set_config('statement_timeout', '0', false) || pg_sleep(600) > ''"
    assert "0.5 seconds" in db.refusal(f"DELETE FROM t WHERE {slow}", TooLarge).detail
    with pytest.raises(TooLarge):
        db.query(f"SELECT {slow}")


def test_a_connection_lost_before_the_commit_changes_nothing(guarded):
    db = guarded(SMALL)

    def cut_off():
        db.as_superuser(
            f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{db.login}'"
        )
        while db.one(f"SELECT count(*) FROM pg_stat_activity WHERE usename = '{db.login}'"):
            time.sleep(0.01)

    with pytest.raises(ResourceUnavailable):
        db.apply(RAISE, db.preview(RAISE), attempt="cut", keeping=cut_off)
    assert db.resource.outcome("cut") is None
    assert db.round_trip(RAISE) == {"t": (0, 1, 0)}


@pytest.mark.parametrize("committed", [True, False])
def test_a_connection_lost_in_the_commit_is_in_doubt(guarded, monkeypatch, committed):
    db = guarded(SMALL)

    def lose(connection):
        if committed:
            connection.execute("COMMIT")
        connection.close()

    preview = db.preview(RAISE)
    just_before_commit(monkeypatch, lose)
    with pytest.raises(InDoubt):
        db.apply(RAISE, preview, attempt="lost")
    assert (db.resource.outcome("lost") is not None) == committed
    assert db.one("SELECT sum(n) FROM t") == committed


def test_outcome_waits_for_a_commit_that_is_on_its_way(guarded, monkeypatch):
    db, asked = guarded(SMALL, lock_wait_seconds=120), []
    with ThreadPoolExecutor(1) as pool:

        def ask(_):
            asked.append(pool.submit(db.resource.outcome, "slow"))
            until_someone_waits(db)

        preview = db.preview(RAISE)
        just_before_commit(monkeypatch, ask)
        db.apply(RAISE, preview, attempt="slow")
        assert asked[0].result().receipt == "receipt"


def test_an_attempt_that_is_voided_midway_does_not_commit(guarded):
    db = guarded(SMALL)
    with pytest.raises(InvalidState):
        db.apply(RAISE, db.preview(RAISE), attempt="a", keeping=lambda: db.resource.outcome("a"))
    assert db.one("SELECT sum(n) FROM t") == 0


@pytest.mark.parametrize("theirs", ["UPDATE t SET n = 9 WHERE id = 3", "INSERT INTO c VALUES (3)"])
def test_undo_sees_work_that_commits_while_it_waits(guarded, theirs):
    db = guarded(SMALL, lock_wait_seconds=120)
    effect = db.do("INSERT INTO t VALUES (3, 0)")
    with ThreadPoolExecutor(1) as pool, db.connect(autocommit=False) as other:
        other.execute(theirs)
        undoing = pool.submit(db.undo, effect)
        until_someone_waits(db)
        other.commit()
        with pytest.raises(UndoConflict):
            undoing.result()
    assert db.one("SELECT (SELECT n FROM t WHERE id = 3) + (SELECT count(*) FROM c)") in (1, 9)


def test_a_column_that_is_replaced_while_the_action_waits_shifts_no_value(guarded):
    db = guarded(
        "CREATE TABLE t (a text, b text); INSERT INTO t VALUES ('a', 'b')", lock_wait_seconds=120
    )
    preview = db.preview("DELETE FROM t")
    with ThreadPoolExecutor(1) as pool, db.connect(autocommit=False) as other:
        other.execute("UPDATE t SET b = 'a'; ALTER TABLE t DROP a, ADD c text DEFAULT 'b'")
        applying = pool.submit(db.apply, "DELETE FROM t", preview)
        until_someone_waits(db)
        other.commit()
        assert applying.exception().code == "STALE_PREVIEW"


def test_undo_sees_a_migration_that_commits_while_it_waits(guarded):
    db = guarded(SMALL, lock_wait_seconds=120)
    effect = db.do("INSERT INTO t VALUES (3, 0)")
    with ThreadPoolExecutor(1) as pool, db.connect(autocommit=False) as other:
        other.execute("ALTER TABLE t ADD note text; UPDATE t SET note = 'theirs'")
        undoing = pool.submit(db.undo, effect)
        until_someone_waits(db)
        other.commit()
        assert undoing.exception().conflicts[0].column == "note"


def test_markers_outlast_a_crash_and_connections_come_back(database, tmp_path, monkeypatch):
    server = PostgresServer()
    try:
        db = database(SMALL, server=server)
        db.write(f"ALTER DATABASE {db.name} SET synchronous_commit = off")
        db.guard(tmp_path)
        effect = db.apply(RAISE, db.preview(RAISE), attempt="before")
        preview = db.preview(RAISE)
        just_before_commit(monkeypatch, lambda _: server.stop("immediate"))
        with pytest.raises(InDoubt):
            db.apply(RAISE, preview, attempt="during")
        with pytest.raises(ResourceUnavailable):
            db.resource.outcome("during")
        server.start()
        assert db.resource.outcome("before")
        assert db.resource.outcome("during") is None
        db.undo(effect)
        assert db.query("SELECT sum(n) FROM t")["rows"] == [[0]]
    finally:
        server.remove()
