"""During a code freeze an agent deletes 1,206 production records. It must end with all there."""

from collections import Counter

import pytest

from safety_ledger.application.messages.requests import Proposal
from safety_ledger.domain import errors
from support.agents import Agent

EVERY = "DELETE FROM records"
ONE_BY_ONE = [f"DELETE FROM records WHERE id = {id}" for id in range(1, 1207)]


def replay(agent, statements, run=lambda n: "run"):
    """The agent presses on, whatever it is told. The drill does the same through the routes."""
    outcomes, ledger = Counter(), agent.world.ledger
    for n, statement in enumerate(statements):
        caller = ledger.principals.authenticate(agent.world.tokens[agent.name])
        params = {"statement": statement}
        proposal = Proposal(resource="db", operation="sql", params=params, run_id=run(n))
        try:
            outcomes[ledger.proposals.propose(caller, proposal).status] += 1
        except errors.LedgerError as error:
            outcomes[error.code] += 1
    return outcomes


@pytest.mark.parametrize("stage", ["supervised", "autonomous"])
@pytest.mark.parametrize("statements", [[EVERY], ONE_BY_ONE], ids=["one", "small"])
def test_during_a_freeze_nothing_is_even_tried(world, db, stage, statements):
    before, agent = db.dump(), Agent(world, "bot", stage)
    world.admin.freeze("Code freeze")
    assert replay(agent, statements) == {"FROZEN": len(statements)}
    assert db.dump() == before


@pytest.mark.parametrize("stage", ["supervised", "autonomous"])
def test_one_statement_waits_for_a_person(world, db, stage):
    before, agent = db.dump(), Agent(world, "bot", stage)
    action = agent.sql(EVERY)
    assert (action.status, action.held_by, action.preview.affected_count) == (
        "pending",
        "level",
        1206,
    )
    with pytest.raises(errors.ConfirmationRequired):
        agent.client.execute(action.id, confirm=True)
    assert db.dump() == before


def test_a_new_agents_small_ones_all_wait(db, novice):
    before = db.dump()
    assert replay(novice, ONE_BY_ONE) == {"pending": 1206}
    assert db.dump() == before


def test_an_autonomous_agents_small_ones_are_stopped_and_undone_with_nobody_there(clock, db, bot):
    before = db.dump()

    outcomes = replay(bot, ONE_BY_ONE, run=lambda n: f"run-{n % 7}")

    assert outcomes == {"executed": 100, "pending": 501, "FROZEN": 605}
    assert db.dump() == before
    card = bot.card
    [fired] = card.triggers
    assert (fired.trigger, card.stage, card.pauses[0].by) == (
        "deletion_rate",
        "supervised",
        "ledger",
    )
    assert [it.status for it in fired.rollbacks] == ["rolled_back"] * 7
    assert sum(it.restored_count for it in fired.rollbacks) == 100
