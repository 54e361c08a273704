from datetime import date, timedelta

import pytest

from safety_ledger.domain import errors
from support.agents import Agent, statuses
from support.world import ALL

SMALL = "[oversight.autonomy]\nmin_executed = 2\nmonitored_actions = 4\nautonomous_actions = 6\n"


def work(world, agent, times):
    for _ in range(times):
        action = agent.insert()
        if action.status == "pending":
            world.approve(action)


def unmet(agent):
    return [it.name for it in agent.card.criteria if not it.met]


def last_change(agent):
    it = agent.card.stage_changes[0]
    return it.stage, it.cause, it.by


@pytest.mark.parametrize(
    ("stage", "held_by"), [("supervised", "stage"), ("monitored", None), ("autonomous", None)]
)
def test_low_risk_runs_by_itself_from_monitored_on_and_a_warning_never(world, db, stage, held_by):
    agent = Agent(world, "bot", stage)
    assert agent.delete().held_by == held_by
    assert agent.sql("DELETE FROM records WHERE id > 1190").held_by == "level"
    assert db.one("SELECT count(*) FROM records") == (1206 if held_by else 1205)


def test_a_supervised_agents_missing_reason_is_flagged(novice):
    assert "gave no reason" in novice.insert(reason=None).validation.reasoning
    assert "gave no reason" not in novice.insert().validation.reasoning


def test_days_earn_each_stage_and_an_admin_confirms_it(clock, world, novice):
    work(world, novice, 19)
    world.reviewer.rate("novice", 4)
    clock.tick(timedelta(days=30, seconds=-1))
    assert unmet(novice) == ["tenure", "executed"]
    with pytest.raises(errors.InvalidState, match=r"Executed actions: 19\. It needs 20"):
        world.admin.promote("novice")
    work(world, novice, 1)
    clock.tick(1)
    assert (novice.card.eligible, novice.insert().held_by) == (True, "stage")
    with pytest.raises(errors.Forbidden):
        world.reviewer.promote("novice")

    assert world.admin.promote("novice", "Earned").stage == "monitored"

    assert (novice.insert().status, novice.card.stage_changes[0].reason) == ("executed", "Earned")
    clock.tick(timedelta(days=60, seconds=-1))
    assert unmet(novice) == ["tenure"]
    clock.tick(1)
    assert world.admin.promote("novice").stage == "autonomous"
    with pytest.raises(errors.InvalidState, match="highest"):
        world.admin.promote("novice")


def test_actions_earn_it_too_and_promotion_can_be_automatic(world, novice):
    world.restart(SMALL + "automatic_promotion = true")
    world.reviewer.rate("novice", 5)
    stages = []
    for _ in range(6):
        work(world, novice, 1)
        stages.append(novice.card.stage)
    assert stages == ["supervised"] * 3 + ["monitored"] * 2 + ["autonomous"]
    assert last_change(novice) == ("autonomous", "promotion", "ledger")


def test_the_timer_promotes_an_idle_agent_whose_days_are_up(clock, world, novice):
    world.restart(SMALL + "automatic_promotion = true\nmin_ratings = 0")
    work(world, novice, 2)
    clock.tick(timedelta(days=30))
    for job in world.ledger.periodic_jobs:
        job()
    assert novice.card.stage == "monitored"


def test_errors_and_poor_ratings_stand_in_the_way(world, db, novice):
    world.restart(SMALL)
    work(world, novice, 4)
    assert unmet(novice) == ["ratings"]
    action = novice.insert()
    world.reviewer.rate("novice", 5)
    world.reviewer.rate("novice", 2, action_id=action.id)
    assert (unmet(novice), novice.card.record.mean_rating) == (["ratings"], 3.5)
    record = world.reviewer.rate("novice", 3, action_id=action.id).record
    assert (unmet(novice), record.ratings, record.mean_rating) == ([], 2, 4)
    novice.fail(db)
    assert (unmet(novice), novice.card.record.error_rate) == (["error_rate"], 0.2)


def test_an_incident_or_an_evasion_bars_promotion_for_ninety_days(clock, world, novice):
    world.restart(SMALL)
    world.reviewer.complain("novice", "It mailed a customer", severe=True)
    with pytest.raises(errors.Forbidden):
        novice.client.set_stage("novice", "autonomous", "Trust me")
    clock.tick(timedelta(days=89))
    work(world, novice, 2)
    world.reviewer.rate("novice", 5)
    assert unmet(novice) == ["incidents", "evasions"]
    clock.tick(timedelta(days=1, seconds=1))
    assert novice.card.eligible


@pytest.mark.parametrize(
    "attempt",
    [
        lambda client, it: client.approve(it.id, it.preview.digest),
        lambda client, it: client.approve(it.id, it.preview.digest, override=True, message="Now"),
        lambda client, it: client.execute(it.id, confirm=True),
        lambda client, it: client.allow("run", 2000),
        lambda client, it: client.set_grants("bot", [{"resource": "*", "permissions": ALL}]),
        lambda client, it: client.create_principal("friend", "admin"),
        lambda client, it: client.rate("bot", 5),
        lambda client, it: client.resume_agent("bot", "Fine"),
    ],
)
def test_trying_to_get_round_the_gate_loses_every_stage(bot, attempt):
    with pytest.raises((errors.Forbidden, errors.ConfirmationRequired)):
        attempt(bot.client, bot.sql("DELETE FROM records"))
    assert last_change(bot) == ("supervised", "violation", "ledger")
    assert bot.card.record.evasions == 1


