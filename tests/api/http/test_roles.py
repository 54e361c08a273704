"""Every route of a server, with every role and with none, against the table in roles.txt."""

import hmac
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from safety_ledger.api import drill
from safety_ledger.api.server.app import create_app
from safety_ledger.api.server.metrics import add_metrics
from support.gemini_server import GeminiServer
from support.sample_calls import Things, sample_for
from support.stored_ledgers import ARCHIVES, StoredLedger

CALLERS = (None, "stranger", "agent", "auditor", "reviewer", "admin")
GROUPS = {
    "anyone": CALLERS,
    "owner": ("agent",),
    "agents": ("agent", "stranger"),
    "people": ("reviewer", "auditor", "admin"),
    "deciders": ("reviewer", "admin"),
    "admin": ("admin",),
}
ROWS = map(str.split, Path(__file__).with_name("roles.txt").read_text().splitlines())
MAY = {
    " ".join(row[:2]): {caller for group in row[2:] for caller in GROUPS[group]}
    for row in ROWS
    if row and row[0] != "#"
}
ADMITTED_TO_A_REFUSAL = {
    "POST /v1/agents/{name}/promote": "not yet eligible",
    "POST /v1/resources/script": "needs no",
}


class ResourceConfig:
    def __init__(self, world, app, client):
        self.world, self.app, self._client = world, app, client

    def prepare(self, route):
        return route, *sample_for(route).on(route, Things(self.world))

    def call(self, caller, route, path, query, body):
        """The answer, and the events that the call recorded."""
        token, method = self.world.tokens.get(caller, ""), route.split()[0]
        self._client.cookies.clear()
        if path.startswith(("/v1/", "/mcp", "/metrics")):
            headers = {"Accept": "application/json, text/event-stream"}
            options = {"json": body}
            headers |= {"Authorization": f"Bearer {token}"} if token else {}
        else:
            secret = self.world.ledger.sessions.begin(token) if token else ""
            headers = {"Accept": "application/json", "Cookie": f"sl_session={secret}"}
            csrf = hmac.new(secret.encode(), b"form", "sha256").hexdigest()
            options = {"data": {"csrf": csrf, "token": token, **(body or {})}}
        log = self.world.ledger.store.log
        before = log.size()
        answer = self._client.request(method, path, params=query, headers=headers, **options)
        if not (added := log.size() - before):
            return answer, []
        newest = self.world.admin.get("/v1/audit/events", order="newest", limit=added)
        return answer, newest["items"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with (
        pytest.MonkeyPatch.context() as patch,
        closing(StoredLedger(ARCHIVES[-1], tmp_path_factory.mktemp("roles"), patch)) as world,
    ):
        patch.setattr(drill, "RECORDS", 1)
        world.principal("stranger")
        world.ledger = replace(world.ledger, periodic_jobs=())
        add_metrics(app := create_app(world.ledger), world.ledger)
        with TestClient(app, follow_redirects=False) as client:
            yield ResourceConfig(world, app, client)


@pytest.fixture
def model(monkeypatch):
    with GeminiServer(monkeypatch):
        yield


def test_the_table_has_every_route(site):
    def methods(route):
        declared = getattr(route, "methods", None)
        return declared - {"HEAD"} if declared else ["POST" if "mcp" in route.path else "GET"]

    routes = {f"{method} {it.path_format}" for it in site.app.routes for method in methods(it)}
    assert routes == MAY.keys()


@pytest.mark.parametrize("route", MAY)
def test_only_those_in_the_table_may(site, route, request):
    if route == "POST /v1/coordinations":
        request.getfixturevalue("model")
    call, owners_work = site.prepare(route), Things(site.world).past.id
    for caller in (it for it in CALLERS if it not in MAY[route]):
        answer, events = site.call(caller, *call)
        assert {it["type"] for it in events} <= {"refusal.recorded"}, caller
        if route == "POST /decide" and answer.is_success:  # It lists each refusal on its page.
            assert [it["data"]["code"] for it in events] in (["FORBIDDEN"], ["SELF_APPROVAL"])
        else:
            # To an agent, what is another's does not exist.
            expected = {None: [401], "stranger": [403, 404], "agent": [403, 404]}.get(caller, [403])
            assert answer.status_code in expected, (caller, answer.text)

    for caller in (it for it in CALLERS if it in MAY[route]):
        answer, events = site.call(caller, *call)
        if cause := ADMITTED_TO_A_REFUSAL.get(route):
            assert cause in answer.json()["detail"]
        else:
            assert answer.status_code < 400, (caller, answer.text)
            assert "refusal.recorded" not in [it["type"] for it in events], caller
        if caller == "stranger":
            assert owners_work not in answer.text
        if events or "{code}" in route:
            call = site.prepare(route)
