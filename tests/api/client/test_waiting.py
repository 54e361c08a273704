import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx2
import pytest

from safety_ledger import Client, NoAnswer, NotFound
from safety_ledger.api.client import waiting
from safety_ledger.api.http import action_watcher
from safety_ledger.api.mcp.routes import AsyncInProcess
from safety_ledger.api.root import open_ledger
from support.processes import eventually, free_port
from support.served import BUMP


@pytest.fixture
def store_url(each_store):
    return each_store


@pytest.fixture
def looks(monkeypatch):
    """The status that the route saw, each time that it looked at an action."""
    seen = []

    def is_waiting(action, **how):
        seen.append(action.status)
        return waiting.is_waiting(action, **how)

    monkeypatch.setattr("safety_ledger.api.http.waiting.is_waiting", is_waiting)
    monkeypatch.setattr(waiting, "POLL_SECONDS", 60)
    return seen


class Counting(httpx2.HTTPTransport):
    def __init__(self, refuses=0):
        super().__init__()
        self.refuses, self.sent = refuses, 0

    def handle_request(self, request):
        self.sent += 1
        if self.sent <= self.refuses:
            raise httpx2.ConnectError("refused")
        return super().handle_request(request)


@pytest.mark.parametrize("events_at_once", [2_000, 1])
def test_a_decision_on_another_server_wakes_the_wait(
    world, shop, looks, monkeypatch, events_at_once
):
    monkeypatch.setattr(action_watcher, "EVENTS_AT_ONCE", events_at_once)
    action = world.propose("UPDATE customers SET n = 1 WHERE id = 3")
    with open_ledger(world.home, world.store_url) as other, ThreadPoolExecutor() as threads:
        waited = threads.submit(AsyncInProcess(other).client(world.tokens["agent"]).wait, action)
        eventually(lambda: looks)
        world.approve(action)
        assert waited.result().status == "executed"
    # The route does not ask `is_waiting` once its time is up, so this look was a wake-up.
    assert (looks[0], looks[-1], looks.count("pending")) == ("pending", "executed", 1)


def test_many_more_can_wait_than_there_are_threads(world, shop, looks):
    action = world.propose("UPDATE customers SET n = 1 WHERE id = 3")
    client = AsyncInProcess(world.ledger).client(world.tokens["agent"])

    async def crowd():
        before = threading.active_count()
        waits = [asyncio.create_task(client.wait_async(action)) for _ in range(30)]
        await asyncio.to_thread(eventually, lambda: len(looks) == 30)
        assert threading.active_count() - before < 16
        await asyncio.to_thread(world.reviewer.reject, action.id)
        return await asyncio.gather(*waits)

    assert {it.status for it in asyncio.run(crowd())} == {"rejected"}


def test_a_wait_is_one_request_and_ends_with_the_action_as_it_stands(scene):
    action, network = scene.agent.propose(scene.db, "sql", BUMP), Counting()
    client = Client(scene.url, scene.token("agent"), transport=network)
    assert (client.wait(action, 0.5).status, network.sent) == ("pending", 1)


def test_a_wait_follows_an_edit(scene):
    action = scene.agent.propose(scene.db, "sql", BUMP)
    params = {"statement": "UPDATE notes SET n = 5 WHERE id = 2"}
    scene.approve(scene.world.reviewer.edit(action.id, params=params))
    waited = asyncio.run(scene.agent.wait_async(action.id))
    assert (waited.status, waited.replaces, waited.params) == ("executed", action.id, params)


def test_a_block_ends_the_wait_unless_an_override_is_expected(scene):
    action = scene.agent.propose(scene.db, "sql", {"statement": "DELETE FROM notes"})
    assert scene.agent.wait(action).status == "blocked"
    network = Counting()
    client = Client(scene.url, scene.token("agent"), transport=network)
    with ThreadPoolExecutor() as threads:
        waited = threads.submit(client.wait, action, for_override=True)
        eventually(lambda: network.sent)
        scene.approve(action)
        assert waited.result().status == "executed"


@pytest.mark.parametrize(
    "how", [{"execute": "manual"}, {"not_before": datetime.now(UTC) + timedelta(hours=9)}]
)
def test_an_approval_ends_the_wait_when_nothing_is_about_to_run(scene, how):
    action = scene.approve(scene.agent.propose(scene.db, "sql", BUMP, **how))
    assert scene.agent.wait(action).status == "approved"


def test_a_wait_outlasts_an_outage_but_not_a_wrong_address(scene, monkeypatch):
    monkeypatch.setattr(waiting, "OUTAGE_PAUSE_SECONDS", 0)
    action = scene.approve(scene.agent.propose(scene.db, "sql", BUMP))
    client = Client(scene.url, scene.token("agent"), transport=Counting(refuses=8))
    assert client.wait(action).status == "executed"
    with pytest.raises(NoAnswer):
        Client(f"http://127.0.0.1:{free_port()}", "token").wait(action.id)


def test_an_agent_cannot_wait_on_another_agents_action(scene):
    with pytest.raises(NotFound):
        scene.trusted.wait(scene.agent.propose(scene.db, "sql", BUMP))


@pytest.mark.parametrize("seconds", ["61", "-1", "nan", "soon"])
def test_the_length_of_one_poll_is_bounded(scene, seconds):
    answer = scene.world.http("agent").get(f"/v1/actions/any/wait?seconds={seconds}")
    assert (answer.status_code, answer.json()["code"]) == (422, "INVALID_REQUEST")


def test_a_wait_outlasts_an_outage_of_the_store(scene, monkeypatch):
    monkeypatch.setattr(waiting, "OUTAGE_PAUSE_SECONDS", 0)
    action = scene.trusted.propose(scene.db, "sql", BUMP)
    answers = [
        httpx2.Response(503, json={"code": "STORE_UNAVAILABLE", "detail": "It is restarting."}),
        httpx2.Response(200, json=action.model_dump(mode="json")),
    ]
    flaky = Client(scene.url, "token", transport=httpx2.MockTransport(lambda _: answers.pop(0)))
    assert flaky.wait(action) == action
