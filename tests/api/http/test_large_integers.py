"""Integers past 2^53 reach JavaScript as strings, and Python as integers."""

import json
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from safety_ledger.api.http import audit_stream
from safety_ledger.domain.plain_data import quote_large_integers
from support.databases import ENGINES, Database
from support.mcp_host import over_http
from support.needs import need
from support.world import ALL

KEY = 2047948614742839297
ROUNDED = 2047948614742839300
"""What JavaScript prints for the double that is nearest to KEY."""
POSTS = f"""
CREATE TABLE posts (id BIGINT PRIMARY KEY, note TEXT);
INSERT INTO posts VALUES ({KEY}, '{KEY}'), ({KEY + 1}, 'b'), ({KEY + 2}, 'c'), ({ROUNDED}, 'stays');
CREATE TABLE pairs (a BIGINT, b INT, PRIMARY KEY (a, b));
INSERT INTO pairs VALUES ({KEY}, 1), ({KEY + 1}, 1), ({ROUNDED}, 1)
"""
READ_AND_DELETE = """
const [url, token, resource] = process.argv.slice(1);
const call = async (path, body) => (await fetch(`${url}/v1/${path}`, {
  method: body ? "POST" : "GET", headers: {Authorization: `Bearer ${token}`},
  body: JSON.stringify(body)})).json();
const read = async (statement) => (await call(`resources/${resource}/query`, {statement})).rows;
const propose = (operation, params) => call("actions", {resource, operation, params});

const [[first], [second], [third]] = await read("SELECT id FROM posts ORDER BY id");
const [pair, other] = await read("SELECT a, b FROM pairs ORDER BY a");
const actions = [
  await propose("delete", {table: "posts", ids: [first]}),
  await propose("sql", {statement: "DELETE FROM posts WHERE id = ?", parameters: [second]}),
  await propose("sql", {statement: "DELETE FROM posts WHERE id IN (:it)", parameters: {it: third}}),
  await propose("delete", {table: "pairs", ids: [pair]}),
  await propose("sql", {statement: "DELETE FROM pairs WHERE (a, b) = (?, ?)", parameters: other}),
];
const [change] = (await call(`actions/${actions[0].id}/changes`)).items;
console.log(JSON.stringify({ids: actions.map((it) => it.id), before: change.before}));
"""


def as_javascript(world, who="admin"):
    http = world.http(who)
    http.headers["User-Agent"] = "node"
    return http


@pytest.fixture
def posts(guard):
    return guard(POSTS)


@pytest.mark.parametrize("kind", [*ENGINES, "untyped"])
def test_node_deletes_the_rows_that_it_read(served, request, kind):
    node, (world, url) = need(shutil.which("node"), "Node.js"), served
    script = POSTS.replace(" BIGINT", "") if kind == "untyped" else POSTS
    db = Database.fresh(kind.replace("untyped", "sqlite"), request, script)
    world.admin.add_resource(kind, db.url)
    world.principal(f"node-{kind}", grants=[{"resource": kind, "permissions": ALL}])
    arguments = ["--", url, world.tokens[f"node-{kind}"], kind]
    command = [node, "--input-type=module", "-e", READ_AND_DELETE, *arguments]
    printed = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    for id in printed["ids"]:
        assert world.approve(world.admin.action(id)).result.affected_count == 1
    assert db.ids("posts") == db.column("SELECT a FROM pairs") == [ROUNDED]
    assert printed["before"] == {"id": str(KEY), "note": str(KEY)}


def test_python_tells_an_integer_from_text(world, posts):
    read = {"statement": f"SELECT * FROM posts WHERE id = {KEY}"}
    assert world.agent.query("db", **read)["rows"] == [[KEY, str(KEY)]]

    def rows(http, **headers):
        return http.post("/v1/resources/db/query", json=read, headers=headers).json().get("rows")

    as_the_first_release, header = world.http("agent"), "Safety-Ledger-Large-Integers"
    assert rows(as_the_first_release) == [[KEY, str(KEY)]]
    assert rows(as_the_first_release, **{header: "strings"}) == [[str(KEY), str(KEY)]]
    assert rows(as_javascript(world), **{header: "numbers"}) == [[KEY, str(KEY)]]
    refused = as_the_first_release.get("/v1/me", headers={header: "yes"})
    assert (refused.status_code, header in refused.json()["detail"]) == (422, True)


