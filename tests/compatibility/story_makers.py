"""The story's plans and coordinations, with a scripted model."""

import yaml

from support.gemini_server import answer, error

LOOK = {"id": "look", "kind": "query", "params": {"statement": "SELECT id FROM items"}}
CHOOSE = {"id": "choose", "kind": "control", "prompt": "Choose n", "uses": ["look"]}
FLAG = {
    "id": "flag",
    "operation": "update",
    "params": {"table": "items", "ids": [3], "set": {"n": 1}},
    "accept": [{"at_least": 1}],
}
REPLIES = {
    "Choice": {"parameters": {"set.n": 4}, "reasoning": "Four is enough."},
    "Questions": {
        "success_criteria": ["An item is flagged"],
        "questions": [{"text": "Which item?", "specialist": "data:absent", "after": []}],
    },
    "Advice": {
        "summary": "Item 3 has no dependants.",
        "details": "",
        "confidence": 0.9,
        "recommendations": [],
        "risks": [],
        "evidence": ["The schema."],
    },
    "Review": {"conflicts": [], "for_a_person": ["May it be flagged?"]},
    "Solution": {
        "approach": "Flag item 3.",
        "citations": [{"question": 1, "point": "It has no dependants."}],
        "risks": ["It may be wanted."],
        "success_measures": ["It is flagged."],
    },
    "Tasks": {"steps": [FLAG]},
}


def member(name, tier="execution", **fields):
    front = {"name": name, "description": name, "tier": tier, "domain": "data"}
    return f"---\n{yaml.safe_dump(front | {'specialization': 'impact'} | fields)}---\nAdvise."


TEAM = {
    "absent.md": member("absent", model="gemini-0"),
    "deputy.md": member("deputy"),
    "lead.md": member("lead", "controller", delegates_to=["data:absent", "data:deputy"]),
}


def makers(it):
    def reply(asked):
        shape = asked.body["generationConfig"]["responseJsonSchema"]["title"]
        return error(404, "Gone") if "gemini-0" in asked.path else answer(replies[shape])

    def waiting(run_id):
        return next(it.admin.actions(run_id=run_id, status="pending"))

    it.model.reply, replies = reply, dict(REPLIES)
    choose = CHOOSE | {"edges": [{"to": "flag", "params": ["set.n"]}]}
    it.agent.plan("db", steps=[LOOK, choose, FLAG, FLAG | {"id": "again"}], run_id="planned")
    it.approve(waiting("planned"))
    it.agent.resume_run("planned")
    it.reviewer.reject(waiting("planned").id)
    it.agent.resume_run("planned")

    it.agent.plan("db", steps=[FLAG, FLAG | {"id": "again"}], run_id="stopped")
    it.reviewer.rollback("stopped")
    it.agent.resume_run("stopped")

    it.shop.write("INSERT INTO items (name) VALUES ('b')")
    it.agent.sweep("db", analysers=["duplicate"], run_id="swept")

    team = {"definitions": TEAM, "resources": ["db"]}
    it.agent.coordinate("Flag an item", run_id="coordinated", **team)
    replies["Tasks"] = "No plan."
    it.reviewer.resume_run("coordinated", guidance="It may")
    replies["Tasks"] = REPLIES["Tasks"]
    it.agent.resume_run("coordinated")

    def purged_meanwhile(asked):
        it.admin.purge("abandoned")
        return reply(asked)

    it.model.reply = purged_meanwhile
    it.agent.coordinate("Flag another", run_id="abandoned", **team)
