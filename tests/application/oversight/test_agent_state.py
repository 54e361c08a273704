"""Freezes, stages, allowances and grants are changed only from the state that was seen."""

import pytest

from safety_ledger.api.cli.freezes import unfreeze
from safety_ledger.api.cli.session import Session
from safety_ledger.domain import errors
from support.processes import cli


def test_a_freeze_that_is_gone_does_not_take_a_newer_one_with_it(world):
    old = world.admin.freeze("The first")
    world.admin.unfreeze("Over")
    new, other = world.reviewer.freeze("The second"), world.reviewer.freeze("The third")
    with pytest.raises(errors.InvalidState, match=r"Already lifted, by admin.*still stands"):
        world.admin.unfreeze("Over", freeze_ids=[old.id, new.id])
    with pytest.raises(errors.InvalidRequest, match="another resource or principal"):
        world.admin.unfreeze("Over", principal="agent", freeze_ids=[new.id])

    assert cli("unfreeze", "--id", new.id, env=world.environment("admin")).returncode == 0
    assert [it.id for it in world.admin.freezes()] == [other.id]


def test_a_freeze_that_is_declared_during_the_question_stays(world, monkeypatch):
    world.admin.freeze("The first")
    monkeypatch.setenv("SAFETY_LEDGER_HOME", str(world.home))
    monkeypatch.setattr(Session, "will_ask", lambda *_, **__: True)
    monkeypatch.setattr(Session, "confirm", lambda *_, **__: world.admin.freeze("The second"))
    unfreeze()
    assert [it.reason for it in world.admin.freezes()] == ["The second"]


@pytest.mark.parametrize(
    ("meanwhile", "told"),
    [
        (lambda it: it.complain("agent", "Rude", severe=True), "admin made a severe complaint"),
        (lambda it: it.set_stage("agent", "supervised", "No"), "from monitored to supervised"),
        (lambda it: it.pause_agent("agent", "Wait"), "admin paused it: Wait"),
        (lambda it: it.declare_model("agent", "other"), "another model"),
    ],
    ids=["complaint", "stage", "pause", "model"],
)
def test_nothing_is_decided_on_a_report_card_that_is_out_of_date(world, meanwhile, told):
    seen = world.admin.set_stage("agent", "monitored", "Good").state
    now = meanwhile(world.admin)
    for decide in (
        lambda seen: world.admin.promote("agent", seen=seen),
        lambda seen: world.admin.review_agent("agent", seen=seen),
        lambda seen: world.admin.resume_agent("agent", "Go", seen=seen),
        lambda seen: world.admin.set_stage("agent", "autonomous", "Better", seen=seen),
    ):
        with pytest.raises(errors.InvalidState, match=told):
            decide(seen)
    assert world.admin.report_card("agent").state == now.state
    assert decide(now.state).stage == "autonomous"


def test_an_agents_own_work_does_not_outdate_its_report_card(world, shop):
    seen = world.admin.pause_agent("agent", "Wait").state
    seen = world.admin.resume_agent("agent", "Go", seen=seen).state
    world.do("DELETE FROM orders WHERE id = 10")
    world.reviewer.rate("agent", 5)
    raised = cli(
        "agent", "stage", "agent", "monitored", "--seen", seen, env=world.environment("admin")
    )
    assert raised.returncode == 0
    again = cli(
        "agent", "stage", "agent", "autonomous", "--seen", seen, env=world.environment("admin")
    )
    assert (again.returncode, "from supervised to monitored" in again.stderr) == (1, True)


def test_another_persons_allowance_is_neither_replaced_nor_withdrawn_unseen(world, shop):
    world.propose("DELETE FROM orders WHERE id = 10")
    seen = world.admin.get_run("run").state
    world.admin.allow("run", 5, seen=seen)
    with pytest.raises(errors.InvalidState, match="admin gave it an allowance of 5"):
        world.reviewer.allow("run", 500, seen=seen)
    with pytest.raises(errors.InvalidState):
        world.reviewer.withdraw_allowance("run", seen=seen)
    assert world.admin.allowance("run").items == 5


def test_grants_that_were_taken_away_do_not_come_back_with_an_old_list(world):
    was = world.agent.me()
    world.admin.set_grants("agent", [], seen=was.state)
    with pytest.raises(errors.InvalidState, match="It now has none"):
        world.admin.set_grants("agent", was.grants, seen=was.state)
