from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from safety_ledger.application.ports.clock import Clock
from safety_ledger.domain.errors import Forbidden
from support.world import ALL

DAY_ONE = datetime.now(UTC).replace(hour=9, minute=0, second=0, microsecond=0) - timedelta(days=3)
NO_WIPING = '[[checker.rules]]\nname = "no-wiping"\nchanges = ["deleted"]\nlevel = "blocked"'


@pytest.fixture
def time_is(monkeypatch):
    """Stops the ledger's clock, and no other."""

    @contextmanager
    def time_is(moment):
        clock = SimpleNamespace(now=moment)
        with monkeypatch.context() as patch:
            patch.setattr(Clock, "now", lambda _: clock.now)
            yield clock

    return time_is


@pytest.fixture
def story(world, shop, time_is):
    """Two agents over two days. `at(minutes)` is a moment of it."""

    def at(minutes):
        return DAY_ONE + timedelta(minutes=minutes)

    world.restart(NO_WIPING)
    other = world.principal("other", "agent", [{"resource": "db", "permissions": ALL}])
    with time_is(at(0)) as clock:
        rename = world.propose("UPDATE customers SET name = 'uno' WHERE id = 1", reason="Spanish")
        clock.now = at(2)
        world.reviewer.approve(rename.id, rename.preview.digest, message="Fine by me")
        clock.now = at(10)
        wipe = world.propose("DELETE FROM customers", reason="Start afresh")
        assert wipe.status == "blocked"
        clock.now = at(14)
        world.admin.approve(wipe.id, wipe.preview.digest, message="Agreed", override=True)
        clock.now = at(20)
        assert world.roll_back(only=wipe.id).restored_count == 6

        clock.now = at(24 * 60)
        drop = world.propose("DROP TABLE orders", run="second")
        theirs, waiting = (
            other.propose("db", "sql", {"statement": statement}, run_id="theirs")
            for statement in (
                "UPDATE customers SET n = 5 WHERE id = 1",
                "INSERT INTO other VALUES (1, '')",
            )
        )
        world.reviewer.reject(theirs.id, "No")
        with pytest.raises(Forbidden):
            world.agent.approve(waiting.id, waiting.preview.digest)
        with pytest.raises(Forbidden):
            world.agent.approve(drop.id, "none")
    ids = {"rename": rename, "wipe": wipe, "drop": drop, "theirs": theirs, "waiting": waiting}
    names = {action.id: name for name, action in ids.items()}
    return SimpleNamespace(at=at, other=other, names=names, **ids)
