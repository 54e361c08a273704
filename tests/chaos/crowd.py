"""The agents, reviewers and auditor who keep the servers busy. Each method is one turn."""

from itertools import count

from .model.witness import REFUSED_RUN
from .steps import OF_EVERY_CAMPAIGN

AGENTS = {"alone-1": "autonomous", "alone-2": "autonomous", "watched": "supervised"}
PEOPLE = {
    "reviewer-1": "reviewer",
    "reviewer-2": "reviewer",
    "undoer-1": "reviewer",
    "undoer-2": "reviewer",
    "auditor": "auditor",
}


class Crowd:
    def __init__(self, stage):
        self._resources = [stage.resources[name] for name in stage.plan.resources]
        self._tool = stage.resources.get("tool")
        self._witness, self._numbers = stage.witness, count(1)
        self._owed_steps, self._current = stage.owed_steps, {}

    def members(self):
        """Each one's name, their turn, and the longest pause between turns."""
        for name in AGENTS:
            yield name, self._propose, 0.2
        for name in ("reviewer-1", "reviewer-2"):
            yield name, self._review, 0.4
        for name in ("undoer-1", "undoer-2"):
            yield name, self._roll_back, 0.6
        yield "auditor", self._audit, 1.0

    def _gives_way(self, chance):
        """Mostly, while only the specialists' steps are behind."""
        return {*self._owed_steps()}.isdisjoint(OF_EVERY_CAMPAIGN) and chance.random() < 0.95

    def _propose(self, agent, chance):
        if self._gives_way(chance):
            return
        if agent not in self._current or chance.random() < 0.2:
            self._current[agent] = f"run-{next(self._numbers)}"
        run, task = self._current[agent], self._resource(chance).new_task(chance)
        action = agent.propose(task, run, "manual" if chance.random() < 0.15 else "on_approval")
        if "code" in action:
            del self._current[agent]
        elif action["status"] in ("approved", "executing"):
            agent.post(f"/v1/actions/{action['id']}/execute")

    def _resource(self, chance):
        """Mostly one that has steps with the fewest kills, since they need work to be reached."""
        owed = self._owed_steps()
        weights = [1 + 4 * any(f"({it.name})" in step for step in owed) for it in self._resources]
        return chance.choices(self._resources, weights)[0]

    def _review(self, reviewer, chance):
        waiting = "status=pending&status=approved&status=unknown&limit=4&order=newest"
        actions = reviewer.get(f"/v1/actions?{waiting}")["items"]
        for action in chance.sample(actions, len(actions)):
            path = f"/v1/actions/{action['id']}"
            if action["status"] == "approved":
                reviewer.post(f"{path}/execute")
            elif action["status"] == "unknown":
                # A call that has not arrived may yet, so for now only one that has is settled.
                if self._tool.took_effect(action):
                    self.settle(reviewer, action)
            elif chance.random() < 0.2:
                reviewer.post(f"{path}/reject", message="Not this one")
            elif action["preview"]:
                reviewer.post(f"{path}/approve", digest=action["preview"]["digest"])

    def settle(self, reviewer, action):
        """As a person does, by looking at the other system."""
        took_effect = self._tool.took_effect(action)
        reviewer.post(f"/v1/actions/{action['id']}/settle", took_effect=took_effect, message="Seen")

    def _roll_back(self, reviewer, chance):
        """A recent run, which its agent and another reviewer may well be working on."""
        if self._gives_way(chance):
            return
        latest = f"status=executed&resource={self._resource(chance).name}&order=newest&limit=4"
        if len(actions := reviewer.get(f"/v1/actions?{latest}")["items"]) > 1:
            run, how = chance.choice(actions)["run_id"], chance.choice(("stop", "skip", "skip"))
            reviewer.post(f"/v1/runs/{run}/rollback", on_conflict=how)

    def _audit(self, auditor, chance):
        if self._gives_way(chance):
            return
        auditor.get("/v1/audit/events?order=newest&limit=100")
        auditor.get("/v1/audit/checkpoint")
        # An auditor may not propose, and the refusal must be on the record.
        run = f"{REFUSED_RUN}{next(self._numbers)}"
        answer = auditor.post("/v1/actions", run_id=run, resource="x", operation="x", params={})
        self._witness.was_refused(run, answer)
