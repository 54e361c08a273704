from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from email.utils import format_datetime

import pytest

from safety_ledger.api import periodic_jobs
from safety_ledger.api.root import open_ledger
from support.clock import StoppedClock
from support.processes import eventually, forked_server, killed

UPDATE = "UPDATE customers SET n = n + 1 WHERE id = 1"


@pytest.fixture
def clock(monkeypatch):
    return StoppedClock(monkeypatch)


class TestOnEachStore:
    @pytest.fixture
    def store_url(self, each_store):
        return each_store

    def test_history_is_not_replayed_and_a_restart_loses_nothing(self, world, hook, deliver):
        world.admin.freeze("Before there was a destination")
        world.restart(hook.settings())
        world.admin.unfreeze("While no server ran")
        for _ in range(2):
            world.restart()
            deliver()
        assert hook.types == ["freeze.lifted"]

    def test_a_url_that_is_gone_gets_no_more(self, world, receivers, deliver, clock, caplog):
        gone, new = receivers
        world.restart(gone.settings())
        gone.replies.append((410, {}))
        world.admin.freeze("Stop")
        world.admin.unfreeze("Go")
        for _ in range(2):
            deliver()
            clock.tick(3_600)
            deliver()
            world.restart()
        assert gone.types == ["freeze.declared"]
        assert caplog.text.count("answered 410 Gone") == 2
        assert "t0ps3cret" not in caplog.text
        world.restart(new.settings())
        deliver()
        assert new.types == ["freeze.declared", "freeze.lifted"]

    def test_of_several_servers_one_sends_each_notice(self, world, shop, hook, deliver):
        world.restart(hook.settings())
        actions = [world.propose(UPDATE).id for _ in range(8)]
        with open_ledger(world.home, world.store_url) as other, ThreadPoolExecutor() as pool:

            def race():
                list(pool.map(deliver, (world.ledger, other)))
                return len(hook.calls) >= 8

            eventually(race)
            race()
        assert [body["data"]["action_id"] for body in hook.bodies] == actions


def test_links_lead_to_the_server_unless_the_settings_say_otherwise(world, shop, hook):
    world.restart(hook.settings())
    action = world.propose(UPDATE)
    with forked_server(world.environment()) as url:
        eventually(lambda: hook.calls)
    assert hook.bodies[0]["data"]["url"] == f"{url}/actions/{action.id}"


def test_a_server_that_dies_while_sending_is_followed_with_the_same_id(world, hook, deliver):
    world.restart(hook.settings())
    world.admin.freeze("Stop")
    code = "[job() for job in open_ledger().periodic_jobs if job.__name__ == 'deliver']"
    killed(
        world.environment("admin"), code, "infrastructure.notifications.notifier.post", after=True
    )
    deliver()
    deliver()
    assert len(hook.ids) == 2
    assert len(set(hook.ids)) == 1


def test_pauses_double_survive_a_restart_and_keep_the_order(world, hook, deliver, clock):
    world.restart(hook.settings())
    hook.replies += [(500, {}), (302, {"Location": hook.url}), (429, {"Retry-After": "90"})]
    world.admin.freeze("Stop")
    world.admin.unfreeze("Go")
    deliver()
    for tries, pause in enumerate((5, 10, 90), start=1):
        world.restart()
        clock.tick(pause - 1)
        deliver()
        assert len(hook.calls) == tries
        clock.tick(1)
        deliver()
    assert hook.types == ["freeze.declared"] * 4 + ["freeze.lifted"]
    assert len(set(hook.ids)) == 2


def test_retry_after_can_be_a_date_or_nonsense(world, hook, deliver, clock):
    world.restart(hook.settings())
    clock.now = clock.now.replace(microsecond=0)
    later = format_datetime(clock.now + timedelta(seconds=120), usegmt=True)
    hook.replies += [(503, {"Retry-After": later}), (503, {"Retry-After": "soon"})]
    world.admin.freeze("Stop")
    for seconds, calls in ((0, 1), (119, 1), (1, 2), (9, 2), (1, 3)):
        clock.tick(seconds)
        deliver()
        assert len(hook.calls) == calls


def test_a_notice_that_is_refused_or_too_old_gives_way(world, hook, deliver, caplog, clock):
    world.restart(hook.settings())
    hook.replies += [(400, {})] * 3 + [(503, {})]
    world.admin.freeze("Stop")
    world.admin.unfreeze("Go")
    for _ in range(3):
        deliver()
        clock.tick(60)
    assert hook.types == ["freeze.declared"] * 3 + ["freeze.lifted"]
    clock.tick(73 * 3_600)
    world.admin.freeze("Again")
    deliver()
    assert hook.types[4:] == ["freeze.declared"]
    assert caplog.text.count("is dropped") == 2


def test_a_destination_that_hangs_holds_up_no_other_and_no_action(world, shop, receivers):
    hanging, working = receivers
    hanging.may_answer.clear()
    world.restart(hanging.settings("a", "timeout_seconds = 25") + working.settings("b"))
    with periodic_jobs.running(world.ledger.periodic_jobs):
        action = world.propose(UPDATE)
        eventually(lambda: hanging.calls and working.calls)
        assert world.approve(action).status == "executed"
        world.roll_back()
        eventually(lambda: len(working.calls) == 2)
        assert set(hanging.types) == {"action.waiting"}
        hanging.may_answer.set()
        eventually(lambda: "rollback.finished" in hanging.types)


def test_a_destination_that_is_down_gets_its_notice_later(world, hook, deliver, caplog, clock):
    settings = hook.settings()
    world.restart(settings.replace("http://", "https://"))
    world.admin.freeze("Stop")
    deliver()
    assert "cannot be reached" in caplog.text
    world.restart(settings)
    clock.tick(5)
    deliver()
    assert hook.types == ["freeze.declared"]
