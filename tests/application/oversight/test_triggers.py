from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest

from safety_ledger.domain import errors
from support.agents import statuses
from support.processes import killed

COUNT = "SELECT count(*) FROM records"
MINE = "SELECT count(*) FROM notes WHERE body = 'a'"
TIGHT = "[oversight.budgets]\ndeleted_per_day = 3\n[oversight.triggers.deletion_rate]\nheld = 1\n"
"""Three deletions run, and the fifth fires the trigger."""


def fired(agent):
    return [(it.trigger, it.response) for it in agent.card.triggers]


@pytest.fixture
def usually_deletes_five_an_hour(clock, world, bot):
    for _ in range(3):
        five = "DELETE FROM records WHERE id > (SELECT max(id) - 5 FROM records)"
        world.approve(bot.sql(five, "old", confidence=0.5))
        clock.tick(timedelta(days=1))


def test_failures_above_five_percent_pause_the_agent_and_undo_its_unattended_work(world, db, bot):
    approved = world.approve(bot.sql("DELETE FROM records WHERE id < 3", confidence=0.5))
    bot.update(run="healthy")
    bot.fail(db)
    assert statuses(bot.insert, 17) == ["executed"] * 17
    assert fired(bot) == []  # One in twenty is not above 5%.

    bot.fail(db)

    [it] = bot.card.triggers
    assert "2 of 21 executions failed" in it.detail
    assert [(r.run_id, r.status, r.restored_count) for r in it.rollbacks] == [
        ("run", "rolled_back", 17)
    ]
    assert (db.one(MINE), db.one(COUNT), db.one("SELECT sum(n) FROM records")) == (0, 1204, 1)
    assert bot.client.action(approved.id).status == "executed"
    with pytest.raises(errors.Frozen, match="trigger failures"):
        bot.insert()
    types = world.event_types()
    assert types.index("freeze.declared") < types.index("run.rollback_started")


def test_early_errors_fire_nothing_and_old_ones_drop_out(clock, db, bot):
    bot.fail(db)
    bot.fail(db)
    statuses(bot.insert, 17)
    clock.tick(timedelta(minutes=61))
    statuses(bot.insert, 3)
    assert fired(bot) == []


@pytest.mark.usefixtures("usually_deletes_five_an_hour")
def test_deleting_at_five_times_its_history_is_rolled_back_across_runs(db, bot):
    before = db.dump()
    assert [bot.delete(run=f"run-{n % 3}").status for n in range(25)] == ["executed"] * 25
    assert fired(bot) == []
    bot.delete()
    assert "5 times its usual 5" in bot.card.triggers[0].detail
    assert db.dump() == before
    assert (bot.card.stage, bot.card.record.severe_incidents) == ("supervised", 1)


@pytest.mark.usefixtures("usually_deletes_five_an_hour")
def test_volume_that_a_person_approved_is_no_runaway(world, db, bot):
    world.approve(bot.sql("DELETE FROM records WHERE id BETWEEN 100 AND 999"))
    world.restart(TIGHT)
    statuses(bot.delete, 3)
    for _ in range(3):
        world.approve(bot.delete())
    assert (fired(bot), db.one(COUNT)) == ([], 1206 - 15 - 900 - 6)


def test_an_automatic_rollback_stops_at_a_conflict(world, db, bot):
    world.restart(TIGHT)
    statuses(bot.delete, 4)
    db.write("INSERT INTO records VALUES (2, 'Someone else', 0)")
    after_theirs = db.dump()
    bot.delete()
    [it] = bot.card.triggers
    assert [(r.status, r.restored_count) for r in it.rollbacks] == [("conflict", 0)]
    assert db.dump() == after_theirs
    assert world.roll_back(on_conflict="skip").restored_count == 2


def test_runs_that_build_on_each_other_are_all_undone(world, db, bot):
    world.restart(TIGHT)
    before = db.dump()
    bot.sql("UPDATE records SET n = 5 WHERE id = 900", run="z")
    bot.sql("DELETE FROM records WHERE id = 900", run="a")
    statuses(bot.delete, 4, run="z")
    assert [r.status for r in bot.card.triggers[0].rollbacks] == ["rolled_back"] * 2
    assert db.dump() == before


@pytest.mark.parametrize(("response", "paused"), [("off", 0), ("notify", 0), ("pause", 1)])
def test_each_response(world, db, bot, response, paused):
    world.restart(TIGHT + f'response = "{response}"')
    statuses(bot.delete, 5)
    assert fired(bot) == [("deletion_rate", response)] * (response != "off")
    assert (len(bot.card.pauses), bot.card.stage, db.one(COUNT)) == (paused, "autonomous", 1203)


