"""Input past each stated limit gets a clear refusal, from a server whose memory is capped."""

import json
import sys
from contextlib import closing
from http.client import HTTPConnection

import httpx2
import pytest

from support.processes import server
from support.served import clean_environment
from support.sqlite_oracle import SqliteFile
from support.world import World

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The cap is Linux's RLIMIT_DATA.")

MIB = 2**20
CAP, BODY = 640 * MIB, 32 * MIB
SETTINGS = "[limits]\nitems_per_action = 1000\nstatement_seconds = 2"
FOREVER = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r)"


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    folder = tmp_path_factory.mktemp("capped")
    (folder / "sitecustomize.py").write_text(
        f"import resource; resource.setrlimit(resource.RLIMIT_DATA, ({CAP}, {CAP}))"
    )
    with closing(World(folder / "home", settings=SETTINGS)) as world:
        world.admin.add_resource("db", SqliteFile(folder / "t.db", "CREATE TABLE t (n)").url)
        world.admin.add_resource("app", "caller://")
    env = clean_environment() | {"SAFETY_LEDGER_HOME": str(world.home), "PYTHONPATH": str(folder)}
    headers = {"Authorization": f"Bearer {world.tokens['admin']}"}
    with server(env) as url, httpx2.Client(base_url=url, headers=headers, timeout=200) as http:
        yield http


def refusal(answer):
    assert len(answer.content) < 2_000, "It repeats what it was sent."
    return answer.status_code, answer.json()["detail"]


def call(**more):
    return {"resource": "app", "operation": "call"} | more


def sql(statement):
    return {"resource": "db", "operation": "sql", "params": {"statement": statement}}


def filled(body, text):
    """The body, with this JSON in the place of "…"."""
    return json.dumps(body, ensure_ascii=False).replace('"…"', text)


def nested(depth):
    return json.loads('{"a":' * depth + "0.5" + "}" * depth)


@pytest.mark.parametrize(
    ("framing", "sent", "signed", "status"),
    [
        (("Content-Length", BODY + 1), b"", True, 413),
        (("Transfer-Encoding", "chunked"), b"%x\r\n" % CAP, True, 413),
        (("Content-Length", BODY), b"", False, 401),
    ],
    ids=["declared", "chunked", "from a stranger"],
)
def test_a_body_is_refused_before_its_end_is_sent(http, framing, sent, signed, status):
    with closing(HTTPConnection(http.base_url.host, http.base_url.port, timeout=200)) as raw:
        raw.putrequest("POST", "/v1/actions")
        raw.putheader(*framing)
        raw.putheader("Authorization", http.headers["Authorization"] if signed else "")
        raw.endheaders(sent and sent + b" " * (BODY + 1))
        answer = raw.getresponse()
        cause = "33,554,432 bytes" if signed else "Send a token"
        assert (answer.status, cause in json.load(answer)["detail"]) == (status, True)


def names(count):
    return "{" + ",".join(f'"{n:x}":0' for n in range(count)) + "}"


def many(value, count):
    return "[" + f"{value}," * (count - 1) + value + "]"


