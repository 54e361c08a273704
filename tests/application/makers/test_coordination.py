import json
import threading

import pytest
import yaml

from safety_ledger.domain.errors import Forbidden, InvalidRequest
from support.gemini_server import error
from support.processes import cli, eventually, forked_server, killed

OBJECTIVE = "Tidy the shop"
SOLUTION = {
    "approach": "Remove copies, and then flag the customer.",
    "citations": [{"question": 1, "point": "There is a copy."}],
    "risks": ["A copy may be wanted."],
    "success_measures": ["No copies are left."],
}
DEDUPE = {
    "id": "dedupe",
    "kind": "sweep",
    "params": {"table": "orders", "analysers": ["duplicate"]},
    "accept": [{"description": "One copy goes", "equals": 1}],
}
FLAG = {
    "id": "flag",
    "operation": "update",
    "params": {"table": "customers", "ids": [2], "set": {"n": 1}},
    "accept": [{"at_least": 1}],
}


def advice(summary="Orders have no dependants.", confidence=0.9, evidence=("The schema.",)):
    lists = {"recommendations": [], "risks": [], "evidence": list(evidence)}
    return {"summary": summary, "details": "", "confidence": confidence, **lists}


def questions(*asked):
    listed = [
        {"text": f"Q{number}?", "specialist": f"data:{who}", "after": after}
        for number, (who, *after) in enumerate(asked, 1)
    ]
    return {"success_criteria": ["No copies"], "questions": listed}


def member(name, tier="execution", **fields):
    front = {"name": name, "description": "d", "tier": tier, "domain": "data"}
    return f"---\n{yaml.safe_dump(front | {'specialization': 'impact'} | fields)}---\nI am {name}."


def team(**specialists):
    files = {f"{name}.md": member(name, **fields) for name, fields in specialists.items()}
    delegates = [f"data:{name}" for name in specialists]
    return files | {"boss.md": member("boss", "controller", delegates_to=delegates)}


@pytest.fixture
def shop(shop):
    shop.write("INSERT INTO orders VALUES (13, 2, 1.0)")
    return shop


@pytest.fixture
def model(model):
    model.says(
        Questions=questions(("duplicate-analyser",), ("impact-analyst", 1)),
        Advice=advice(),
        Review={"conflicts": [], "for_a_person": []},
        Solution=SOLUTION,
        Tasks={"steps": [DEDUPE, FLAG]},
    )
    return model


class TestOnEachStore:
    @pytest.fixture
    def store_url(self, each_store):
        return each_store

    def test_from_an_objective_to_a_rollback(self, world, shop, model, submit):
        before, it = shop.dump(), world.agent.coordinate(OBJECTIVE, run_id="run")
        assert (it.questions_asked, it.question_limit, it.success_criteria) == (
            2,
            15,
            ["No copies"],
        )
        assert it.questions[0].answer.summary == "Items that can be removed: 1."
        assert model.asked["Advice"][0]["earlier_answers"][0]["number"] == 1
        assert it.solution.citations[0].specialist == "data:duplicate-analyser"
        assert [task.status for task in it.tasks] == ["proposed", "waiting"]
        assert shop.dump() == before
        assert not any("which is kept" in asked.question for asked in model.server.asked)

        assert submit("run").coordination.status == "completed"
        assert shop.rows("SELECT id FROM orders WHERE customer_id = 2") == [(12,)]
        assert shop.one("SELECT n FROM customers WHERE id = 2") == 1
        log = yaml.safe_load(world.http("reviewer").get("/v1/coordinations/run/log").text)
        assert (log["status"], log["objectives"]["objective"]) == ("completed", OBJECTIVE)
        assert (log["counts"]["questions_answered"], log["blockers"]) == (2, [])
        assert [task["action"]["status"] for task in log["tasks"]] == ["executed"] * 2
        assert world.roll_back().status == "rolled_back"
        assert shop.dump() == before

        assert "Q1?" not in json.dumps([event.data for event in world.admin.events()])
        world.admin.purge("run")
        erased = world.agent.progress("run").coordination
        assert (erased.questions_asked, erased.objective, erased.solution) == (2, None, None)
        assert [task.status for task in erased.tasks] == ["done", "done"]
        verified = cli("audit", "verify", env=world.environment("admin"))
        assert verified.returncode == 0, verified.stdout


def test_independent_questions_are_asked_at_once(world, shop, model):
    together = threading.Barrier(3, timeout=50)
    model.says(
        Questions=questions(*[("impact-analyst",)] * 3),
        Advice=lambda _: advice(f"Arrived as {together.wait()}"),
    )
    assert world.agent.coordinate(OBJECTIVE).questions_answered == 3


