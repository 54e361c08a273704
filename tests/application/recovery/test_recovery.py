from datetime import UTC, datetime, timedelta

from freezegun import freeze_time

from safety_ledger.application.actions.execute import Execution
from support.faults import at_step


def test_an_unforeseen_error_in_one_action_does_not_hold_up_the_next(world, shop, caplog):
    def fault():
        raise KeyError

    due = datetime.now(UTC) + timedelta(hours=1)
    for number in (1, 2):
        world.approve(world.propose(f"INSERT INTO other (id) VALUES ({number})", not_before=due))
    with freeze_time(due), at_step(1, [(Execution, "execute_in_background")], fault):
        world.ledger.recovery.catch_up()
    assert shop.one("SELECT count(*) FROM other") == 1
    assert [record.exc_info[0] for record in caplog.records if record.exc_info] == [KeyError]
