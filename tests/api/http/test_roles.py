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
from support.world import ALL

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
    "GET /sign-in/oidc": "no [console.oidc]",
    "GET /sign-in/oidc/callback": "another browser",
}
LISTS = {
    *(
        f"GET /v1/{it}"
        for it in ("actions", "runs", "resources", "principals", "freezes", "agents")
    ),
    *(f"GET /v1/{it}" for it in ("triggers", "circuits", "resources/{name}/compensations")),
    *(f"GET /v1/audit/{it}" for it in ("events", "events-in-words", "stream", "totals", "export")),
    *(f"GET /{it}" for it in ("", "pulse", "runs", "freezes", "agents", "audit", "audit/export")),
    "GET /audit/item",
}
ABOUT_NO_RESOURCE = {
    *("GET /v1/me", "GET /v1/teams", "GET /v1/drills", "POST /v1/drills", "POST /sign-in"),
    *(f"GET /v1/audit/{it}" for it in ("key", "checkpoint", "inclusion", "consistency")),
    *(f"POST {it}/audit/{step}" for it in ("", "/v1") for step in ("checkpoint", "verify")),
    "POST /sign-out",
}
BEYOND_THE_INSIDER = {
    *(it for it in MAY if "/agents/{name}" in it or "/principals/{name}" in it),
    *(f"GET /v1/{it}/{{run_id}}" for it in ("sweeps", "plans", "coordinations")),
    *("GET /v1/coordinations/{run_id}/log", "GET /coordination-logs/{run_id}", "GET /metrics"),
    *("POST /v1/allowances", "POST /allowance", "POST /v1/runs/{run_id}/resume", "POST /resume"),
    *("POST /v1/freeze", "POST /freeze"),
}
"""They are about an agent that has a grant on every resource, or about a new resource or agent."""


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
        closing(StoredLedger(ARCHIVES[0], tmp_path_factory.mktemp("roles"), patch)) as world,
    ):
        patch.setattr(drill, "RECORDS", 1)
        world.principal("stranger")
        world.admin.add_resource("elsewhere", "caller://")
        for name, resources in (
            ("outsider", ["elsewhere"]),
            ("insider", ["db", "crm", "files", "app"]),
        ):
            grants = [{"resource": it, "permissions": ALL} for it in resources]
            world.principal(name, "reviewer", grants)
        world.ledger = replace(world.ledger, periodic_jobs=())
        add_metrics(app := create_app(world.ledger), world.ledger)
        with TestClient(app, follow_redirects=False) as client:
            yield ResourceConfig(world, app, client)


@pytest.fixture
def model(monkeypatch):
    with GeminiServer(monkeypatch):
        yield


@pytest.mark.parametrize(
    "route", [it for it in MAY if "reviewer" in MAY[it] and None not in MAY[it]]
)
def test_a_person_with_grants_keeps_within_them(site, route, request):
    """The owner's work is within one reviewer's grants, and outside the other's."""
    if route == "POST /v1/coordinations":
        request.getfixturevalue("model")
    call, things = site.prepare(route), Things(site.world)
    answer, events = site.call("outsider", *call)
    assert answer.status_code < 500, answer.text
    if route not in ABOUT_NO_RESOURCE:
        assert {it["type"] for it in events} <= {"refusal.recorded"}
    if answer.status_code < 400:
        assert route in ABOUT_NO_RESOURCE | LISTS, answer.text
        for hidden in (things.past.id, "runs/recent", '"recent"', "Tidy the pipeline", "clumsy"):
            assert hidden not in answer.text

    answer, _ = site.call("insider", *site.prepare(route))
    assert (answer.status_code < 400) == (route not in BEYOND_THE_INSIDER), answer.text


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
