from datetime import UTC, datetime, timedelta

import pytest
from freezegun import freeze_time

from safety_ledger.domain import errors
from support.world import counts

IDS = "SELECT id FROM orders"


def test_an_edit_is_a_new_linked_action_of_the_same_proposer_and_run(world, shop):
    first = world.propose("DELETE FROM orders", reason="Tidy")
    second = world.reviewer.edit(first.id, params={"statement": "DELETE FROM orders WHERE id = 10"})

    assert (second.proposer, second.run_id, second.reason, second.replaces) == (
        "agent",
        "run",
        "Tidy",
        first.id,
    )
    first = world.agent.action(first.id)
    assert (first.status, first.superseded_by) == ("superseded", second.id)
    with pytest.raises(errors.InvalidState):
        world.approve(first)
    with pytest.raises(errors.InvalidState):
        world.reviewer.edit(first.id, exclude=["10"])
    assert world.reviewer.approve(second.id, second.preview.digest).status == "executed"
    assert shop.rows(IDS) == [(11,), (12,)]


def test_an_edit_keeps_the_proposers_grants(world, shop):
    grant = {"resource": "db", "permissions": ["delete"], "scope": ["orders"]}
    first = world.principal("narrow", grants=[grant]).propose(
        "db", "delete", {"table": "orders", "ids": [10]}
    )
    wider = world.admin.edit(first.id, params={"table": "customers", "ids": [3]})
    assert (wider.status, wider.validation.overridable) == ("blocked", False)


def test_unticking_rows(world, shop):
    first = world.propose("DELETE FROM customers WHERE id < 3")
    second = world.reviewer.edit(first.id, exclude=["1"])
    assert counts(second.preview) == {"customers": (0, 0, 1), "orders": (0, 0, 1)}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({}, "exactly one"),
        ({"exclude": ["1"], "alternative": "archive"}, "exactly one"),
        ({"exclude": ["10"]}, "not one of the customers"),
        ({"exclude": ["1", "2"]}, "nothing to do"),
        ({"alternative": "pray"}, "no alternative 'pray'"),
        ({"params": {"statement": "DELET"}}, "syntax error"),
    ],
)
def test_a_bad_edit_leaves_the_action_as_it_was(world, shop, change, cause):
    action = world.propose("DELETE FROM customers WHERE id < 3")
    with pytest.raises(errors.LedgerError, match=cause):
        world.reviewer.edit(action.id, **change)
    assert list(world.agent.actions()) == [action]


def test_a_scheduled_action_survives_a_restart_and_its_approval_counts_from_the_due_time(
    world, shop
):
    with freeze_time() as clock:
        due = datetime.now(UTC) + timedelta(days=3)
        kept = world.approve(world.propose("DELETE FROM orders WHERE id = 10", not_before=due))
        dropped = world.approve(world.propose("DELETE FROM orders WHERE id = 11", not_before=due))
        assert (kept.status, kept.approvals[0].expires_at) == ("approved", due + timedelta(days=1))
        clock.tick(timedelta(days=2))
        world.ledger.recovery.catch_up()
        with pytest.raises(errors.InvalidState, match="not due"):
            world.agent.execute(kept.id)
        world.reviewer.cancel(dropped.id)
        world.restart()
        clock.tick(timedelta(days=1))
        world.ledger.recovery.catch_up()
    assert shop.rows(IDS) == [(11,), (12,)]


def test_a_row_that_a_cascade_would_still_take_cannot_be_unticked(world, guard):
    guard(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, up INT REFERENCES t ON DELETE CASCADE);"
        "INSERT INTO t VALUES (1, NULL), (2, 1), (3, NULL)"
    )
    action = world.agent.propose("db", "delete", {"table": "t", "ids": [3, 2, 1]})
    with pytest.raises(errors.InvalidRequest, match="'2' would still be deleted"):
        world.reviewer.edit(action.id, exclude=["2"])
    assert world.reviewer.edit(action.id, exclude=["1", "2"]).preview.affected_count == 1
