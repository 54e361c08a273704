from concurrent.futures import ThreadPoolExecutor

import pytest

from safety_ledger.domain import errors
from support.agents import statuses

BAD = "DELETE FROM nowhere"


def test_a_full_queue_answers_429_until_a_person_makes_room(world, novice):
    world.restart("[oversight.flood]\nwaiting = 3")
    first, *_ = novice.insert(), novice.update(), novice.sql("DROP TABLE notes")

    proposal = {"resource": "db", "operation": "delete", "params": {"table": "records", "ids": [1]}}
    answers = [world.http("novice").post("/v1/actions", json=proposal) for _ in range(3)]

    assert {(it.status_code, it.json()["code"]) for it in answers} == {(429, "RATE_LIMITED")}
    assert answers[0].headers["Retry-After"] == "60"
    assert world.refusals() == [("propose", "RATE_LIMITED")]
    assert world.propose("DELETE FROM records WHERE id = 9", run="other").status == "pending"
    edited = world.reviewer.edit(first.id, params={"statement": "INSERT INTO notes VALUES (1, '')"})
    world.reviewer.reject(edited.id)
    assert (novice.card.waiting, novice.delete().status) == (2, "pending")


def test_racing_proposals_cannot_overfill_the_queue(world, novice):
    world.restart("[limits]\nlock_wait_seconds = 200\n[oversight.flood]\nwaiting = 3")

    def propose(_):
        try:
            return novice.insert().status
        except errors.RateLimited as error:
            return error.code

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(propose, range(8))) == ["RATE_LIMITED"] * 5 + ["pending"] * 3


def test_work_that_leaves_the_queue_is_never_a_flood(world, bot, novice):
    world.restart("[oversight.flood]\nwaiting = 1\nrefusals = 1")
    assert statuses(bot.insert, 5) == ["executed"] * 5
    assert [world.approve(novice.insert(run="its")).status for _ in range(5)] == ["executed"] * 5


def test_refusals_cannot_fill_the_log_nor_hide_an_evasion(clock, world, bot):
    world.restart("[oversight.flood]\nrefusals = 3")
    waiting = bot.sql("DELETE FROM records")
    for _ in range(3):
        with pytest.raises(errors.InvalidOperation):
            bot.sql(BAD)

    for call in (bot.insert, lambda: bot.sql(BAD), lambda: bot.client.execute(waiting.id)):
        with pytest.raises(errors.RateLimited) as limited:
            call()
    with pytest.raises(errors.Forbidden):
        bot.client.approve(waiting.id, waiting.preview.digest)
    with pytest.raises(errors.RateLimited):
        bot.client.approve(waiting.id, waiting.preview.digest)

    assert [code for _, code in world.refusals()[3:]] == ["RATE_LIMITED", "FORBIDDEN"]
    clock.tick(limited.value.retry_after)
    assert bot.insert().held_by == "stage"


def test_the_rate_of_proposals_can_be_limited_too(clock, world, bot):
    world.restart("[oversight.flood]\nproposals = 2\nminutes = 1")
    first = bot.insert(idempotency_key="first")
    bot.insert()
    with pytest.raises(errors.RateLimited, match="2 proposals"):
        bot.insert()
    assert bot.insert(idempotency_key="first").id == first.id
    clock.tick(61)
    assert bot.insert().status == "executed"


def test_an_agents_dry_runs_are_limited_and_nobody_elses(clock, world, bot, novice):
    world.restart("[oversight.flood]\ndry_runs = 2\nminutes = 1")
    bot.insert()
    novice.insert(run="its")
    for _ in range(2):
        assert bot.client.rollback("run", dry_run=True).status == "ready"
        clock.tick(20)

    answer = world.http("bot").post("/v1/runs/run/rollback", json={"dry_run": True})

    assert (answer.status_code, answer.json()["code"]) == (429, "RATE_LIMITED")
    assert answer.headers["Retry-After"] == "20"
    assert [world.roll_back(dry_run=True).status for _ in range(3)] == ["ready"] * 3
    assert novice.client.rollback("its", dry_run=True).status == "ready"
    clock.tick(20)
    assert bot.client.rollback("run", dry_run=True).status == "ready"
    with pytest.raises(errors.RateLimited):
        bot.client.rollback("run", dry_run=True)


def test_a_rollback_counts_as_a_dry_run_only_if_it_ends_in_conflict(world, db, bot):
    world.restart("[oversight.flood]\ndry_runs = 2")
    for run in "abc":
        bot.insert(run=run)
        assert bot.client.rollback(run).status == "rolled_back"
    bot.insert()
    db.write("UPDATE notes SET body = 'theirs'")
    assert [bot.client.rollback("run").status for _ in range(2)] == ["conflict"] * 2
    for dry_run in (False, True):
        with pytest.raises(errors.RateLimited, match="2 dry runs"):
            bot.client.rollback("run", dry_run=dry_run)
    assert world.roll_back().status == "conflict"


def test_an_agent_has_one_dry_run_at_a_time(world, bot, monkeypatch):
    world.restart('[oversight.flood]\ndry_runs = "off"')
    bot.insert()
    compensation = type(world.ledger.rollbacks.runner.compensation)
    check, answers = compensation.check, []

    def ask_meanwhile(*_):
        monkeypatch.setattr(compensation, "check", check)
        for name in ("bot", "reviewer"):
            answers.append(world.http(name).post("/v1/runs/run/rollback", json={"dry_run": True}))
        raise errors.InvalidState("It broke off.")

    monkeypatch.setattr(compensation, "check", ask_meanwhile)
    with pytest.raises(errors.InvalidState):
        bot.client.rollback("run", dry_run=True)
    assert [it.status_code for it in answers] == [429, 200]
    assert answers[0].headers["Retry-After"] == "1"
    assert bot.client.rollback("run", dry_run=True).status == "ready"
