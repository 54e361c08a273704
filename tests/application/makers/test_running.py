"""How a plan's steps follow each other, and what stops them."""

import pytest

from safety_ledger.domain.errors import InvalidOperation
from support.processes import cli, killed


def mark(id, customer, **more):
    params = {"table": "customers", "ids": [customer], "set": {"n": 1}}
    return {"id": id, "operation": "update", "params": params} | more


def statuses(world):
    return {step.id: step.status for step in world.admin.progress("run").plan.steps}


def start(world, *steps):
    return world.agent.plan("db", steps=steps, run_id="run")


def test_a_rejection_stops_its_dependants_alone_and_offers_the_rollback(world, shop, tick):
    before = shop.dump()
    plan = start(world, mark("a", 1), mark("b", 2), mark("c", 3), mark("apart", 3, after=[]))
    assert list(statuses(world).values()) == ["proposed", "waiting", "waiting", "proposed"]
    world.approve(plan.steps[0].action)
    tick()
    world.reviewer.reject(world.admin.progress("run").plan.steps[1].action.id, "Not this one")
    world.approve(plan.steps[3].action)
    tick()
    assert statuses(world) == {"a": "done", "b": "failed", "c": "stopped", "apart": "done"}
    plan = world.agent.progress("run").plan
    assert (plan.status, plan.rollback_offered) == ("failed", True)
    assert plan.blockers == ["Step 'b' failed. Its action is rejected. Not this one"]
    world.roll_back()
    assert (shop.dump(), world.agent.progress("run").plan.rollback_offered) == (before, False)


def test_a_tool_whose_schema_refers_to_nothing_is_refused_in_words(world):
    world.restart("""
        [tools.desk.close]
        request = { method = "POST", url = "http://127.0.0.1:9/close" }
        parameters.properties.id."$ref" = "#/$defs/id"
    """)
    world.admin.add_resource("desk", "tools://")
    step = {"id": "a", "operation": "close", "params": {"id": 1}}
    with pytest.raises(InvalidOperation, match=r"Step 'a'.*refers to '/\$defs/id'"):
        world.agent.plan("desk", steps=[step])


MARKED = {"statement": "SELECT count(*) FROM customers WHERE n = 1"}


@pytest.mark.parametrize(
    ("criterion", "fault"),
    [
        ({"equals": 1}, None),
        ({"at_least": 2, "description": "Two go"}, "Two go: found 1, and needed at least 2."),
        ({"measure": "value", "query": MARKED, "equals": 1}, None),
        ({"measure": "value", "query": MARKED, "at_most": 0}, "needed at most 0"),
        ({"measure": "rows", "query": {"statement": "SELECT * FROM orders"}, "equals": 3}, None),
        ({"measure": "value", "query": {"statement": "SELECT 'x'"}, "equals": 0}, "no single"),
    ],
)
def test_criteria(shop, autonomous, criterion, fault):
    plan = autonomous.plan("db", steps=[mark("a", 1, accept=[criterion]), mark("b", 2)])
    assert shop.one(MARKED["statement"]) == (1 if fault else 2)
    assert plan.rollback_offered == bool(fault)
    assert fault is None or fault in plan.steps[0].error.detail


def test_at_most_holds_before_anything_runs(shop, autonomous):
    step = {"id": "a", "operation": "delete", "params": {"table": "orders", "ids": [10, 11]}}
    plan = autonomous.plan("db", steps=[step | {"accept": [{"at_most": 1}]}])
    assert (plan.steps[0].action.status, shop.one("SELECT count(*) FROM orders")) == ("blocked", 3)


