"""Reviewers see that a secret column changed, and not its values. Undo still restores them."""

import pytest
from starlette.testclient import TestClient

from safety_ledger import Forbidden, InvalidOperation, InvalidRequest, InvalidSettings
from safety_ledger.api.server.app import create_app
from support.databases import Database
from support.gemini_server import GeminiServer
from support.processes import cli, eventually

USERS = """
CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT, password_hash TEXT UNIQUE, api_key TEXT);
CREATE VIEW accounts AS SELECT * FROM users;
CREATE TABLE notes (id INTEGER PRIMARY KEY);
INSERT INTO users VALUES (1, 'one', 'old-hunter', NULL), (2, 'two', 'other-hunter', NULL);
"""
COPIES = """
CREATE TABLE backup (id INTEGER PRIMARY KEY, name TEXT, password_hash TEXT, api_key TEXT);
CREATE TABLE trail (id INTEGER PRIMARY KEY, was TEXT);
CREATE TRIGGER logged AFTER DELETE ON users BEGIN
    INSERT INTO trail (was) VALUES (json_object('hash', old.password_hash));
END;
CREATE TABLE sessions (token TEXT PRIMARY KEY, user_id INT);
INSERT INTO sessions VALUES ('token-hunter', 1);
"""
SETTINGS = '[resources.db]\nsecret_columns = ["Users.password_*"]\n'
RESET = (
    "UPDATE users SET password_hash = 'new-hunter''s' WHERE id = 1 RETURNING password_hash AS it"
)


@pytest.fixture
def users(world, guard):
    world.restart(SETTINGS)
    return guard(USERS)


def test_no_answer_or_page_has_the_values_and_undo_restores_them(world, users):
    first = users.dump()
    action = world.do(RESET, reason="Set it to new-hunter's")
    removal = world.do("DELETE FROM users WHERE id = 2")
    [change] = world.reviewer.changes(action.id)
    assert (change.before["password_hash"], change.after["password_hash"]) == (
        "(secret)",
        "(new secret)",
    )

    users.write("UPDATE users SET password_hash = 'later-hunter'")
    report = world.roll_back(dry_run=True)
    assert report.conflicts[0].now["password_hash"] == "(new secret)"
    item = "resource=db&collection=users&key=1"
    paths = [f"/v1/actions/{action.id}", "/v1/actions", "/v1/audit/timeline?run_id=run"]
    paths += [f"/v1/audit/blame?{item}", "/v1/audit/export?format=csv", f"/audit/item?{item}"]
    paths += [f"/v1/rollbacks/conflicts?cursor={report.conflicts_cursor}", "/runs/run", "/audit"]
    paths += [
        f"/actions/{it.id}{rest}"
        for it in (action, removal)
        for rest in ("", "/items/0", "/proposal", "/columns")
    ]
    with TestClient(create_app(world.ledger)) as browser:
        browser.cookies["sl_session"] = world.ledger.sessions.begin(world.tokens["reviewer"])
        for path in paths:
            answer = (world.http("reviewer") if path.startswith("/v1") else browser).get(path)
            assert (answer.status_code, "hunter" in answer.text) == (200, False), path
    assert "hunter" not in f"{action} {report}"

    assert world.settle({"1": "before"}).status == "rolled_back"
    assert users.dump() == first


def told(world, action):
    paths = [f"/v1/actions/{action.id}", f"/v1/actions/{action.id}/changes"]
    paths += ["/v1/audit/events-in-words", "/v1/audit/export?format=csv"]
    answers = [world.http("reviewer").get(it).raise_for_status() for it in paths]
    return " ".join(it.text for it in answers)


def test_a_value_is_hidden_though_no_changed_row_has_it(world, users):
    for statement, parameters in (
        ("UPDATE users SET password_hash = 'a-hunter' WHERE name = 'nobody'", None),
        ("UPDATE users SET password_hash = upper(?) WHERE name = ?", ["b-hunter", "one"]),
        ("INSERT INTO users (name, password_hash) VALUES ('three', hex('c-hunter'))", None),
    ):
        action = world.propose(statement, parameters=parameters)
        assert "hunter" not in told(world, action)
    assert action.params["statement"].endswith("VALUES ('three', hex('(secret)'))")


