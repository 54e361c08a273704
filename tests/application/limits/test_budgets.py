from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta

import pytest

from safety_ledger import Client
from support.agents import Agent, statuses
from support.processes import forked_server

RAN, WAITED = ["executed"], ["pending"]


@pytest.fixture
def store_url(each_store):
    return each_store


def test_past_the_budget_an_action_waits_and_a_person_can_still_approve_it(clock, world, db, bot):
    world.restart("[oversight.budgets]\ndeleted_per_minute = 5")
    assert [bot.delete(run=f"run-{n}").status for n in range(5)] == RAN * 5
    world.restart()

    held = bot.delete(run="yet-another")

    assert (held.status, held.held_by) == ("pending", "budget")
    assert "last minute: 5. This adds 1, and the budget is 5" in held.held_detail
    assert db.one("SELECT count(*) FROM records") == 1201
    assert world.approve(held).status == "executed"
    assert {it.name: it.spent for it in bot.card.budgets}["deleted_per_minute"] == 5
    assert bot.insert().status == "executed"
    other = Agent(world, "other", "autonomous")
    assert other.sql("DELETE FROM records WHERE id = 99", "its").status == "executed"


@pytest.mark.parametrize(
    ("name", "span"),
    [
        ("deleted_per_minute", timedelta(minutes=1)),
        ("deleted_per_hour", timedelta(hours=1)),
        ("deleted_per_day", timedelta(days=1)),
        ("updated_per_day", timedelta(days=1)),
    ],
)
def test_a_period_slides_and_does_not_start_again_with_the_clock(clock, world, bot, name, span):
    world.restart(f"[oversight.budgets]\n{name} = 2")
    step = bot.delete if name.startswith("deleted") else bot.update
    clock.move_to("2031-03-03 23:59:50")
    assert step().status == "executed"
    clock.tick(20)
    assert statuses(step, 2) == RAN + WAITED
    clock.tick(span - timedelta(seconds=21))
    assert step().status == "pending"
    clock.tick(2)
    assert statuses(step, 2) == RAN + WAITED


def test_a_run_can_have_its_own_budget_and_an_agent_its_own_settings(world, bot):
    world.restart(
        "[oversight.budgets]\nchanged_per_run = 3\nupdated_per_day = 0\n"
        '[oversight.agents.bot.budgets]\nupdated_per_day = "off"'
    )
    assert [bot.update(2).status, bot.insert(2).status, bot.delete().status] == RAN + WAITED + RAN
    assert bot.insert(3, run="next").status == "executed"
    assert Agent(world, "other", "autonomous").update(run="its").held_by == "budget"


def test_a_manual_action_spends_when_it_is_claimed(world, db, bot):
    world.restart("[oversight.budgets]\ndeleted_per_day = 2")
    actions = [bot.delete(execute="manual") for _ in range(3)]
    assert [it.status for it in actions] == ["approved"] * 3
    assert [bot.client.execute(it.id).status for it in actions] == RAN * 2 + WAITED
    assert db.one("SELECT count(*) FROM records") == 1204


def test_a_scheduled_action_spends_when_it_falls_due(clock, world, db, bot):
    world.restart("[oversight.budgets]\ndeleted_per_day = 1")
    actions = [bot.delete(not_before="2031-03-03T10:00:00Z") for _ in range(2)]
    clock.tick(3600)
    world.ledger.recovery.catch_up()
    assert [bot.client.action(it.id).held_by for it in actions] == [None, "budget"]
    assert db.one("SELECT count(*) FROM records") == 1205


def test_what_changed_nothing_is_refunded_and_what_was_undone_is_not(world, db, bot):
    world.restart("[oversight.budgets]\nchanged_per_run = 2\nupdated_per_day = 2")
    bot.fail(db)
    stale = bot.update(execute="manual")
    db.write("UPDATE records SET n = 7 WHERE id = 1206")
    assert bot.client.execute(stale.id).status == "executed"
    assert statuses(bot.update, 2) == RAN + WAITED
    assert bot.client.rollback("run").status == "rolled_back"
    assert bot.update(run="next").held_by == "budget"


def test_people_have_no_budget(world, db):
    world.restart("[oversight.budgets]\ndeleted_per_day = 0")
    assert world.reviewer.propose("db", "delete", {"table": "records", "ids": [1]}).result


def test_sixteen_threads_on_two_servers_cannot_overspend(world, db, bot):
    world.restart("[limits]\nlock_wait_seconds = 200\n[oversight.budgets]\ndeleted_per_day = 25")

    def work(thread):
        with Client(urls[thread % 2], world.tokens["bot"]) as client:
            ids = range(thread * 4 + 1, thread * 4 + 5)
            return [client.propose("db", "delete", {"table": "records", "ids": [n]}) for n in ids]

    with ExitStack() as stack:
        urls = [stack.enter_context(forked_server(world.environment())) for _ in range(2)]
        with ThreadPoolExecutor(16) as pool:
            actions = [action for some in pool.map(work, range(16)) for action in some]

    outcomes = sorted((it.status, it.held_by) for it in actions)
    assert outcomes == [("executed", None)] * 25 + [("pending", "budget")] * 39
    assert db.one("SELECT count(*) FROM records") == 1206 - 25