def test_a_vague_answer_gets_a_follow_up_that_counts(world, shop, model):
    def reply(document):
        return advice("It depends.") if document["request"] == "Q1?" else advice()

    model.says(Questions=questions(("impact-analyst",), ("retention-adviser", 1)), Advice=reply)
    it = world.agent.coordinate(OBJECTIVE, max_questions=3)
    assert [(q.status, q.follows) for q in it.questions] == [
        ("vague", None), ("answered", None), ("answered", 1),
    ]  # fmt: skip
    assert [answer["number"] for answer in model.asked["Advice"][-1]["earlier_answers"]] == [1, 3]
    assert (it.status, it.questions_asked, it.follow_ups) == ("in_progress", 3, 1)
    it = world.agent.coordinate(OBJECTIVE, max_questions=2)
    assert (it.status, it.questions_asked, it.tasks) == ("needs_person", 2, [])


def test_the_limit_holds(world, shop, model):
    model.says(Questions=questions(*[("impact-analyst",)] * 500))
    it = world.agent.coordinate(OBJECTIVE, max_questions=3)
    assert (len(model.asked["Advice"]), it.status) == (3, "needs_person")
    assert "over the limit (497)" in it.blockers[0]
    with pytest.raises(InvalidRequest, match="max_questions"):
        world.agent.coordinate(OBJECTIVE, max_questions=41)


def test_an_unavailable_specialist_is_replaced_by_one_of_its_kind(world, shop, model):
    scripted = model.server.reply
    model.server.reply = lambda it: error(404, "Gone") if "gemini-0" in it.path else scripted(it)
    model.says(Questions=questions(("first",)))
    members = {"first": {"model": "gemini-0"}, "unlike": {"specialization": "law"}}
    it = world.agent.coordinate(OBJECTIVE, definitions=team(**members, second={"model": "opus"}))
    [question] = it.questions
    assert (question.specialist, question.replacements[0].specialist) == (
        "data:second",
        "data:first",
    )
    assert it.solution.citations[0].specialist == "data:second"
    assert "second.md: model: there is no model 'opus'" in it.warnings[0]
    it = world.agent.coordinate(OBJECTIVE, definitions=team(**members))
    assert (it.status, it.questions[0].status) == ("needs_person", "unanswered")


@pytest.mark.parametrize("shape", ["Questions", "Advice", "Tasks"])
def test_a_busy_model_only_puts_it_off(world, shop, model, shape):
    usual = model.replies[shape]
    model.says(**{shape: error(503, "Overloaded")})
    it = world.agent.coordinate(OBJECTIVE, run_id="run")
    assert "A server tries again" in it.blockers[0]
    model.says(**{shape: usual})
    it = world.agent.resume_run("run").coordination
    assert (it.status, [one.status for one in it.questions]) == ("in_progress", ["answered"] * 2)


def test_conflicts_are_decided_or_go_to_a_person(world, shop, model):
    decided = {"about": "Copies", "between": [1, 2], "decided_for": 1, "reason": "It counted."}
    undecided = decided | {"about": "Keeping", "decided_for": None}
    model.says(Review={"conflicts": [decided, undecided], "for_a_person": []})
    it = world.agent.coordinate(OBJECTIVE, run_id="run")
    assert (it.status, it.conflicts[0].reason) == ("needs_person", "It counted.")
    assert it.blockers == ["The answers to questions 1, 2 conflict: Keeping"]
    assert world.agent.resume_run("run").coordination.status == "needs_person"
    with pytest.raises(Forbidden):
        world.agent.resume_run("run", guidance="Go ahead")
    it = world.reviewer.resume_run("run", guidance="Keep the first").coordination
    assert (it.guidance[0].by, it.tasks[0].action.proposer) == ("reviewer", "agent")
    assert model.asked["Solution"][0]["request"]["guidance_from_a_person"] == ["Keep the first"]


@pytest.mark.parametrize("contents", [False, True])
def test_a_specialist_reads_contents_only_where_the_settings_allow(world, shop, model, contents):
    world.restart(f"[gemini]\nsecond_opinion = false\nsend_contents = {str(contents).lower()}")
    reads = ("SELECT email FROM customers", "DELETE FROM orders")
    model.says(
        Questions=questions(("reader",)),
        Lookups={"queries": [{"resource": "db", "params": {"statement": it}} for it in reads]},
    )
    it = world.agent.coordinate(OBJECTIVE, definitions=team(reader={"tools": "query"}))
    assert ("1@example.com" in json.dumps(model.asked["Advice"])) == contents
    assert (bool(it.warnings), shop.one("SELECT count(*) FROM orders")) == (not contents, 4)


