import json

import pytest

from safety_ledger.domain.errors import InvalidOperation, InvalidRequest
from support.clock import StoppedClock
from support.gemini_server import error
from support.processes import cli

LOOK = {"id": "look", "kind": "query", "params": {"statement": "SELECT id, total FROM orders"}}
REMOVE = {"id": "remove", "operation": "delete", "params": {"table": "orders", "ids": [10]}}
MARK = {
    "id": "mark",
    "operation": "update",
    "params": {"table": "customers", "ids": [3], "set": {"n": 1}},
}


def control(*edges, **more):
    edges = [{"to": to, "params": names} for to, *names in edges or [("remove", "ids")]]
    step = {"id": "choose", "kind": "control", "prompt": "Pick small orders", "uses": ["look"]}
    return step | {"edges": edges} | more


def choice(**parameters):
    return {"parameters": parameters, "reasoning": "Order 12 is tiny."}


PLAN = """\
objective: Clear out tiny orders
resource: db
steps:
  - id: look
    kind: query
    params: {statement: "SELECT id, total FROM orders"}
  - id: choose
    kind: control
    prompt: Pick small orders
    uses: look
    edges:
      - {to: remove, params: ids}
      - {to: mark, params: set.n}
  - id: remove
    operation: delete
    params: {table: orders, ids: [10]}
  - id: mark
    operation: update
    params: {table: customers, ids: [3], set: {n: 1}}
    accept:
      - equals: 1
"""


def test_a_file_runs_from_the_command_line_and_is_rolled_back(world, shop, model, tmp_path):
    before, env = shop.dump(), world.environment()
    (tmp_path / "plan.yaml").write_text(PLAN)
    model.says(Choice=choice(**{"ids": [12], "set.n": 7}))
    started = cli("plan", "--file", tmp_path / "plan.yaml", "--run", "run", env=env)
    assert started.returncode == 0, started.stderr
    assert "Control step 'choose' changed ids from [10] to [12]" in started.stdout
    assert model.asked["Choice"][0]["earlier_results"]["look"]["rows"][2] == [12, 1.0]

    [first] = world.reviewer.actions()
    assert 'to [12]. The model\'s reasoning: "Order 12 is tiny."' in first.reason
    world.approve(first)
    resumed = json.loads(cli("resume", "run", "--json", env=env).stdout)
    second = world.reviewer.action(resumed["plan"]["steps"][3]["action"]["id"])
    edited = world.reviewer.edit(second.id, params=second.params | {"ids": [2]})
    [override] = world.reviewer.overrides(edited.id)
    assert (override.parameter, override.old, override.new) == ("set.n", 1, 7)
    world.approve(edited)
    assert world.admin.resume_run("run").plan.status == "completed"
    assert shop.rows("SELECT id FROM orders") == [(10,), (11,)]
    assert shop.one("SELECT n FROM customers WHERE id = 2") == 7
    assert len(model.server.asked) == 1
    assert world.roll_back().status == "rolled_back"
    assert shop.dump() == before


def test_one_value_goes_to_several_steps(shop, model, autonomous):
    model.says(Choice=choice(ids=[2]))
    again = MARK | {"id": "again", "params": MARK["params"] | {"set": {"name": "x"}}}
    plan = autonomous.plan(
        "db", steps=[LOOK, control(("mark", "ids"), ("again", "ids")), MARK, again]
    )
    assert plan.status == "completed"
    assert shop.rows("SELECT id, name FROM customers WHERE n = 1") == [(2, "x")]


def test_empty_context_asks_nothing_and_overrides_nothing(world, shop, model):
    nothing = LOOK | {"params": {"statement": "SELECT id FROM orders WHERE total < 0"}}
    plan = world.agent.plan("db", steps=[nothing, control(context=" \n"), REMOVE])
    assert (plan.steps[2].action.params, plan.steps[2].overrides) == (REMOVE["params"], [])
    assert model.server.asked == []


def test_a_persons_own_step_runs_and_an_overridden_one_waits(world, shop, model):
    model.says(Choice=choice(**{"set.n": 9}))
    own = MARK | {"id": "own", "params": MARK["params"] | {"ids": [1]}}
    steps = world.admin.plan("db", steps=[own, LOOK, control(("mark", "set.n")), MARK]).steps
    assert (steps[0].action.status, steps[3].action.held_by) == ("executed", "maker")


