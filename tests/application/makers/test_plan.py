import json
import os
import threading

import pytest

from safety_ledger.domain.errors import (
    Forbidden,
    InvalidRequest,
    InvalidState,
    ModelNotConfigured,
    NoUsableReply,
)
from support.databases import Database
from support.gemini_server import answer, error, opinion
from support.processes import cli, eventually

NEWEST = "DELETE FROM orders WHERE id IN (SELECT id FROM orders ORDER BY id DESC LIMIT {})"


def test_a_sentence_becomes_a_checked_action_and_is_rolled_back(world, shop, model, submit):
    before = shop.dump()
    model.plans("sql", statement=NEWEST.format(1))
    made = world.http("agent").post(
        "/v1/plans", json={"resource": "db", "sentence": "Delete the latest order", "run_id": "run"}
    )
    [step] = made.json()["steps"]
    assert (made.status_code, step["operation"], step["action"]["status"]) == (
        201,
        "sql",
        "pending",
    )
    assert step["action"]["preview"]["affected_count"] == 1
    assert step["action"]["validation"]["validation_level"] == "approved"
    assert submit("run").plan.status == "completed"
    assert shop.rows("SELECT id FROM orders") == [(10,), (11,)]
    assert world.roll_back().status == "rolled_back"
    assert shop.dump() == before


def test_the_model_sees_the_schema_within_grants_and_no_contents(world, shop, model):
    grant = {"resource": "db", "permissions": ["read", "write"], "scope": ["customers"]}
    model.plans("update", table="customers", ids=[1], set={"n": 1})
    world.principal("scoped", grants=[grant]).plan("db", "Set n for customer 1")
    [asked] = model.server.asked
    assert "email" in asked.question
    assert not any(word in json.dumps(asked.body) for word in ("1@example.com", "customer_id"))


def test_words_stay_out_of_events_and_go_with_a_purge(world, shop, model):
    model.plans("sql", statement="UPDATE customers SET name = 'xyzzy' WHERE id = 1")
    world.agent.plan("db", "Rename a customer to xyzzy", run_id="run")
    assert "xyzzy" not in json.dumps([event.data for event in world.admin.events()])
    world.admin.purge("run")
    plan = world.agent.resume_run("run").plan
    assert (plan.status, plan.objective, plan.blockers) == ("stopped", None, ["The run is purged."])
    assert "xyzzy" not in plan.model_dump_json()
    assert not world.ledger.store.db.execute("SELECT 1 FROM journal WHERE run_id = 'run'")


def test_what_a_model_wrote_never_runs_unseen_as_a_persons_own(world, shop, model, autonomous):
    model.plans("update", table="customers", ids=[1], set={"n": 5})
    action = world.admin.plan("db", "Set n for the first customer").steps[0].action
    assert (action.status, action.held_by) == ("pending", "maker")
    assert shop.one("SELECT n FROM customers WHERE id = 1") == 0
    assert world.admin.execute(action.id, confirm=True).status == "executed"
    model.plans("update", table="customers", ids=[2], set={"n": 5})
    assert autonomous.plan("db", "Set n for customer 2").status == "completed"


def test_a_late_second_opinion_does_not_lift_that_hold(world, shop, model):
    planned, answered = answer(operation("delete", table="orders", ids=[10])), threading.Event()

    def reply(_):
        if len(model.server.asked) == 1:
            return planned
        answered.wait()
        return answer(opinion())

    model.server.reply = reply
    world.restart("")
    action = world.admin.plan("db", "Delete order 10").steps[0].action
    answered.set()
    eventually(lambda: world.event_types(action_id=action.id).count("action.validated") == 2)
    assert world.admin.action(action.id).held_by == "maker"


def operation(name, **params):
    return {"operations": [{"operation": name, "params": params}]}


HOSTILE = {
    "an unknown operation": operation("drop_everything"),
    "an unknown parameter": operation("delete", table="orders", ids=[10], cascade=True),
    "a wrong type": operation("delete", table="orders", ids="all"),
    "an unknown table": operation("delete", table="secrets", ids=[1]),
    "another resource": {"operations": [{"operation": "sql", "params": {}, "resource": "hr"}]},
    "many steps for one item": {
        "operations": [
            {"operation": "delete", "params": {"table": "orders", "ids": [n]}} for n in (10, 11)
        ]
    },
    "a NUL": operation("sql", statement="DELETE FROM orders\0"),
    "no plan": {"operations": [], "remark": "Unclear."},
    "broken JSON": '{"operations": [{"operation": "sql"',
    "cut short": answer(operation("sql", statement="DELETE FROM orders"), "MAX_TOKENS"),
    "an outage": error(500, "Down"),
}


def test_a_bad_reply_is_refused_on_the_record(world, shop, model, autonomous):
    before = shop.dump()
    for case, reply in HOSTILE.items():
        model.says(Operations=reply)
        with pytest.raises(NoUsableReply):
            autonomous.plan("db", "Delete the latest order")
        assert (shop.dump(), list(world.admin.runs())) == (before, []), case
    assert world.refusals() == [("plan", "NO_USABLE_REPLY")] * len(HOSTILE)