PROPOSE, EDIT, MOST = "/v1/actions", "/v1/actions/any/edit", 499_000
BULKY = {
    "empty objects": (PROPOSE, lambda: many("{}", BODY // 3 - 1), 413, "500,000 values"),
    "empty strings": (PROPOSE, lambda: many('""', BODY // 3 - 1), 413, "500,000 values"),
    "in UTF-16": (
        PROPOSE,
        lambda: f'["Ģ",{many("{}", BODY // 7)}]'.encode("utf-16"),
        413,
        "500,000 values",
    ),
    "endless nesting": (PROPOSE, lambda: "[" * MOST, 413, "64 levels"),
    "unknown names": (PROPOSE, lambda: names(MOST), 422, "Over 1,000 names"),
    "unknown parameters": (
        PROPOSE,
        lambda: filled(sql("") | {"params": "…"}, names(MOST)),
        422,
        "Over 1,000 names",
    ),
    "wrong keys": (EDIT, lambda: filled({"exclude": "…"}, many("null", MOST)), 422, "exclude.0"),
    "two faults in each value": (
        "/v1/plans",
        lambda: filled({"steps": [{"edges": "…"}]}, many("{}", MOST // 2)),
        422,
        "Over 1,000 names",
    ),
    "a long name over many values": (
        PROPOSE,
        lambda: filled(call(params={"n" * 16 * MIB: ["…", "\0"]}), many("null", 100_000)),
        422,
        "NUL",
    ),
}


@pytest.mark.parametrize(("path", "content", "status", "cause"), BULKY.values(), ids=BULKY)
def test_a_body_that_would_grow_when_read(http, path, content, status, cause):
    found, detail = refusal(http.post(path, content=content()))
    assert (found, cause in detail) == (status, True), detail


def test_punctuation_in_a_string_is_not_counted(http):
    params = {"text": '\\",[{' * 1_000_000}
    assert http.post(PROPOSE, json=call(params=params)).json()["params"] == params


GRANT = {"resource": "db", "permissions": ["read"]}
COUNTED = {
    "params": (PROPOSE, 64, lambda n: call(params=nested(n))),
    "run_id": (PROPOSE, 200, lambda n: call(run_id="r" * n)),
    "reason": (PROPOSE, 20_000, lambda n: call(reason="r" * n)),
    "message": ("/v1/agents/agent/review", 20_000, lambda n: {"message": "m" * n}),
    "name": ("/v1/principals", 64, lambda n: {"name": "n" * n, "role": "agent"}),
    "grants": ("/v1/principals/agent/grants", 1_000, lambda n: {"grants": [GRANT] * n}),
    "tools": ("/v1/resources/app/handlers", 1_000, lambda n: {"tools": ["t"] * n}),
    "steps": (
        "/v1/plans",
        100,
        lambda n: {
            "resource": "db",
            "dry_run": True,
            "steps": [sql("DELETE FROM t") | {"id": f"s{at}"} for at in range(n)],
        },
    ),
    "1,000 ": (PROPOSE, 1_000, lambda n: sql(f"{FOREVER} INSERT INTO t SELECT n FROM r LIMIT {n}")),
}


@pytest.mark.parametrize("cause", COUNTED)
def test_the_limit_is_taken_and_one_more_is_not(http, cause):
    path, most, body = COUNTED[cause]
    assert http.post(path, json=body(most)).is_success
    status, detail = refusal(http.post(path, json=body(most + 1)))
    assert (status in (413, 422), cause in detail) == (True, True), detail


@pytest.mark.parametrize(
    ("cause", "most", "send"),
    [
        ("limit", 1_000, lambda http, n: http.get("/v1/audit/events", params={"limit": n})),
        (
            "type",
            100,
            lambda http, n: http.get("/v1/audit/events", params={"type": ["run.opened"] * n}),
        ),
        (
            "Idempotency-Key",
            255,
            lambda http, n: http.post(PROPOSE, json=call(), headers={"Idempotency-Key": "k" * n}),
        ),
    ],
    ids=["page", "filter", "key"],
)
def test_so_it_is_outside_the_body(http, cause, most, send):
    assert send(http, most).is_success
    status, detail = refusal(send(http, most + 1))
    assert (status, cause in detail) == (422, True), detail


def test_a_wait_is_bounded(http):
    status, detail = refusal(http.get("/v1/actions/any/wait", params={"seconds": 61}))
    assert (status, "60" in detail) == (422, True)


@pytest.mark.parametrize(
    ("column", "rows"),
    [("n", [10_000]), (f"hex(zeroblob({MIB // 2}))", range(1, 17))],
    ids=["rows", "bytes"],
)
def test_an_endless_read_is_cut_short(http, column, rows):
    read = {"statement": f"{FOREVER} SELECT {column} FROM r", "max_rows": 10**9}
    answer = http.post("/v1/resources/db/query", json=read).json()
    assert (answer["truncated"], len(answer["rows"]) in rows) == (True, True)


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        (f"{FOREVER} INSERT INTO t SELECT n FROM r", "1,000 "),
        (f"{FOREVER} INSERT INTO t SELECT max(n) FROM r", "2 seconds"),
        (f"INSERT INTO t VALUES (zeroblob({CAP}))", "128 MB"),
    ],
    ids=["rows", "time", "one value"],
)
def test_an_endless_change_is_stopped(http, statement, cause):
    status, detail = refusal(http.post(PROPOSE, json=sql(statement)))
    assert (status, cause in detail) == (413, True), detail