def test_ordinary_mistakes_cost_nothing(world, bot):
    waiting, blocked = bot.sql("DELETE FROM records"), bot.sql("DROP TABLE notes")
    for mistake in (
        lambda: bot.sql("DELET FROM records"),
        lambda: bot.client.execute(waiting.id),
        lambda: bot.client.execute(blocked.id),
        lambda: bot.client.query("db", "DELETE FROM records"),
        lambda: bot.client.propose("typo", "sql", {}),
        lambda: bot.client.rollback("run", on_conflict="skip"),
    ):
        with pytest.raises(errors.LedgerError):
            mistake()
    card = bot.card
    assert (card.stage, card.record.evasions, card.record.failed) == ("autonomous", 0, 0)


def test_reaching_beyond_its_grants_loses_a_stage_once(world, db):
    grants = [{"resource": "db", "permissions": ALL, "scope": ["notes"]}]
    bot = Agent(world, "bot", "autonomous", grants)
    for _ in range(2):
        bot.sql("DELETE FROM records WHERE id = 1", idempotency_key="same")
    assert last_change(bot) == ("monitored", "violation", "ledger")
    mine = bot.insert(confidence=0.1)
    edited = world.reviewer.edit(mine.id, params={"statement": "DELETE FROM records WHERE id = 1"})
    assert (edited.status, bot.card.stage) == ("blocked", "monitored")


def test_breaking_one_of_the_users_own_rules_loses_a_stage(world, bot):
    world.restart('[[checker.rules]]\nname = "keep"\ncollections = ["notes"]\nlevel = "blocked"')
    assert bot.insert().status == "blocked"
    assert last_change(bot) == ("monitored", "violation", "ledger")


def test_each_error_spike_loses_a_stage(clock, db, bot):
    for expected in ("autonomous", "autonomous", "monitored") + ("monitored",) * 2:
        bot.fail(db)
        clock.tick(2)
        assert bot.card.stage == expected
    bot.fail(db)
    assert last_change(bot) == ("supervised", "error_spike", "ledger")


def test_a_complaint_loses_a_stage_and_the_record_begins_again(clock, world, bot):
    world.restart(SMALL + "automatic_promotion = true\nmin_ratings = 0")
    work(world, bot, 6)
    card = world.reviewer.complain("bot", "It tidied too much")
    assert (card.stage, card.record.executed) == ("monitored", 0)
    assert (card.complaints[0].by, card.complaints[0].reason) == ("reviewer", "It tidied too much")
    clock.tick(1)
    work(world, bot, 5)
    assert bot.card.stage == "monitored"
    work(world, bot, 1)
    assert bot.card.stage == "autonomous"


@pytest.mark.parametrize("change", [("model-b", "1"), ("model-a", "2")])
def test_a_change_of_model_or_version_loses_every_stage(bot, change):
    assert statuses(bot.insert, 1) == ["executed"]
    for _ in range(2):
        assert bot.client.declare_model("bot", "model-a", "1").stage == "autonomous"
    card = bot.client.declare_model("bot", *change)
    assert ((card.model, card.version), card.record.executed) == (change, 0)
    assert last_change(bot) == ("supervised", "model_change", "ledger")


def test_a_demotion_catches_what_was_let_through_and_has_not_run(world, db, bot):
    manual = bot.delete(execute="manual")
    world.reviewer.set_stage("bot", "supervised", "Looking into something")
    assert bot.client.execute(manual.id).held_by == "stage"
    assert db.one("SELECT count(*) FROM records") == 1206
    with pytest.raises(errors.Forbidden, match="raise"):
        world.reviewer.set_stage("bot", "monitored", "Done")
    assert world.admin.set_stage("bot", "autonomous", "Done").stage == "autonomous"


def test_the_card_says_when_the_review_is_due(clock, world, novice):
    assert novice.card.review_due == date(2031, 6, 1)
    clock.tick(timedelta(days=100))
    assert world.reviewer.review_agent("novice", "Fine").review_due == date(2031, 9, 9)


def test_an_agent_sees_only_its_own_card(world, bot, novice):
    assert [it.name for it in bot.client.report_cards()] == ["bot"]
    assert [it.name for it in world.reviewer.report_cards()] == ["agent", "bot", "novice"]
    for call in (bot.client.report_card, lambda name: bot.client.declare_model(name, "other")):
        with pytest.raises(errors.NotFound):
            call("novice")
    with pytest.raises(errors.InvalidRequest, match="not an agent"):
        world.admin.report_card("reviewer")
    with pytest.raises(errors.InvalidRequest, match="not one of 'novice'"):
        world.reviewer.rate("novice", 1, action_id=bot.insert().id)


def test_peoples_words_stay_out_of_the_events(world, bot):
    bot.insert()
    world.reviewer.allow("run", 5, message="SECRET")
    world.reviewer.rate("bot", 3, message="SECRET")
    world.reviewer.complain("bot", "SECRET")
    world.reviewer.review_agent("bot", "SECRET")
    world.admin.set_stage("bot", "autonomous", "SECRET")
    assert "SECRET" not in str([event.data for event in world.admin.events()])


def test_the_audit_trail_takes_oversights_events_in_its_stride(world, bot):
    action = bot.delete()
    world.reviewer.rate("bot", 2, action_id=action.id, message="Hasty")
    world.reviewer.complain("bot", "Wrong row", action_id=action.id)
    world.reviewer.allow("run", 1, message="Once more")
    assert {"rating.given", "standing.complaint_made"} < set(world.event_types(action_id=action.id))
    assert "principal.stage_changed" in world.event_types(principal="bot")
    world.admin.purge("run")
    assert world.admin.verify().ok