def test_parameters_errors_and_conflicts_have_strings(world, posts):
    http, params = as_javascript(world), {"table": "posts", "ids": [KEY], "set": {"note": "new"}}
    action = world.agent.propose("db", "update", params, run_id="run")
    shown = http.get(f"/v1/actions/{action.id}")
    assert shown.json()["params"]["ids"] == [str(KEY)]
    assert int(shown.headers["content-length"]) == len(shown.content)

    posts.write("UPDATE posts SET note = 'changed'")
    stale = http.post(f"/v1/actions/{action.id}/approve", json={"digest": action.preview.digest})
    assert (stale.status_code, stale.json()["action"]["params"]["ids"]) == (409, [str(KEY)])

    world.approve(world.admin.action(action.id))
    posts.write("UPDATE posts SET note = 'later'")
    [conflict] = http.post("/v1/runs/run/rollback", json={}).json()["conflicts"]
    assert {conflict[state]["id"] for state in ("now", "before", "after")} == {str(KEY)}


def test_a_tools_output_has_strings_at_any_depth(world):
    world.admin.add_resource("tools", "caller://")
    action = world.approve(world.agent.propose("tools", "post", {}))
    world.agent.claim(action.id)
    world.agent.report(action.id, "done", result={"rows": [[-KEY, 7]]})
    shown = as_javascript(world).get(f"/v1/actions/{action.id}").json()
    assert shown["result"]["output"] == {"rows": [[str(-KEY), 7]]}
    assert world.agent.action(action.id).result.output == {"rows": [[-KEY, 7]]}


def test_a_stream_has_strings(world, monkeypatch):
    dump = audit_stream.EventAnswer.model_dump_json
    monkeypatch.setattr(
        audit_stream.EventAnswer,
        "model_dump_json",
        lambda event: dump(event.model_copy(update={"data": {"n": KEY}})),
    )
    text = as_javascript(world).get("/v1/audit/stream?after=0&follow=false").text
    events = [json.loads(line[6:]) for line in text.splitlines() if line.startswith("data: ")]
    assert {event["data"]["n"] for event in events} == {str(KEY)}


def test_the_bounds_in_a_description_stay_numbers(world, tmp_path):
    (tmp_path / "files").mkdir()
    world.admin.add_resource("files", f"file://{tmp_path / 'files'}")
    described = as_javascript(world).get("/v1/resources/files").json()
    assert described["query"]["properties"]["offset"]["exclusiveMaximum"] == 2**62


def test_digits_that_an_untyped_column_holds_as_text_stay_text(world, guard):
    db = guard(f"CREATE TABLE t (id, n); INSERT INTO t VALUES ('{KEY}', 1), ({KEY + 1}, 2)")
    read = "SELECT n FROM t WHERE id IN (?, ?) ORDER BY n"
    assert world.agent.query("db", read, parameters=[str(KEY), str(KEY + 1)])["rows"] == [[1], [2]]
    world.do("INSERT INTO t VALUES (?, 3)", parameters=[str(KEY + 1)])
    assert db.one("SELECT typeof(id) FROM t WHERE n = 3") == "text"


def test_a_model_is_shown_strings(scene):
    scene.file.write(f"INSERT INTO notes (id) VALUES ({KEY})")
    with over_http(scene.url, scene.token("agent")) as host:
        read = {"statement": "SELECT max(id), min(id) FROM notes"}
        assert f'["{KEY}",1]' in host.say("read", resource=scene.db, query=read)
        action = scene.agent.propose(scene.db, "delete", {"table": "notes", "ids": [1]})
        scene.world.reviewer.edit(action.id, params={"table": "notes", "ids": [KEY]})
        assert f'["{KEY}"]' in host.say("wait_for_decision", action_id=action.id, seconds=0)
        edited = scene.agent.action(action.id).superseded_by
        assert f'"id":"{KEY}"' in host.say("list_changes", action_id=edited)


EDGES = st.sampled_from([2**53 - 1, 2**53, 1 - 2**53, -(2**53), 10**15, 10**400, 0.1 + 0.2, 1e22])
TEXTS = st.lists(st.sampled_from(['"', "\\", str(KEY), ",", "é"])).map("".join)
VALUES = st.recursive(
    EDGES | TEXTS | st.integers() | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner),
    max_leaves=8,
)


@given(VALUES)
def test_nothing_else_in_the_json_changes(value):
    def large_as_text(digits):
        return digits if abs(int(digits)) >= 2**53 else int(digits)

    text = json.dumps(value)
    assert json.loads(quote_large_integers(text)) == json.loads(text, parse_int=large_as_text)