BAD = {
    "a parameter with no edge": choice(ids=[12], table="customers"),
    "the whole of a routed part": choice(set={"email": None}),
    "a wrong type": choice(ids="all"),
    "a wrong type for a column": choice(**{"set.n": "DROP"}),
    "an empty list": choice(ids=[]),
    "an operation": choice(ids=[12]) | {"operation": "drop"},
    "no reasoning": {"parameters": {"ids": [12]}},
    "broken JSON": '{"parameters": {"ids": [1',
    "a refused question": error(400, "Too long"),
}


def test_a_bad_reply_stops_the_step(world, shop, model, autonomous):
    before = shop.dump()
    for case, reply in BAD.items():
        model.says(Choice=reply)
        steps = [LOOK, control(("remove", "ids"), ("mark", "set.n")), REMOVE, MARK]
        plan = autonomous.plan("db", steps=steps)
        assert [it.status for it in plan.steps] == ["done", "failed", "stopped", "stopped"], case
        assert plan.steps[1].error.code == "NO_USABLE_REPLY"
        assert (shop.dump(), list(world.admin.actions())) == (before, [])


@pytest.mark.parametrize("status", [429, 503])
def test_a_step_outlasts_a_busy_model(world, shop, model, autonomous, tick, monkeypatch, status):
    clock = StoppedClock(monkeypatch)
    replies = iter([error(status, "Busy"), choice(ids=[11])])
    model.says(Choice=lambda _: next(replies))
    assert autonomous.plan("db", steps=[LOOK, control(), REMOVE]).steps[1].status == "done"

    model.says(Choice=error(status, "Busy"))
    run_id = autonomous.plan("db", steps=[LOOK, control(), REMOVE]).run_id
    for pause in (2, 8):
        asked = len(model.asked["Choice"])
        clock.tick(pause - 1)
        tick()
        assert len(model.asked["Choice"]) == asked
        clock.tick(1)
        tick()
        assert len(model.asked["Choice"]) > asked
    assert "NO_USABLE_REPLY" in str(autonomous.progress(run_id).plan.blockers)
    model.says(Choice=choice(ids=[12]))
    clock.tick(32)
    tick()
    steps = autonomous.progress(run_id).plan.steps
    assert (steps[1].status, steps[2].action.params["ids"]) == ("done", [12])


def test_latest_in_a_prompt_caps_what_is_chosen(shop, model, autonomous):
    before = shop.dump()
    model.says(Choice=choice(ids=list(range(500))))
    plan = autonomous.plan("db", steps=[LOOK, control(prompt="Pick the latest order"), REMOVE])
    assert (plan.steps[2].action.status, shop.dump()) == ("blocked", before)


FAULTY = [
    ([LOOK, REMOVE, control()], InvalidRequest, "cycle: remove → choose → remove"),
    ([LOOK, control(("choose", "ids"))], InvalidRequest, "is a control step"),
    ([REMOVE | {"after": ["mark"]}, MARK], InvalidRequest, "cycle"),
    ([REMOVE | {"after": ["remove"]}], InvalidRequest, "cycle"),
    ([LOOK, control(("gone", "ids"))], InvalidRequest, "there is no step 'gone'"),
    ([REMOVE, REMOVE], InvalidRequest, "Two steps have the id"),
    ([LOOK, control(("mark", "set", "set.n")), MARK], InvalidRequest, "Two edges"),
    ([LOOK, control(("remove", "idz")), REMOVE], InvalidOperation, "not one of: table, ids"),
    ([LOOK, control(("remove", "ids.7")), REMOVE], InvalidOperation, "no place for 'ids.7'"),
    ([REMOVE | {"accept": [{"description": "Fine"}]}], InvalidRequest, "give at_least"),
]


def test_a_faulty_plan_is_refused_whole(world, shop):
    for steps, refusal, words in FAULTY:
        with pytest.raises(refusal, match=words):
            world.admin.plan("db", steps=steps)
    assert list(world.admin.runs()) == []


def test_the_model_is_not_sent_a_secret_column_that_a_step_read(world, shop, model, tmp_path):
    world.restart(
        '[gemini]\nsecond_opinion = false\n[resources.db]\nsecret_columns = ["orders.total"]'
    )
    (tmp_path / "plan.yaml").write_text(PLAN)
    model.says(Choice=choice(ids=[12]))
    started = cli("plan", "--file", tmp_path / "plan.yaml", env=world.environment())
    assert started.returncode == 0, started.stderr
    assert model.asked["Choice"][0]["earlier_results"]["look"]["rows"][2] == [12, "(secret)"]