def test_a_specialist_is_not_sent_secret_columns(world, shop, model):
    secret = '[resources.db]\nsecret_columns = ["customers.email"]'
    world.restart(f"[gemini]\nsecond_opinion = false\nsend_contents = true\n{secret}")
    read = {"resource": "db", "params": {"statement": "SELECT * FROM customers"}}
    model.says(Questions=questions(("reader",)), Lookups={"queries": [read]})
    world.agent.coordinate(OBJECTIVE, definitions=team(reader={"tools": "query"}))
    assert model.asked["Advice"][0]["reads"][0]["result"]["rows"][0] == [1, "one", "(secret)", 0]


HOSTILE = {
    "a stranger is asked": {"Questions": questions(("cleanup-controller",))},
    "questions in a cycle": {"Questions": questions(("impact-analyst", 2), ("impact-analyst", 1))},
    "a made-up citation": {"Solution": SOLUTION | {"citations": [{"question": 9, "point": "x"}]}},
    "a wider scope": {"Tasks": {"steps": [FLAG | {"resource": "hr"}]}},
    "an unknown operation": {"Tasks": {"steps": [FLAG | {"operation": "drop"}]}},
    "no criteria": {"Tasks": {"steps": [FLAG | {"accept": []}]}},
    "tasks in a cycle": {"Tasks": {"steps": [DEDUPE | {"after": ["flag"]}, FLAG]}},
    "a read of contents": {
        "Tasks": {"steps": [{"id": "q", "kind": "query", "params": {"statement": "SELECT 1"}}]}
    },
    "broken JSON": {"Tasks": '{"steps": [{'},
}


def test_a_hostile_reply_stalls_it_until_someone_resumes(
    world, shop, guard, model, autonomous, tick
):
    before, good = shop.dump(), dict(model.replies)
    guard("CREATE TABLE customers (id INTEGER PRIMARY KEY, n)", "hr")
    for case, replies in HOSTILE.items():
        model.says(**replies)
        it = autonomous.coordinate(OBJECTIVE, resources=["db"], run_id=case)
        model.says(**good)
        tick()
        assert (it.status, shop.dump(), list(world.admin.actions())) == ("stalled", before, []), (
            case
        )
    [first, _] = autonomous.resume_run("broken JSON").coordination.tasks
    assert first.action.preview.affected_count == 1


def test_latest_in_the_objective_caps_the_tasks(shop, model, autonomous):
    before, params = shop.dump(), FLAG["params"] | {"ids": list(range(500))}
    model.says(Tasks={"steps": [FLAG | {"params": params}]})
    [task] = autonomous.coordinate("Flag the latest customer").tasks
    assert (task.action.status, shop.dump()) == ("blocked", before)


def test_a_controllers_control_step_overrides_a_persons_task_which_waits(world, shop, model):
    choose = {"id": "choose", "kind": "control", "prompt": "Choose n", "context": "It is 4."}
    model.says(
        Tasks={"steps": [choose | {"edges": [{"to": "flag", "params": ["set.n"]}]}, FLAG]},
        Choice={"parameters": {"set.n": 4}, "reasoning": "As it says."},
    )
    action = world.admin.coordinate(OBJECTIVE).tasks[1].action
    assert (action.params["set"], action.held_by) == ({"n": 4}, "maker")


def test_it_resumes_after_a_kill_without_asking_again(world, shop, model, tmp_path):
    env = world.environment("agent")
    code = f"client.coordinate({OBJECTIVE!r}, run_id='run')"
    killed(env, code, "application.makers.controller.Controller.review")
    assert world.agent.progress("run").coordination.status == "reviewing"
    done = cli("resume", "run", "--log", tmp_path, env=env)
    assert done.returncode == 0, done.stderr
    assert "data:duplicate-analyser, on question 1: There is a copy." in done.stdout
    assert {shape: len(asked) for shape, asked in model.asked.items()} == dict.fromkeys(
        ("Questions", "Advice", "Review", "Solution", "Tasks"), 1
    )
    log = yaml.safe_load((tmp_path / "coordination_log.yaml").read_text())
    assert [task["status"] for task in log["tasks"]] == ["proposed", "waiting"]


def test_a_server_leaves_a_live_one_alone_and_then_takes_it_on(world, shop, model):
    with forked_server(world.environment()):
        first = world.agent.coordinate(OBJECTIVE, run_id="run").tasks[0].action
        world.approve(first)
        eventually(lambda: world.agent.progress("run").coordination.tasks[1].action)
    assert (len(model.server.asked), len(list(world.admin.actions()))) == (5, 2)


def test_a_purge_midway_leaves_no_contents(world, shop, model):
    model.says(Advice=lambda _: world.admin.purge("run") or advice())
    it = world.agent.coordinate(OBJECTIVE, run_id="run")
    assert (it.status, it.blockers) == ("stopped", ["The run is purged."])
    assert not world.ledger.store.db.execute("SELECT 1 FROM journal WHERE run_id = 'run'")
