"""A real server, a real PostgreSQL, and agents that send far more than their share."""

import json
import select
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection

import httpx2
import psycopg
import pytest

from safety_ledger import Client, RateLimited, ResourceUnavailable
from safety_ledger.application.limits.shares import Holder, working_for
from support.postgres_server import database_for
from support.processes import eventually, forked_server
from support.world import ALL, World

NOTES = "CREATE TABLE notes (id int PRIMARY KEY, n int); INSERT INTO notes VALUES (1, 0), (2, 0)"
SLEEPERS = "FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
QUERY, SLEEP = "/v1/resources/db/query", {"statement": "SELECT pg_sleep(250)"}
BUMP = {"statement": "UPDATE notes SET n = n + 1 WHERE id = 1"}
SETTINGS = """
[limits]
statement_seconds = {statement_seconds}
lock_wait_seconds = {statement_seconds}
share_wait_seconds = {share_wait_seconds}
waits_per_principal = 3
"""


class Site:
    def __init__(self, world, url, database, cleanup):
        self.world, self.url, self.database, self._cleanup = world, url, database, cleanup
        self.http = cleanup.enter_context(httpx2.Client(base_url=url, timeout=60))

    def client(self, name):
        return self._cleanup.enter_context(Client(self.url, self.world.tokens[name], timeout=60))

    def send(self, name, path, body=None, times=1):
        """Requests whose answers are not waited for."""
        headers = {
            "Authorization": f"Bearer {self.world.tokens[name]}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }
        sent = [HTTPConnection(self.url.removeprefix("http://"), timeout=60) for _ in range(times)]
        for it in sent:
            self._cleanup.enter_context(closing(it))
            it.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        return sent

    def sleepers(self):
        return self.database.execute(f"SELECT count(*) {SLEEPERS}").fetchone()[0]

    def bumps(self):
        return self.database.execute("SELECT n FROM notes WHERE id = 1").fetchone()[0]

    def wake_all(self):
        self.database.execute(f"SELECT pg_cancel_backend(pid) {SLEEPERS}")
        return not self.sleepers()

    def require_room_to_stop_and_undo(self):
        reviewer = self.client("reviewer")
        assert self.http.get("/healthz").status_code == 200
        assert reviewer.freeze("A flood").still_executing == []
        assert (self.bumps(), reviewer.rollback("run").status, self.bumps()) == (
            1,
            "rolled_back",
            0,
        )
        self.http.post("/sign-in", data={"token": self.world.tokens["reviewer"]})
        assert "A flood" in self.http.get("/").text


def answered(sent, count):
    """The first `count` answers."""

    def ready():
        poll = select.poll()
        for it in sent:
            poll.register(it.sock, select.POLLIN)
        found = dict(poll.poll(0))
        return len(found) >= count and [it for it in sent if it.sock.fileno() in found]

    return [it.getresponse() for it in eventually(ready)]


def outcomes(replies):
    return Counter(
        (it.status, json.load(it)["code"], bool(it.headers["Retry-After"])) for it in replies
    )


@pytest.fixture
def start(request, postgres, tmp_path, store_url):
    @contextmanager
    def start(statement_seconds=280, share_wait_seconds=0.3):
        limits = {"statement_seconds": statement_seconds, "share_wait_seconds": share_wait_seconds}
        url = database_for(request)
        with ExitStack() as cleanup:
            world = World(tmp_path / "home", store_url, SETTINGS.format_map(limits))
            cleanup.callback(world.close)
            with psycopg.connect(url) as owner:
                owner.execute(NOTES)
                as_superuser = postgres.superuser_url(owner.info.dbname)
            world.admin.add_resource("db", url)
            for name in ("hog", "second", "third", "fourth"):
                world.principal(name, grants=[{"resource": "db", "permissions": ALL}])
            database = cleanup.enter_context(psycopg.connect(as_superuser, autocommit=True))
            address = cleanup.enter_context(forked_server(world.environment()))
            site = Site(world, address, database, cleanup)
            cleanup.callback(eventually, site.wake_all)
            # Calls that are still in the queue then fail, instead of sleeping in their turn.
            cleanup.callback(database.execute, "REVOKE EXECUTE ON FUNCTION pg_sleep FROM PUBLIC")
            yield site

    return start


class TestOnEachStore:
    @pytest.fixture
    def store_url(self, each_store):
        return each_store

    def test_an_agent_that_floods_a_database_gets_429_and_nobody_else_notices(self, start):
        with start() as site:
            first = site.send("hog", QUERY, SLEEP, times=16)
            assert outcomes(answered(first, 12)) == {(429, "RATE_LIMITED", True): 12}
            flood = site.send("hog", QUERY, SLEEP, times=220)

            agent = site.client("agent")
            assert agent.query("db", statement="SELECT 7")["rows"] == [[7]]
            action = agent.propose("db", "sql", BUMP, run_id="run")
            site.client("reviewer").approve(action.id, action.preview.digest)
            site.require_room_to_stop_and_undo()

            assert outcomes(answered(flood, 220)) == {(429, "RATE_LIMITED", True): 220}
            assert site.sleepers() == 4
            assert [(it.state, it.faults) for it in agent.circuits()] == [("closed", 0)]
            assert set(site.world.refusals()) == {("query", "RATE_LIMITED")}
            assert len(site.world.refusals()) < 20
            eventually(site.wake_all)
            assert site.client("hog").query("db", statement="SELECT 7")["rows"] == [[7]]


def fill_the_pool(site):
    for name, total in (("hog", 4), ("second", 6), ("third", 7), ("fourth", 8)):
        site.send(name, QUERY, SLEEP, times=total - site.sleepers())
        eventually(lambda total=total: site.sleepers() == total)


def test_there_is_room_to_stop_and_undo_when_agents_hold_every_thread_and_connection(start):
    with start(share_wait_seconds=280) as site:
        site.world.do(BUMP["statement"])
        fill_the_pool(site)
        assert answered(site.send("hog", QUERY, SLEEP, times=47), 1)[0].status == 429

        def send_more_until_a_newcomer_is_refused():
            newcomer = site.client("agent")
            for number in range(200):
                name = f"more{number}"
                site.world.principal(name, grants=[{"resource": "db", "permissions": ALL}])
                site.send(name, QUERY, SLEEP, times=max(50 - 10 * number, 5))
                newcomer.me()

        with pytest.raises(RateLimited, match="no room for more calls"):
            send_more_until_a_newcomer_is_refused()
        site.require_room_to_stop_and_undo()


def test_mcp_calls_come_out_of_the_same_share(start):
    read = {"name": "read", "arguments": {"resource": "db", "query": SLEEP}}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": read}
    with start() as site:
        site.send("hog", QUERY, SLEEP, times=4)
        eventually(lambda: site.sleepers() == 4)
        result = json.load(site.send("hog", "/mcp", call)[0].getresponse())["result"]
        assert result["isError"]
        assert "your share of the connections" in result["content"][0]["text"]

        eventually(site.wake_all)
        sent = site.send("hog", "/mcp", call, times=8)
        assert outcomes(answered(sent, 5)) == {(429, "RATE_LIMITED", True): 5}
        eventually(lambda: site.sleepers() == 3)
        listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
        assert site.send("agent", "/mcp", listing)[0].getresponse().status == 200


def test_waits_and_streams_have_a_share_which_comes_back_when_the_client_leaves(start):
    with start() as site:
        action = site.world.propose(BUMP["statement"])
        wait = f"/v1/actions/{action.id}/wait?seconds="

        def status(name):
            return site.send(name, f"{wait}0")[0].getresponse().status

        waits = site.send("agent", f"{wait}60", times=5)
        assert outcomes(answered(waits, 2)) == {(429, "RATE_LIMITED", True): 2}
        assert (status("agent"), status("reviewer")) == (429, 200)
        assert site.client("agent").query("db", statement="SELECT 7")["rows"] == [[7]]

        streams = site.send("reviewer", "/v1/audit/stream", times=4)
        replies = answered(streams, 4)
        assert sorted(it.status for it in replies) == [200, 200, 200, 429]
        for it in (*replies, *waits, *streams):
            it.close()
        eventually(lambda: (status("agent"), status("reviewer")) == (200, 200))

        answered(site.send("agent", f"{wait}60", times=4), 1)
        patient, statuses = site.client("agent"), []

        def reject_once_it_is_refused(response):
            statuses.append(response.status_code)
            if statuses == [429]:
                site.world.reviewer.reject(action.id)

        patient._http.event_hooks["response"].append(reject_once_it_is_refused)
        assert (patient.wait(action, 60).status, statuses[0]) == ("rejected", 429)


def test_a_full_pool_opens_no_circuit_and_an_approval_outlasts_it(request, tmp_path):
    url = database_for(request)
    with psycopg.connect(url) as owner:
        owner.execute(NOTES)
    settings = "[limits]\nconnections_per_principal = 1\n[oversight.breaker]\nfaults = 1"
    with closing(World(tmp_path / "home", settings=settings)) as world:
        world.admin.add_resource("db", url)
        action = world.propose(BUMP["statement"])
        world.restart(
            settings.replace("]", "]\nstatement_seconds = 0.2\nlock_wait_seconds = 0.1", 1)
        )
        pool = world.ledger.registry.resource("db")._agents
        with ExitStack() as held:
            for name in ("agent", "other"):
                with working_for(Holder(name)):
                    held.enter_context(pool.connection())
            with pytest.raises(ResourceUnavailable, match=r"busy.*Your approval stands"):
                world.approve(action)
            with pytest.raises(RateLimited, match="your share"):
                world.propose(BUMP["statement"])
            with pytest.raises(RateLimited, match="your share"):
                world.agent.execute(action.id)
        assert [(it.state, it.faults) for it in world.admin.circuits()] == [("closed", 0)]
        world.restart(settings)
        assert world.agent.execute(action.id).status == "executed"