def test_waiting_costs_no_events_and_a_freeze_only_delays(world, shop, tick):
    first = start(world, mark("a", 1), mark("b", 2)).steps[0].action
    events = world.event_types()
    tick()
    world.agent.resume_run("run")
    assert world.event_types() == events
    world.approve(first)
    world.admin.freeze("Quarter end")
    tick()
    assert "FROZEN" in world.agent.progress("run").plan.blockers[0]
    ledger = world.ledger
    ended = next(e for e in world.admin.events(order="newest") if e.type == "turn.ended")
    assert world.ledger.makers.ports.work.due("plan", ended.timestamp) == []
    assert world.ledger.makers.ports.work.due("plan", ledger.clock.now().replace(year=2999)) == [
        "run"
    ]
    world.admin.unfreeze("Done")
    assert world.agent.resume_run("run").plan.steps[1].action.status == "pending"


@pytest.mark.parametrize(
    ("meanwhile", "status", "words"),
    [
        (lambda world, _: world.roll_back(), "stopped", "rolled back"),
        (lambda world, first: world.roll_back(only=first.id), "failed", "compensated"),
        (lambda world, _: world.admin.revoke_tokens("agent"), "stopped", "valid token"),
        (lambda world, _: world.admin.set_grants("agent", []), "failed", "no grant"),
    ],
)
def test_nothing_more_is_proposed_after(world, shop, tick, meanwhile, status, words):
    meanwhile(world, world.approve(start(world, mark("a", 1), mark("b", 2)).steps[0].action))
    tick()
    plan = world.admin.progress("run").plan
    assert (plan.status, len(list(world.admin.actions()))) == (status, 1)
    assert words in plan.blockers[0]


def test_a_kill_between_proposing_and_noting_it_proposes_once(world, shop, autonomous, tick):
    step = {"id": "a", "operation": "sql"}
    step["params"] = {"statement": "UPDATE customers SET n = n + 1 WHERE id = 1"}
    code = f"client.plan('db', steps=[{step}], run_id='run')"
    killed(
        world.environment("autonomous"),
        code,
        "application.makers.plan_runner.PlanRunner._link_action",
    )
    tick()
    assert statuses(world) == {"a": "done"}
    assert (shop.one("SELECT sum(n) FROM customers"), len(list(world.admin.actions()))) == (1, 1)


def test_a_plan_goes_on_after_the_views_are_rebuilt(world, shop, tick):
    world.approve(start(world, mark("a", 1), mark("b", 2)).steps[0].action)
    assert cli("audit", "rebuild", "--yes", env=world.environment("admin")).returncode == 0
    tick()
    assert statuses(world) == {"a": "done", "b": "proposed"}


def test_sweep_steps_leave_alone_what_an_earlier_one_kept(guard, world, submit):
    db = guard("""CREATE TABLE t (id INTEGER PRIMARY KEY, a, updated_at);
        INSERT INTO t VALUES (1, 'x', 1e9), (2, 'x', 1e9), (3, 'y', 1e9)""")
    start(world, *(
        {"id": name, "kind": "sweep", "params": {"table": "t", "analysers": [name]}}
        for name in ("duplicate", "stale", "structural")
    ))  # fmt: skip
    plan = submit("run").plan
    assert (plan.status, plan.steps[2].outcome) == ("completed", "There was nothing to remove.")
    assert db.rows("SELECT id FROM t") == [(1,)]


TWINS = """
CREATE TABLE "É" (id INTEGER PRIMARY KEY, a, b); CREATE TABLE "é" (id INTEGER PRIMARY KEY, a, b);
INSERT INTO "É" VALUES (1, 'x', 'y'), (2, 'x', 'y'), (7, 'precious', 'z');
INSERT INTO "é" VALUES (6, 'x', 'y'), (7, 'x', 'y'), (8, 'x', 'y')"""


def test_a_sweep_step_keeps_to_its_own_table_and_to_its_upper_bound(guard, world):
    guard(TWINS)
    step = {"id": "a", "kind": "sweep", "params": {"table": "é"}, "accept": [{"at_most": 1}]}
    action = start(world, step).steps[0].action
    assert (action.params, action.status) == ({"table": "é", "ids": ["7", "8"]}, "blocked")