def test_a_copy_a_key_and_a_message_are_hidden_too(world, guard):
    world.restart('[resources.db]\nsecret_columns = ["users.password_hash", "sessions.token"]\n')
    file = guard(USERS + COPIES)
    first = file.dump()
    for statement in (
        "DELETE FROM users WHERE id = 2",
        "INSERT INTO backup SELECT * FROM users",
        "DELETE FROM sessions",
    ):
        assert "hunter" not in told(world, world.do(statement)), statement
    rejected = world.reviewer.reject(world.propose(RESET).id, "It was old-hunter")
    assert (rejected.message, "hunter" in told(world, rejected)) == ("It was (secret)", False)

    file.write("INSERT INTO sessions VALUES ('token-hunter', 9)")
    shown = world.roll_back(dry_run=True)
    assert ([it.key for it in shown.conflicts], "hunter" in str(shown)) == (["(secret)"], False)
    world.roll_back(resolve_all="before", digest=shown.digest)
    assert file.dump() == first


def test_erasing_a_row_does_not_bring_them_to_light(world, users):
    action = world.do(RESET, reason="Set it to new-hunter's")
    mentions = world.admin.forget_item("db", "users", "1").mentions
    assert [it.text for it in mentions if it.kind == "reason"] == ["Set it to (secret)"]
    assert "hunter" not in f"{mentions} {told(world, action)}"


def test_the_record_of_a_refusal_does_not_quote_them(world, request):
    world.restart(SETTINGS)
    world.admin.add_resource("db", Database.fresh("postgresql", request, USERS).url)
    with pytest.raises(InvalidOperation, match="old-hunter"):
        world.propose("UPDATE users SET id = password_hash::integer WHERE id = 1")
    [refusal] = (it for it in world.reviewer.events_in_words() if it.type == "refusal.recorded")
    assert 'integer: "(secret)"' in refusal.words


def test_a_reviewer_cannot_get_them_by_a_query_or_an_export(world, users):
    for statement in (
        "SELECT * FROM users",
        "WITH t (a, b, c, d) AS (SELECT * FROM accounts) SELECT c FROM t",
    ):
        with pytest.raises(Forbidden):
            world.reviewer.query("db", statement=statement)
    assert world.reviewer.query("db", statement="SELECT * FROM notes")["rows"] == []
    assert world.agent.query("db", statement="SELECT * FROM users")["rows"][0][2] == "old-hunter"
    assert world.http("reviewer").get("/v1/audit/export?contents=true").status_code == 403


def test_a_plan_does_not_show_the_values_that_its_action_hides(world, users):
    step = {"id": "reset", "operation": "sql", "params": {"statement": RESET}}
    step["description"] = "Set it to new-hunter's"
    world.agent.plan("db", steps=[step], objective="Have new-hunter's", run_id="run")
    plan = world.reviewer.progress("run").plan
    assert plan.steps[0].params == plan.steps[0].action.params
    assert "hunter" not in plan.model_dump_json()


def test_an_edit_never_writes_the_placeholder(world, users):
    action = world.propose(RESET)
    with pytest.raises(InvalidRequest, match="hidden value"):
        world.reviewer.edit(action.id, params=action.params)


def test_the_model_is_not_sent_them(world, users, monkeypatch):
    with GeminiServer(monkeypatch) as gemini:
        world.restart(f"{SETTINGS}[gemini]\nsend_contents = true\n")
        world.propose(RESET)
        eventually(lambda: gemini.asked)
    assert ("(new secret)" in gemini.asked[0].question, "hunter" in gemini.asked[0].question) == (
        True,
        False,
    )


def test_doctor_suggests_columns_and_a_mistake_is_named(world, users):
    done = cli("doctor", env=world.environment())
    assert (done.returncode, '["users.api_key"]' in done.stdout) == (0, True)
    with pytest.raises(InvalidSettings, match=r"table\.column"):
        world.restart('[resources.db]\nsecret_columns = ["password"]\n')
    world.restart("")