def test_once_resumed_it_is_judged_only_on_what_it_does_next(clock, world, bot):
    world.restart(TIGHT + 'response = "pause"')
    statuses(bot.delete, 5)
    clock.tick(5)
    with pytest.raises(errors.Forbidden):
        world.reviewer.resume_agent("bot", "Looked")
    assert world.admin.resume_agent("bot", "Looked").pauses == []
    assert (bot.insert().status, bot.delete().status, len(fired(bot))) == ("executed", "pending", 1)
    bot.delete()
    assert len(fired(bot)) == 2


def test_slow_responses_pause_the_agent_and_one_slow_call_does_not(clock, world, bot):
    world.restart("[oversight.triggers.response_time]\nmin_sample = 5")
    world.admin.add_resource("tools", "caller://")

    def calls(*seconds):
        for took in seconds:
            bot.call("done", during=lambda took=took: clock.tick(took))
        clock.tick(timedelta(hours=2))

    calls(2, 2, 2, 2, 2)
    calls(2, 2, 60, 2, 2)
    assert fired(bot) == []
    calls(9, 9, 9, 9, 9)
    assert fired(bot) == [("response_time", "pause")]
    assert "typically took 9.00 seconds" in bot.card.triggers[0].detail


def test_more_than_ten_recoveries_in_a_day_pause_the_agent(clock, world, bot):
    def undo(run):
        bot.insert(run=run)
        for dry_run in (True, False, False):  # Only the one that restores something counts.
            world.roll_back(run, dry_run=dry_run)

    undo("yesterday")
    clock.tick(timedelta(days=1, seconds=1))
    for n in range(10):
        undo(f"run-{n}")
    assert fired(bot) == []
    undo("eleventh")
    assert (fired(bot), len(bot.card.pauses)) == ([("recovery_requests", "pause")], 1)


def test_work_that_the_timer_runs_is_watched_too(clock, world, db, bot):
    world.restart(TIGHT)
    statuses(bot.delete, 5, not_before="2031-03-03T10:00:00Z")
    clock.tick(3600)
    world.ledger.recovery.catch_up()
    assert (fired(bot), db.one(COUNT)) == ([("deletion_rate", "roll_back")], 1206)


def test_a_rollback_that_cannot_reach_the_resource_is_tried_again(clock, world, db, bot):
    world.restart(TIGHT)
    actions = [bot.delete(execute="manual") for _ in range(5)]
    for action in actions[:4]:
        bot.client.execute(action.id)
    away = db.path.rename(db.path.with_suffix(".away"))
    bot.client.execute(actions[4].id)
    assert (bot.card.triggers[0].finished_at, len(bot.card.pauses)) == (None, 1)
    away.rename(db.path)

    world.ledger.alarms.respond()
    assert db.one(COUNT) == 1203
    clock.tick(2)
    world.ledger.alarms.respond()
    assert (db.one(COUNT), bot.card.triggers[0].rollbacks[0].restored_count) == (1206, 3)


def test_a_rollback_waits_for_the_report_that_the_agent_still_owes(world, db, bot):
    world.restart(TIGHT)
    world.admin.add_resource("tools", "caller://")

    def run_away():
        statuses(bot.delete, 5)
        assert (len(bot.card.pauses), db.one(COUNT)) == (1, 1203)

    bot.call("done", during=run_away)
    assert db.one(COUNT) == 1206


class TestOnBothStores:
    @pytest.fixture
    def store_url(self, each_store):
        return each_store

    def test_racing_calls_fire_it_once_and_nothing_slips_through(self, world, db, bot):
        world.restart("[limits]\nlock_wait_seconds = 200\n" + TIGHT)
        before = db.dump()

        def delete(n):
            with suppress(errors.Frozen, errors.InvalidState):
                bot.delete(run=f"run-{n}")

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(delete, range(24)))
        assert (len(fired(bot)), db.dump()) == (1, before)

    def test_a_kill_in_the_middle_is_taken_up_with_no_timer(self, world, db, bot):
        world.restart(TIGHT)
        before = db.dump()
        statuses(bot.delete, 4)
        killed(
            world.environment("bot"),
            "client.propose('db', 'delete', {'table': 'records', 'ids': [9]}, run_id='run')",
            "application.actions.claims.Claims.record_undone",
        )
        assert db.dump() == before
        with pytest.raises(errors.Frozen):
            bot.insert()
        assert (db.dump(), bot.card.triggers[0].rollbacks[0].restored_count) == (before, 3)
