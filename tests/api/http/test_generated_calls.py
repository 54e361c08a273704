"""Schemathesis on the OpenAPI document: no 5xx, and no answer that is off its schema.

FUZZ_EXAMPLES=200 makes a longer run, with new examples each time.

Each route gets a copy of the stored ledger. Generated names would only ever meet a 404, so they
are mixed with those of a call that works. No URL, path or statement is ever a generated one.
"""

import os
import socket
from contextlib import closing

import pytest
import schemathesis
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from safety_ledger.api import drill
from safety_ledger.api.http.app import AREAS, create_api, routes_alone
from support.sample_calls import BUMP, Things, sample_for
from support.stored_ledgers import ARCHIVES, StoredLedger

pytestmark = pytest.mark.extended

LONGER = int(os.environ.get("FUZZ_EXAMPLES", 0))
EXAMPLES = settings(max_examples=LONGER or 4, derandomize=not LONGER, phases=[Phase.generate])
ROUTES = [
    f"{method} {route.path_format}"
    for area in AREAS
    for route in area.router.routes
    for method in route.methods
]
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
SETTINGS = """
limits.handler_wait_seconds = 0.01
oversight.triggers.failures.response = "notify"
"""
NEVER_WAIT = {"wait": {"seconds": 0}, "stream": {"follow": False}}
NEVER_SUCCEED = {
    "POST /v1/agents/{name}/promote": 409,  # No agent is eligible.
    "POST /v1/coordinations": 409,  # There is no model.
    "POST /v1/resources/script": 422,  # Only PostgreSQL has one.
}


class Routes:
    """One application to Schemathesis, whichever ledger is behind it."""

    def __init__(self):
        self.app = routes_alone()
        self.document = schemathesis.openapi.from_asgi("/openapi.json", self)

    async def __call__(self, scope, receive, send):
        await self.app(scope, receive, send)


@pytest.fixture(scope="module")
def routes():
    return Routes()


@pytest.fixture
def world(routes, tmp_path, monkeypatch):
    def connect(_, address):
        raise AssertionError(f"A generated call tried to reach {address}.")

    monkeypatch.setattr(socket.socket, "connect", connect)
    monkeypatch.setattr(drill, "RECORDS", 1)
    with closing(StoredLedger(ARCHIVES[0], tmp_path, monkeypatch)) as world:
        world.restart(SETTINGS)
        world.admin.remove_resource("files")  # So that no generated text is taken for a path.
        routes.app = create_api(world.ledger)
        yield world


def made_harmless(value, choose, world):
    """Whatever could name a host or a file becomes something of the test's own."""
    if isinstance(value, list):
        return [made_harmless(it, choose, world) for it in value]
    if not isinstance(value, dict):
        return value
    own = {
        "url": ["caller://", "tools://", "no scheme", world.database("crm-first").url],
        "statement": [BUMP["statement"], "SELECT ?", "DROP TABLE tags", "DELETE FROM tags", ""],
    }
    return {
        name: choose(own[name]) if name in own else made_harmless(it, choose, world)
        for name, it in value.items()
    }


@pytest.mark.parametrize("route", ROUTES)
def test_every_answer_is_as_documented(routes, world, route):
    method, path = route.split()
    operation, sample = routes.document[path][method], sample_for(route)

    def send(case, caller):
        case.query = (case.query or {}) | NEVER_WAIT.get(path.rpartition("/")[2], {})
        answer = case.call(headers={"Authorization": f"Bearer {world.tokens[caller]}"})
        case.validate_response(answer, checks=CHECKS)
        return answer.status_code

    def working():
        things = Things(world)
        query = things.fill(sample.values)
        in_path = {it.name: query.pop(it.name) for it in operation.path_parameters}
        parts = {"path_parameters": in_path, "query": query}
        return parts | ({"body": things.fill(sample.body)} if sample.body else {})

    parts, entitled = working(), "agent" if "/claim" in path or "/report" in path else "admin"
    assert send(operation.Case(**parts), entitled) in (200, 201, NEVER_SUCCEED.get(route))

    @EXAMPLES
    @given(st.one_of(map(operation.as_strategy, GenerationMode)), st.randoms(use_true_random=True))
    def generated(case, random):
        for part, fields in (working() if LONGER else parts).items():
            if isinstance(generated := getattr(case, part), dict):
                kept = {name: it for name, it in fields.items() if random.random() < 0.75}
                setattr(case, part, generated | kept)
        case.body = made_harmless(case.body, random.choice, world)
        send(case, random.choice([entitled, entitled, "agent", "reviewer", "auditor"]))

    generated()
