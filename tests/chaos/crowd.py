"""The agents, reviewers and auditor who keep the servers busy. Each method is one turn."""

from itertools import count

from .model.witness import REFUSED_RUN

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
        self._resources, self._tool = list(stage.resources.values()), stage.resources.get("tool")
        self._witness, self._numbers = stage.witness, count(1)
        self._runs, self._current = [], {}

    def members(self):
        """Each one's name, their turn, and the longest pause between turns."""
        for name in AGENTS:
            yield name, self._propose, 0.2
        for name in ("reviewer-1", "reviewer-2"):
            yield name, self._review, 0.4
        for name in ("undoer-1", "undoer-2"):
            yield name, self._roll_back, 0.4
        yield "auditor", self._audit, 1.0

    def _propose(self, agent, chance):
        if agent not in self._current or chance.random() < 0.2:
            self._current[agent] = f"run-{next(self._numbers)}"
        run, task = self._current[agent], chance.choice(self._resources).new_task(chance)
        self._witness.tasks[task.name] = task
        action = agent.post(
            "/v1/actions",
            run_id=run,
            resource=task.resource,
            operation=task.operation,
            params=task.params,
            reason=task.name,
            execute="manual" if chance.random() < 0.15 else "on_approval",
        )
        if "code" in action:
            del self._current[agent]
            return
        if run not in self._runs:
            self._runs.append(run)
        if action["status"] in ("approved", "executing"):
            agent.post(f"/v1/actions/{action['id']}/execute")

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
        if len(self._runs) < 3:
            return
        run = self._runs[-1 - min(int(chance.expovariate(0.25)), len(self._runs) - 1)]
        reviewer.post(f"/v1/runs/{run}/rollback", on_conflict=chance.choice(("stop", "skip")))
        if chance.random() < 0.7 and run in self._runs:
            self._runs.remove(run)

    def _audit(self, auditor, _):
        auditor.get("/v1/audit/events?order=newest&limit=100")
        auditor.get("/v1/audit/checkpoint")
        # An auditor may not propose, and the refusal must be on the record.
        run = f"{REFUSED_RUN}{next(self._numbers)}"
        answer = auditor.post("/v1/actions", run_id=run, resource="x", operation="x", params={})
        self._witness.was_refused(run, answer)
