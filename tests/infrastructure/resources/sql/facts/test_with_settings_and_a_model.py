"""Users' rules and Gemini, through the gate."""

import pytest

from support.gemini_server import GeminiServer, answer, opinion
from support.world import ALL

ONE_ROW = {"statement": "UPDATE customers SET n = 1 WHERE id = 1"}
HIGH = {"category": "compliance", "severity": "high", "description": "Tax", "affected_count": 2}


def unattended(world):
    return world.principal(
        "free", "agent", [{"resource": "*", "permissions": ALL}], stage="autonomous"
    )


def test_a_rule_holds_an_action_for_two_approvers(world, shop):
    world.restart("[[checker.rules]]\nname = 'pair'\ncollections = 'cust*'\napprovers = 2")
    action = unattended(world).propose("db", "sql", ONE_ROW)
    assert world.reviewer.approve(action.id, action.preview.digest).status == "pending"
    assert world.admin.approve(action.id, action.preview.digest).status == "executed"


def test_scratch_data_is_cleared_unattended(world, shop):
    world.restart("[[checker.rules]]\nname = 'tmp'\ncollections = 'orders'\nscratch = true")
    action = unattended(world).propose("db", "sql", {"statement": "DELETE FROM orders"})
    assert (action.status, shop.one("SELECT count(*) FROM orders")) == ("executed", 0)


@pytest.mark.parametrize(
    ("reply", "statement", "status", "said"),
    [
        (answer(opinion()), ONE_ROW["statement"], "executed", "Nothing to add"),
        (answer(opinion()), "DELETE FROM orders", "pending", "no real filter"),
        (answer(opinion(risks=[HIGH])), ONE_ROW["statement"], "pending", "The model adds"),
        (answer(opinion(risks=[HIGH])), "DELETE FROM orders WHERE id < 12", "blocked", "adds"),
        (answer(opinion(), "SAFETY"), ONE_ROW["statement"], "pending", "refused"),
    ],
)
def test_the_model_can_only_tighten(world, shop, monkeypatch, reply, statement, status, said):
    monkeypatch.setattr("safety_ledger.application.actions.second_opinion.PATIENCE_SECONDS", 120)
    with GeminiServer(monkeypatch) as gemini:
        gemini.reply = reply
        world.restart()
        action = unattended(world).propose("db", "sql", {"statement": statement})
    assert action.status == status
    assert said in action.validation.reasoning
