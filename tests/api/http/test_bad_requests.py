"""Bad input gets a problem that names its cause, and changes nothing."""

import json

import pytest

GOOD = {
    "resource": "db",
    "operation": "sql",
    "params": {"statement": "DELETE FROM orders WHERE id = 10"},
}


def body(**changes):
    return json.dumps(GOOD | changes).encode()


def nested(depth):
    return (
        b'{"resource": "db", "operation": "sql", "params": {"a": '
        + b"[" * depth
        + b"]" * depth
        + b"}}"
    )


CASES = {
    "not json": (b"{'resource': 1}", 422, "INVALID_REQUEST", "not valid JSON"),
    "not utf-8": (b'{"resource": "\xff"}', 422, "INVALID_REQUEST", "UTF-8"),
    "no body": (b"", 422, "INVALID_REQUEST", "required"),
    "not an object": (b"[]", 422, "INVALID_REQUEST", "The body"),
    "a misspelt field": (body(reson="x"), 422, "INVALID_REQUEST", "reson"),
    "a wrong type": (body(confidence=2), 422, "INVALID_REQUEST", "confidence"),
    "nul": (body(reason="a\0b"), 422, "INVALID_REQUEST", "reason contains a NUL"),
    "a lone surrogate": (body(params={"statement": "\ud800"}), 422, "INVALID_REQUEST", "surrogate"),
    "a lone surrogate in a name": (body(params={"\udc00": 1}), 422, "INVALID_REQUEST", "surrogate"),
    "nan": (body(params={"parameters": [float("nan")]}), 422, "INVALID_REQUEST", "nan"),
    "a huge number": (
        body(confidence="N").replace(b'"N"', b"9" * 5_000),
        422,
        "INVALID_REQUEST",
        "digits",
    ),
    "a run id of dots": (body(run_id=".."), 422, "INVALID_REQUEST", "run_id"),
    "a time out of range": (
        body(not_before="9999-12-31T23:00:00Z"),
        422,
        "INVALID_REQUEST",
        "years",
    ),
    "deep nesting": (nested(70), 413, "TOO_LARGE", "64 levels"),
    "endless nesting": (nested(200_000), 413, "TOO_LARGE", "64 levels"),
    "an unknown resource": (body(resource="crm"), 404, "NOT_FOUND", "no resource 'crm'"),
    "an unknown operation": (
        body(operation="drop"),
        422,
        "INVALID_OPERATION",
        "no operation 'drop'",
    ),
}


@pytest.mark.parametrize(("content", "status", "code", "cause"), CASES.values(), ids=CASES)
def test_a_bad_proposal(world, shop, content, status, code, cause):
    answer = world.http("admin").post("/v1/actions", content=content)
    assert answer.headers["content-type"] == "application/problem+json"
    problem = answer.json()
    assert (answer.status_code, problem["status"], problem["code"]) == (status, status, code)
    assert cause in problem["detail"]
    assert list(world.admin.actions()) == []


@pytest.mark.parametrize("limit", ["body_bytes = 100", "body_values = 4"])
def test_the_settings_bound_a_body(world, shop, limit):
    world.restart(f"[limits]\n{limit}")
    answer = world.http("agent").post("/v1/actions", content=body(reason="x" * 100))
    assert (answer.status_code, answer.json()["code"]) == (413, "TOO_LARGE")


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/v1/actions/nonsense", 404),
        ("/v1/actions/%00", 422),
        ("/v1/actions?run_id=%00", 422),
        ("/v1/actions?status=done", 422),
        ("/v1/actions?cursor=-1", 422),
        ("/v1/actions?cursor=" + "9" * 30, 422),
        ("/v1/actions?limit=0", 422),
        ("/v1/runs/%ff", 404),
        ("/v1/nowhere", 404),
        ("/v1/freeze", 405),
        ("/v1/actions?runid=a", 422),
        ("/v1/audit/events?type=refusal", 422),
    ],
)
def test_a_bad_url(world, path, status):
    answer = world.http("admin").get(path)
    assert (answer.status_code, answer.headers["content-type"]) == (
        status,
        "application/problem+json",
    )


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/v1/runs/run/rollback?dry_run=true", None, "'dry_run'. It takes a JSON body"),
        ("/v1/runs/run/purge", {"dry_run": True}, "takes no fields"),
    ],
)
def test_what_a_route_would_pass_over_is_refused(world, shop, path, body, cause):
    action = world.do("DELETE FROM orders WHERE id = 10")
    assert cause in world.http("admin").post(path, json=body).json()["detail"]
    assert world.admin.action(action.id) == action


def test_a_wrong_method_is_told_the_right_ones(world):
    assert world.http("admin").delete("/v1/actions").headers["Allow"] == "GET, POST"


@pytest.mark.parametrize("prefix", [b"", b"\xef\xbb\xbf"])
def test_json_is_json_whatever_curl_calls_it(world, shop, prefix):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert (
        world.http("agent").post("/v1/actions", content=prefix + body(), headers=form).status_code
        == 201
    )


def test_json_that_looks_like_the_stores_own_stays_data(world):
    world.admin.add_resource("app", "caller://")
    params = {"_type_": "x", "_data_": 1, "b": "AA==", "schema": 9, "big": 2**80}
    action = world.agent.propose("app", "call", params)
    world.restart()
    assert world.agent.action(action.id).params == params
