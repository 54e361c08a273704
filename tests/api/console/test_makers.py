import re

import pytest
import yaml

from support.browsing import words
from support.folder_oracle import Folder
from support.gemini_server import GeminiServer, answer

MARKUP = "<b id=planted>"
MARK = {
    "id": "mark",
    "operation": "update",
    "params": {"table": "customers", "ids": [3], "set": {"n": 1}},
    "accept": [{"equals": 1}],
}
LISTS = {"recommendations": [], "risks": [], "evidence": ["The schema."]}
REPLIES = {
    "Choice": {"parameters": {"set.n": 7}, "reasoning": f"Seven fits. {MARKUP}"},
    "Questions": {
        "success_criteria": ["Marked"],
        "questions": [
            {"text": f"Safe? {MARKUP}", "specialist": "data:impact-analyst", "after": []}
        ],
    },
    "Advice": {"summary": "Nothing depends on it.", "details": "", "confidence": 0.9, **LISTS},
    "Review": {"conflicts": [], "for_a_person": ["Which customer?"]},
    "Solution": {
        "approach": "Mark the third.",
        "citations": [{"question": 1, "point": "It is safe."}],
        "risks": ["It may be the wrong one."],
        "success_measures": ["It is marked."],
    },
    "Tasks": {"steps": [MARK]},
}


@pytest.fixture
def model(world, monkeypatch):
    with GeminiServer(monkeypatch) as server:
        server.reply = lambda asked: answer(
            REPLIES[asked.body["generationConfig"]["responseJsonSchema"]["title"]]
        )
        world.restart("[gemini]\nsecond_opinion = false")
        yield


def test_a_control_steps_old_value_new_value_and_reasoning_are_shown(world, model, shop, visitor):
    edges = [{"to": "mark", "params": ["set.n"]}]
    control = {"id": "choose", "kind": "control", "prompt": "Pick", "context": "7", "edges": edges}
    plan = world.agent.plan("db", steps=[control, MARK], run_id="run")
    reviewer = visitor("reviewer")

    page = reviewer.get(f"/actions/{plan.steps[1].action.id}")
    assert f"set.n 1 → 7 Seven fits. {MARKUP} (choose)" in words(page)
    assert MARKUP not in page.text
    assert "Steps: 1 of 2 done" in words(reviewer.get("/runs/run"))


def test_a_coordination_is_followed_and_answered_on_its_runs_page(world, model, shop, visitor):
    world.agent.coordinate(f"Mark a customer {MARKUP}", run_id="a/b")
    reviewer = visitor("reviewer")
    page = reviewer.get("/runs/a%2Fb")
    assert MARKUP not in page.text
    for told in ("1 of 1 answered", "Nothing depends on it.", "Which customer?", "Give guidance"):
        assert told in words(page)

    form = {"run_id": "a/b", "seen": re.search(r'name="seen" value="(\d+)"', page.text)[1]}
    assert reviewer.submit("/resume", **form, guidance="The third one").status_code == 200
    assert "has moved on" in reviewer.submit("/resume", **form, guidance="Any").json()["detail"]

    page = words(reviewer.get("/runs/a%2Fb"))
    for told in ("The third one", "Mark the third.", "Steps: 0 of 1 done", "Update 1 customer"):
        assert told in page
    assert "Mark a customer" in str(yaml.safe_load(reviewer.get("/coordination-logs/a%2Fb").text))
    world.admin.purge("a/b")
    assert "The third one" not in words(reviewer.get("/runs/a%2Fb"))


def test_a_sweeps_reasons_stand_beside_its_items(world, tmp_path, visitor):
    world.admin.add_resource("files", Folder(tmp_path / "f", {"a.txt": "x", "b.txt": "x"}).url)
    sweep = world.agent.sweep("files", analysers=["duplicate"])
    [candidate] = sweep.candidates
    page = words(visitor("reviewer").get(f"/actions/{sweep.plan.steps[0].action.id}"))
    assert candidate.findings[0].reason in page.partition("What would change")[2]
