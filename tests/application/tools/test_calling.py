"""A tool call in the ledger's own process."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from freezegun import freeze_time

from safety_ledger.application.requests import Proposal
from safety_ledger.application.tools.messages import Report
from safety_ledger.domain import errors
from safety_ledger.domain.grants import EVERYTHING

DONE = Report(outcome="done", result={"booking": 1}, undo_data=1)


@pytest.fixture
def store_url(each_store):
    return each_store


@pytest.fixture
def call(world):
    world.admin.add_resource("app", "caller://")
    world.principal("bot", grants=[EVERYTHING], stage="autonomous").register_handler(
        "app", ["book"]
    )

    def call(work, tool="book", resource="app", **more):
        proposal = Proposal(
            resource=resource, operation=tool, params={"room": 7}, run_id="run", **more
        )
        return world.ledger.calling.call(world.ledger.services.caller_named("bot"), proposal, work)

    return call


def never():
    pytest.fail("The work was done.")


def test_the_claim_is_on_record_before_the_work_and_the_result_after(world, call):
    during = []
    action = call(lambda: during.extend(world.event_types(run_id="run")) or DONE)
    assert during[-1] == "action.execution_started"
    shown = world.reviewer.action(action.id)
    assert (action.status, shown.status, shown.result.output) == (*["executed"] * 2, DONE.result)
    request = world.ledger.handlers.request_for(action)
    assert (request.arguments, request.undo_data, request.reported) == ({"room": 7}, 1, True)


def test_what_needs_a_person_is_not_done(world, call):
    action = call(never, "send")
    assert action.status == "pending"
    world.approve(world.reviewer.action(action.id))
    assert world.client("bot").claim(action.id).status == "executing"


def test_what_is_not_due_frozen_or_not_a_callers_tool_is_not_done(world, call, shop):
    later = world.ledger.services.now() + timedelta(hours=1)
    assert call(never, not_before=later).status == "approved"
    with pytest.raises(errors.InvalidRequest, match="executes actions on 'db' itself"):
        call(never, resource="db")
    world.reviewer.freeze("An incident.")
    with pytest.raises(errors.Frozen):
        call(never)


def test_work_that_raises_is_unknown_and_a_person_settles_it(world, call):
    with pytest.raises(ZeroDivisionError):
        call(lambda: 1 / 0)
    [action] = world.reviewer.actions(run_id="run")
    assert action.status == "unknown"
    world.reviewer.settle(action.id, took_effect=True, message="It is booked.")
    assert not world.ledger.handlers.request_for(world.ledger.services.action(action.id)).reported


def test_a_report_after_the_claim_has_lapsed_still_counts(world, call):
    def slowly():
        with freeze_time(world.ledger.services.now() + timedelta(days=1)):
            world.ledger.recovery.catch_up()
        return DONE

    assert call(slowly).status == "executed"
    assert world.event_types(run_id="run")[-2:] == ["action.outcome_unknown", "action.executed"]


def test_threads_together_spend_no_more_than_the_budget(world, call):
    world.restart("[oversight.budgets]\nchanged_per_run = 10")
    done = []
    with ThreadPoolExecutor(8) as pool:
        actions = list(pool.map(lambda n: call(lambda: done.append(n) or DONE), range(24)))
    assert len(done) == 10
    assert sorted(it.status for it in actions) == ["executed"] * 10 + ["pending"] * 14


def test_the_record_has_the_arguments_as_they_were_approved(world, call):
    proposal = Proposal(resource="app", operation="book", params={"rooms": [7, 8]})
    bot = world.ledger.services.caller_named("bot")
    action = world.ledger.calling.call(
        bot, proposal, lambda: proposal.params["rooms"].clear() or DONE
    )
    assert world.ledger.handlers.request_for(action).arguments == {"rooms": [7, 8]}