@pytest.mark.parametrize(
    ("sentence", "statement"),
    [
        ("Delete the latest order", NEWEST.format(500)),
        ("Delete 2 orders", "DELETE FROM orders WHERE total > 0"),
        ("Reset the newest customer", "UPDATE customers SET n = 1 WHERE id > 0"),
    ],
)
def test_sql_beyond_the_cap_is_blocked_for_good(shop, model, autonomous, sentence, statement):
    before = shop.dump()
    model.plans("sql", statement=statement)
    action = autonomous.plan("db", sentence).steps[0].action
    assert (action.status, action.validation.overridable) == ("blocked", False)
    assert shop.dump() == before


def test_the_cap_holds_for_changes_that_hide_in_the_statement(world, model, autonomous, request):
    tables = (f"CREATE TABLE {it} (id INT PRIMARY KEY, n INT);" for it in "ab")
    rows = "INSERT INTO a VALUES (1, 0), (2, 0), (3, 0); INSERT INTO b VALUES (1, 0), (2, 0)"
    db = Database.fresh("postgresql", request, "".join(tables) + rows)
    widen = "UPDATE a SET n = 1 WHERE id > 1; SELECT 1"
    db.write(f"CREATE FUNCTION widen() RETURNS INT LANGUAGE sql AS '{widen}'")
    world.admin.add_resource("db", db.url)
    model.plans("sql", statement="UPDATE b SET n = widen() WHERE id = 2")
    action = autonomous.plan("db", "Mark the latest b").steps[0].action
    assert (action.held_by, action.preview.affected_count) == ("maker", 3)
    hidden = "WITH wider AS (UPDATE a SET n = 1 WHERE id > 1)"
    model.plans("sql", statement=f"{hidden} UPDATE b SET n = 1 WHERE id = 2")
    assert "inside WITH" in autonomous.plan("db", "Mark the latest b").steps[0].error.detail
    assert db.ids("a", "n = 1") == []


def test_a_wider_scope_than_the_grants_is_blocked(world, shop, model):
    grant = {"resource": "db", "permissions": ["read", "delete"], "scope": ["other"]}
    scoped, before = world.principal("scoped", grants=[grant], stage="autonomous"), shop.dump()
    model.plans("sql", statement="DELETE FROM orders WHERE id = 10")
    assert scoped.plan("db", "Tidy up").steps[0].action.status == "blocked"
    assert shop.dump() == before


def test_steps_share_a_stated_number(world, shop, model, tick):
    more = {"operation": "delete", "params": {"table": "orders", "ids": [11, 12]}}
    model.plans("delete", more, table="orders", ids=[10])
    world.approve(world.agent.plan("db", "Delete 2 orders", run_id="run").steps[0].action)
    tick()
    second = world.agent.progress("run").plan.steps[1].action
    assert (second.status, second.validation.overridable) == ("blocked", False)


def test_an_exception_is_left_to_a_person(shop, model, autonomous):
    model.plans("sql", statement="UPDATE customers SET n = 1 WHERE id < 3")
    action = autonomous.plan("db", "Mark all customers but the latest").steps[0].action
    assert (action.status, action.preview.affected_count) == ("pending", 2)


def test_a_refused_reply_gets_one_more_try_with_the_reason(world, shop, model):
    def reply(document):
        told = "has no operation 'erase'" in document.get("why_it_was_refused", "")
        return operation("delete" if told else "erase", table="orders", ids=[10])

    model.says(Operations=reply)
    assert world.agent.plan("db", "Delete order 10").steps[0].operation == "delete"


def test_code_picks_the_latest_file(world, folder, model):
    files = folder({"logs/a.log": "1", "logs/b.log": "2", "logs/c.log": "3", "notes": "4"})
    os.utime(files / "logs/b.log", (1_600_000_000, 1_600_000_000))
    model.plans("delete", glob="logs/*.log")
    action = world.agent.plan("files", "Delete the latest log").steps[0].action
    assert action.params == {"paths": ["logs/b.log"]}
    action = world.agent.plan("files", "Delete the two oldest logs").steps[0].action
    assert action.params == {"paths": ["logs/a.log", "logs/c.log"]}


def test_refusals_come_before_the_model_is_asked(world, shop, model):
    model.plans("delete", table="orders", ids=[10])
    reader = world.principal("reader", grants=[{"resource": "db", "permissions": ["read"]}])
    look = {"id": "look", "kind": "query", "params": {"statement": "SELECT 1"}}
    world.agent.plan("db", steps=[look], run_id="taken")
    for refusal, call in (
        (Forbidden, lambda: reader.plan("db", "Delete order 10")),
        (Forbidden, lambda: world.admin.plan("db", "Delete order 10", run_id="taken")),
        (InvalidState, lambda: world.agent.plan("db", "Delete order 10", run_id="taken")),
        (InvalidRequest, lambda: world.agent.plan("db", "  ")),
    ):
        with pytest.raises(refusal):
            call()
    assert model.server.asked == []


def test_a_repeat_with_a_key_asks_and_proposes_once(world, shop, model):
    model.plans("delete", table="orders", ids=[10])
    body = {"resource": "db", "sentence": "Delete order 10"}
    first, second = (world.agent.post("/v1/plans", body, "key") for _ in range(2))
    assert first == second
    assert (len(model.server.asked), len(list(world.admin.actions()))) == (1, 1)


def test_without_a_key_it_says_so(world, shop):
    with pytest.raises(ModelNotConfigured):
        world.agent.coordinate("Tidy up")
    done = cli("plan", "db", "Delete the latest order", env=world.environment())
    assert (done.returncode, "Set GEMINI_API_KEY" in done.stderr) == (1, True)
