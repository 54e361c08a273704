"""Real servers, one of them with two workers, share one ledger on PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Barrier
from types import SimpleNamespace

import httpx2
import pytest

from safety_ledger import Client
from support.postgres_server import PASSWORD, PostgresServer
from support.processes import eventually, server
from support.sqlite_oracle import SqliteFile
from support.world import World

pytestmark = pytest.mark.extended

COUNTER = "CREATE TABLE counter (id INTEGER PRIMARY KEY, n INT); INSERT INTO counter VALUES (1, 0);"
BUMP = "UPDATE counter SET n = n + 1"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, database = tmp_path_factory.mktemp("site"), PostgresServer()
    with ExitStack() as stack:
        stack.callback(database.remove)
        store_url = database.new_database()
        environment = World.environment(SimpleNamespace(home=folder / "home", store_url=store_url))
        # Both start on an empty database, so they race to make its tables.
        with ThreadPoolExecutor(2) as pool:
            servers = server(environment), server(environment, "--workers", "2")
            urls = list(pool.map(stack.enter_context, servers))
        world = World(folder / "home", store_url)
        stack.callback(world.close)
        file = SqliteFile(folder / "counter.db", COUNTER)
        world.admin.add_resource("db", file.url)
        yield SimpleNamespace(world=world, urls=urls, file=file, database=database)


def count(site):
    return site.world.admin.query("db", "SELECT n FROM counter")["rows"][0][0]


def race(site, call, callers=6):
    together = Barrier(callers)

    def caller(number):
        with Client(site.urls[number % 2], site.world.tokens["admin"]) as client:
            together.wait()
            return call(client)

    with ThreadPoolExecutor(callers) as pool:
        return list(pool.map(caller, range(callers)))


def test_servers_racing_to_execute_one_action_do_it_once(site):
    before = count(site)
    for turn in range(1, 6):
        action = site.world.approve(site.world.propose(BUMP, run="race", execute="manual"))
        answers = race(site, lambda client, id=action.id: client.execute(id))
        assert {(it.status, it.result.executed_at) for it in answers} == {
            ("executed", answers[0].result.executed_at)
        }
        assert site.world.event_types(action_id=action.id).count("action.execution_started") == 1
        assert count(site) == before + turn


def test_servers_racing_to_roll_back_one_run_do_it_once(site):
    before = count(site)
    for _ in range(5):
        site.world.do(BUMP, run="undo")
    reports = race(site, lambda client: client.rollback("undo"))
    assert {report.status for report in reports} == {"rolled_back"}
    assert sorted(report.restored_count for report in reports) == [0, 0, 0, 0, 0, 5]
    assert site.world.event_types(run_id="undo").count("action.compensation_started") == 5
    assert count(site) == before


def test_servers_ride_out_a_restart_of_the_database(site):
    world, before = site.world, count(site)
    action = world.approve(world.propose(BUMP, run="restart", execute="manual"))
    token = {"Authorization": f"Bearer {world.tokens['admin']}"}
    last = next(world.admin.events(order="newest")).position
    stream = Client(site.urls[0], world.tokens["admin"]).follow_events(after=last - 1)
    assert next(stream).position == last
    site.database.stop("immediate")
    try:
        for url in site.urls:
            refused = httpx2.post(f"{url}/v1/actions/{action.id}/execute", headers=token)
            for answer in (refused, httpx2.get(f"{url}/healthz")):
                assert (answer.status_code, answer.json()["code"]) == (503, "STORE_UNAVAILABLE")
                assert answer.headers["Retry-After"]
                assert PASSWORD not in answer.text
    finally:
        site.database.start()
    assert {it.status for it in race(site, lambda client: client.execute(action.id))} == {
        "executed"
    }
    assert count(site) == before + 1
    assert [next(stream).position for _ in range(2)] == [last + 1, last + 2]
    stream.close()
    assert world.admin.verify().ok


def test_the_metrics_of_calls_add_up_over_workers(site):
    token = {"Authorization": f"Bearer {site.world.tokens['admin']}"}
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: httpx2.get(f"{site.urls[1]}/v1/runs", headers=token), range(40)))
    line = 'request_seconds_count{method="GET",route="/v1/runs",status="200"} 40.0'
    assert eventually(lambda: line in httpx2.get(f"{site.urls[1]}/metrics", headers=token).text, 10)
