import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from safety_ledger.domain import errors
from support.processes import free_port, killed


@contextmanager
def gone(db):
    away = db.path.rename(db.path.with_suffix(".away"))
    yield
    away.rename(db.path)


def faults(call, times):
    for _ in range(times):
        with pytest.raises(errors.ResourceUnavailable):
            call()


def state(world, resource="db"):
    return next(it.state for it in world.admin.circuits() if it.resource == resource)


@pytest.fixture
def tripped(clock, world, db, bot):
    bot.delete()
    with gone(db):
        faults(bot.insert, 4)
        assert state(world) == "closed"
        faults(lambda: bot.client.query("db", "SELECT 1"), 1)
    assert state(world) == "open"


@pytest.mark.usefixtures("tripped")
class TestOnceOpen:
    def test_it_refuses_calls_across_a_restart_and_still_lets_a_rollback_try(self, world, db, bot):
        world.restart()
        for call in (bot.insert, lambda: world.admin.query("db", "SELECT 1")):
            with pytest.raises(errors.CircuitOpen) as refused:
                call()
            assert refused.value.retry_after == 30
        assert world.roll_back().restored_count == 1

    def test_a_probe_that_succeeds_closes_it(self, clock, world, bot):
        clock.tick(30)
        assert state(world) == "half_open"
        assert (bot.insert().status, state(world)) == ("executed", "closed")
        assert [t for t in world.event_types() if t.startswith("circuit.")][5:] == [
            "circuit.opened",
            "circuit.probe_sent",
            "circuit.closed",
        ]

    def test_a_probe_that_fails_opens_it_for_twice_as_long(self, clock, world, db, bot):
        clock.tick(30)
        with gone(db):
            faults(bot.insert, 1)
        clock.tick(59)
        assert state(world) == "open"
        clock.tick(1)
        assert state(world) == "half_open"

    def test_bad_sql_as_the_probe_decides_nothing(self, clock, world, bot):
        clock.tick(30)
        with pytest.raises(errors.InvalidOperation):
            bot.sql("DELETE FROM nowhere")
        assert state(world) == "half_open"
        assert bot.insert().status == "executed"

    def test_there_is_a_single_probe(self, clock, world, bot, monkeypatch):
        kind = type(world.ledger.registry.resource("db"))
        begin, inside, go_on = kind.begin, threading.Event(), threading.Event()

        def slow(*arguments):
            inside.set()
            go_on.wait()
            return begin(*arguments)

        monkeypatch.setattr(kind, "begin", slow)
        clock.tick(30)
        with ThreadPoolExecutor(1) as pool:
            probe = pool.submit(bot.insert)
            inside.wait()
            try:
                with pytest.raises(errors.CircuitOpen, match="one call is finding out"):
                    bot.client.query("db", "SELECT 1")
            finally:
                go_on.set()
        assert probe.result().status == "executed"

    def test_adding_the_resource_again_closes_it(self, world, db):
        world.admin.add_resource("db", db.url, replace=True)
        assert state(world) == "closed"


def test_an_agents_bad_sql_is_not_the_resources_fault(world, db, bot):
    for _ in range(6):
        with pytest.raises(errors.InvalidOperation):
            bot.sql("INSERT INTO records (id) VALUES (1)")
    assert not [t for t in world.event_types() if t.startswith("circuit.")]


def test_faults_count_only_in_a_row_and_close_together(clock, world, db, bot):
    for between in (bot.insert, lambda: clock.tick(301), lambda: None):
        with gone(db):
            faults(bot.insert, 4)
        between()
    assert state(world) == "closed"


def test_an_approved_action_outlasts_the_outage(clock, world, db, novice):
    action = novice.delete()
    with gone(db):
        faults(novice.insert, 5)
    with pytest.raises(errors.CircuitOpen):
        world.approve(action)
    clock.tick(30)
    world.ledger.recovery.catch_up()
    assert (novice.client.action(action.id).status, state(world)) == ("executed", "closed")


def test_previews_that_call_nothing_do_not_hide_a_service_that_is_down(clock, world, novice):
    url = f"http://127.0.0.1:{free_port()}/ping"
    world.restart(f'[tools.service.ping]\nrequest = {{ method = "POST", url = "{url}" }}')
    world.admin.add_resource("service", "tools://")
    faults(lambda: world.approve(novice.client.propose("service", "ping")), 5)
    assert (state(world, "service"), state(world)) == ("open", "closed")
    clock.tick(30)
    action = novice.client.propose("service", "ping")
    assert state(world, "service") == "half_open"
    faults(lambda: world.approve(action), 1)
    assert state(world, "service") == "open"


class TestOnBothStores:
    @pytest.fixture
    def store_url(self, each_store):
        return each_store

    def test_a_probe_whose_process_died_is_replaced(self, world, db, bot):
        world.restart("[oversight.breaker]\nfaults = 1\nopen_seconds = 0.001")
        with gone(db):
            faults(bot.insert, 1)
        target = "infrastructure.resources.sqlite.resource.SqliteResource.query"
        killed(world.environment("bot"), "client.query('db', 'SELECT 1')", target)
        assert world.event_types()[-1] == "circuit.probe_sent"
        assert (bot.insert().status, state(world)) == ("executed", "closed")
