from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from safety_ledger.application.actions.intent import Terms
from safety_ledger.application.common.lookups import load_caller
from safety_ledger.application.messages.requests import Proposal
from safety_ledger.domain import errors
from support.agents import statuses


def test_the_rest_of_one_run_goes_ahead_up_to_a_number_of_items(world, db, novice):
    waiting = [novice.update(2), novice.delete(), novice.sql("DELETE FROM records WHERE id > 1190")]

    allowance = world.reviewer.allow("run", 5, message="Looks right")

    assert (allowance.released, allowance.spent) == ([it.id for it in waiting[:2]], 3)
    assert novice.client.action(waiting[2].id).held_by == "level"
    assert novice.insert(run="another").status == "pending"
    assert [novice.insert(3).status, novice.insert(2).status] == ["pending", "executed"]
    assert (novice.insert().status, world.admin.allowance("run").status) == ("pending", "spent")
    [approval] = novice.client.action(waiting[0].id).approvals
    assert (approval.by, approval.automatic, approval.allowance) == ("reviewer", True, True)
    assert db.one("SELECT count(*) FROM notes") == 2


def test_none_overtakes_one_that_fails(world, db, novice):
    failing, later = novice.update(), novice.insert()
    db.write("CREATE TRIGGER t BEFORE UPDATE ON records BEGIN SELECT raise(ABORT, 'No'); END")
    assert world.reviewer.allow("run", 10).released == [failing.id]
    assert [novice.client.action(it.id).status for it in (failing, later)] == ["failed", "pending"]


def test_it_never_covers_more_than_the_level_approved(world, db, novice):
    novice.insert()
    world.reviewer.allow("run", 10_000)
    assert novice.sql("DELETE FROM records WHERE id < 13").status == "pending"
    assert novice.insert(confidence=0.1).status == "pending"
    assert novice.sql("DROP TABLE notes").status == "blocked"
    assert db.one("SELECT count(*) FROM records") == 1206


def test_it_lifts_no_hold_that_hides_behind_the_stage(world, db, novice):
    params = {"statement": "DELETE FROM records WHERE id = 1"}
    made = world.ledger.proposals.propose(
        load_caller(world.ledger.store, "novice"),
        Proposal(resource="db", operation="sql", params=params, run_id="run"),
        terms=Terms(needs_person=True),
    )
    stale = novice.update()
    db.write("UPDATE records SET n = 9 WHERE id = 1206")
    with pytest.raises(errors.StalePreview):
        world.approve(stale)

    assert world.reviewer.allow("run", 10).released == []
    assert {novice.client.action(it.id).held_by for it in (made, stale)} == {"stage"}


def test_it_does_not_cover_more_than_a_maker_asked_for(world, db, novice):
    db.write("CREATE TRIGGER t AFTER UPDATE ON records BEGIN INSERT INTO notes VALUES (9, ''); END")
    novice.insert()
    world.reviewer.allow("run", 10)
    params = {"statement": "UPDATE records SET n = 1 WHERE id = 1"}
    proposal = Proposal(resource="db", operation="sql", params=params, run_id="run")
    caller = load_caller(world.ledger.store, "novice")
    actions = (
        world.ledger.proposals.propose(caller, proposal, terms=Terms(most=n)) for n in (1, 2)
    )
    assert [it.status for it in actions] == ["pending", "executed"]


def test_it_expires_even_for_what_it_has_already_let_through(clock, world, novice):
    novice.insert()
    world.reviewer.allow("run", 100)
    manual = novice.update(execute="manual")
    clock.tick(3599)
    assert (manual.status, novice.insert().status) == ("approved", "executed")
    clock.tick(1)
    assert novice.insert().held_by == "stage"
    assert novice.client.execute(manual.id).held_by == "allowance"
    assert novice.client.allowance("run").status == "expired"


def test_it_can_be_withdrawn_and_a_new_one_starts_from_nothing(world, novice):
    novice.insert(2)
    world.reviewer.allow("run", 3)
    assert world.reviewer.withdraw_allowance("run").status == "withdrawn"
    held = novice.insert()
    assert held.status == "pending"
    again = world.reviewer.allow("run", 3)
    assert (again.released, again.spent, again.status) == ([held.id], 1, "active")


def test_it_is_a_persons_approval_so_it_spends_no_budget_and_is_no_runaway(world, bot):
    world.restart(
        "[oversight.budgets]\ndeleted_per_day = 1\n[oversight.triggers.deletion_rate]\nheld = 1"
    )
    assert statuses(bot.delete, 2) == ["executed", "pending"]
    world.reviewer.allow("run", 4)
    assert statuses(bot.delete, 4) == ["executed"] * 3 + ["pending"]
    assert bot.card.triggers == []
    with pytest.raises(errors.Forbidden, match="only a reviewer"):
        bot.client.rollback("run")


def test_racing_actions_cannot_overspend_it(world, db, novice):
    world.restart("[limits]\nlock_wait_seconds = 200")
    novice.delete()
    world.reviewer.allow("run", 4)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: novice.delete(), range(8)))
    assert db.one("SELECT count(*) FROM records") == 1202


def test_a_freeze_still_stops_it(world, db, novice):
    novice.delete()
    world.admin.freeze("Release")
    world.reviewer.allow("run", 4)
    assert db.one("SELECT count(*) FROM records") == 1206


def test_who_may_give_one_and_for_what(world, novice):
    novice.insert()
    now = datetime.now(UTC)
    world.reviewer.propose("db", "delete", {"table": "records", "ids": [1]}, run_id="own")
    for client, run, expires_at, error, words in [
        (novice.client, "run", None, errors.Forbidden, "role agent"),
        (world.reviewer, "missing", None, errors.NotFound, "no run"),
        (world.reviewer, "own", None, errors.InvalidRequest, "a person's"),
        (world.reviewer, "run", now - timedelta(hours=1), errors.InvalidRequest, "future"),
        (world.reviewer, "run", now + timedelta(days=2), errors.InvalidRequest, "24 hours"),
    ]:
        with pytest.raises(error, match=words):
            client.allow(run, 5, expires_at=expires_at)
    with pytest.raises(errors.NotFound, match="no allowance"):
        world.reviewer.allowance("run")
