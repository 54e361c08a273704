from unittest import mock

import pytest

from safety_ledger.application.rollback.compensate import Compensation
from safety_ledger.application.rollback.plan import Planner
from support.faults import at_step


@pytest.mark.parametrize(
    "moment", [(Planner, "plan"), (Compensation, "carry_out")], ids=["plan", "undo"]
)
def test_a_rollback_that_another_server_takes_over_is_still_answered(world, shop, moment):
    """A server whose lease's connection drops seems dead until it has connected again."""

    def take_over():
        with mock.patch.object(world.ledger.store.leases, "is_live", return_value=False):
            world.ledger.recovery.catch_up()

    before = shop.dump()
    world.do("UPDATE customers SET n = n + 1 WHERE id = 1")
    with at_step(1, [moment], take_over):
        report = world.roll_back()
    assert (report.status, shop.dump()) == ("rolled_back", before)
