"""What the gate does with an opinion that comes late. The adviser's own tests use the real SDK."""

import threading
from datetime import timedelta

import pytest
from freezegun import freeze_time

from safety_ledger.api import root
from safety_ledger.application.actions import second_opinion
from safety_ledger.application.ports.model import ModelFailed
from safety_ledger.domain.rules.opinion import Opinion
from support.processes import eventually
from support.world import ALL

UPDATE = {"table": "customers", "ids": [1], "set": {"n": 1}}
N = "SELECT n FROM customers WHERE id = 1"


class SlowAdviser:
    def __init__(self):
        self.answered, self.level = threading.Event(), None

    def answer(self, level):
        self.level = level
        self.answered.set()

    def opinion(self, case, verdict):
        self.answered.wait(200)
        if self.level is None:
            raise ModelFailed("it refused.")
        return Opinion(level=self.level, risks=(), reasoning="Because.")


@pytest.fixture
def adviser(world, shop, monkeypatch):
    adviser = SlowAdviser()
    monkeypatch.setattr(root, "adviser_from", lambda settings: adviser)
    monkeypatch.setattr(second_opinion, "PATIENCE_SECONDS", 0)
    world.restart()
    return adviser


@pytest.fixture
def free(world, adviser):
    return world.principal(
        "free", grants=[{"resource": "db", "permissions": ALL}], stage="autonomous"
    )


@pytest.mark.parametrize(
    ("level", "status", "held_by"),
    [
        ("approved", "executed", None),
        ("requires_review", "pending", "level"),
        (None, "pending", "model"),
    ],
)
def test_it_waits_and_moves_on_when_the_opinion_arrives(
    world, shop, adviser, free, level, status, held_by
):
    action = free.propose("db", "update", UPDATE)
    assert (action.status, action.held_by, shop.one(N)) == ("pending", "model", 0)

    adviser.answer(level)

    eventually(
        lambda: (
            (it := free.action(action.id)).validation != action.validation and it.status == status
        )
    )
    assert (free.action(action.id).held_by, shop.one(N)) == (held_by, int(status == "executed"))


def test_a_worse_opinion_takes_back_an_approval(world, adviser, free):
    action = world.approve(free.propose("db", "update", UPDATE, execute="manual"))
    adviser.answer("blocked")
    eventually(lambda: free.action(action.id).status == "blocked")
    assert free.action(action.id).approvals == []


def test_an_opinion_lost_with_its_process_is_asked_for_again(
    world, shop, adviser, free, monkeypatch
):
    monkeypatch.setattr(
        "safety_ledger.application.actions.late_opinions.LateOpinions.follow", lambda *_: None
    )
    world.restart()
    action = world.client("free").propose("db", "update", UPDATE)
    adviser.answer("approved")
    with freeze_time(action.proposed_at + timedelta(minutes=6)):
        world.ledger.recovery.ask_lost_opinions_again()
    assert shop.one(N) == 1


def test_a_schema_change_is_asked_about_again_with_the_same_facts(
    world, shop, adviser, monkeypatch
):
    monkeypatch.setattr(
        "safety_ledger.application.actions.late_opinions.LateOpinions.follow", lambda *_: None
    )
    cases, opinion = [], adviser.opinion
    adviser.opinion = lambda case, verdict: cases.append(case) or opinion(case, verdict)
    agent = world.principal("owner", grants=[{"resource": "db", "permissions": [*ALL, "schema"]}])
    action = agent.propose("db", "sql", {"statement": "ALTER TABLE customers DROP COLUMN n"})
    eventually(lambda: cases)
    adviser.answer("blocked")
    with freeze_time(action.proposed_at + timedelta(minutes=6)):
        world.ledger.recovery.ask_lost_opinions_again()
    first, again = cases
    assert (agent.action(action.id).status, again.facts) == ("blocked", first.facts)
