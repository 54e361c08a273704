import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from safety_ledger.api.http.in_process import InProcess
from safety_ledger.api.root import open_ledger
from safety_ledger.domain import errors
from support.processes import eventually

COUNT = "SELECT count(*) FROM records"


@pytest.fixture
def store_url(each_store):
    return each_store


def test_a_freeze_can_be_for_one_resource_or_one_agent(world, guard, bot, novice):
    guard("CREATE TABLE t (id INTEGER PRIMARY KEY)", "second")
    insert = {"statement": "INSERT INTO t VALUES (1)"}
    world.reviewer.freeze("Migration", resource="db")
    with pytest.raises(errors.Frozen, match="Migration"):
        bot.insert()
    assert bot.client.propose("second", "sql", insert).status == "executed"
    world.admin.unfreeze("Done", resource="db")

    assert world.reviewer.pause_agent("bot", "Odd").pauses[0].reason == "Odd"
    with pytest.raises(errors.Frozen, match="Odd"):
        bot.insert()
    assert novice.insert().status == "pending"


def test_a_window_holds_from_its_start_until_its_end(clock, world, db, bot):
    world.admin.freeze("Release", starts_at="2031-03-03T10:00Z", ends_at="2031-03-03T11:00Z")
    scheduled = bot.delete(not_before="2031-03-03T10:30Z")
    clock.tick(3599)
    assert bot.insert().status == "executed"
    for seconds in (1, 3599):
        clock.tick(seconds)
        world.ledger.recovery.catch_up()
        with pytest.raises(errors.Frozen, match="until 2031-03-03T11:00"):
            bot.insert()
    assert db.one(COUNT) == 1206
    clock.tick(1)
    world.ledger.recovery.catch_up()
    assert bot.client.action(scheduled.id).status == "executed"


def test_it_holds_at_once_on_another_server_where_only_people_can_roll_back(world, db, bot):
    with open_ledger(world.home, world.store_url) as other:
        elsewhere = InProcess(other).client(world.tokens["bot"])
        bot.delete()
        approved = bot.delete(execute="manual")
        elsewhere.action(approved.id)
        world.admin.freeze("Stop")
        with pytest.raises(errors.Frozen):
            elsewhere.execute(approved.id)
        with pytest.raises(errors.Frozen):
            elsewhere.rollback("run")
    assert (world.roll_back().restored_count, db.one(COUNT)) == (1, 1206)


@pytest.mark.parametrize("patient", [True, False])
def test_the_call_waits_for_work_under_way_or_names_it(world, db, bot, monkeypatch, patient):
    action = bot.delete(execute="manual")
    if not patient:
        world.restart("[limits]\nstatement_seconds = 0.1\nlock_wait_seconds = 0.1")
    kind = type(world.ledger.registry.resource("db"))
    apply, inside, go_on = kind.apply, threading.Event(), threading.Event()

    def slow(*arguments):
        inside.set()
        go_on.wait()
        return apply(*arguments)

    def freeze():
        return world.admin.freeze("Stop").still_executing, db.one(COUNT)

    monkeypatch.setattr(kind, "apply", slow)
    with ThreadPoolExecutor(2) as pool:
        pool.submit(bot.client.execute, action.id)
        inside.wait()
        try:
            freezing = pool.submit(freeze)
            eventually(lambda: list(world.admin.freezes()) if patient else freezing.done())
        finally:
            go_on.set()
    assert freezing.result() == (([], 1205) if patient else ([action.id], 1206))
