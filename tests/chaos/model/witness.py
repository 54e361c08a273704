"""Remembers what was asked of the ledger, and everything that its answers said had happened."""

import json
from collections import Counter

REFUSED_RUN = "refused-"

_EVENT_BEHIND = {
    "approved": "action.approved",
    "cancelled": "action.cancelled",
    "compensated": "action.compensated",
    "compensating": "action.compensation_started",
    "executed": "action.executed",
    "executing": "action.execution_started",
    "failed": "action.execution_failed",
    "rejected": "action.rejected",
    "unknown": "action.outcome_unknown",
}


class Witness:
    def __init__(self):
        self.tasks, self.promises, self.checkpoints = {}, set(), set()
        self.faults, self.disk_full, self.answers = [], Counter(), 0
        self.commits, self.keys = {}, {}
        """By task: whether the gateway said that it committed, and the key that it gave a row."""
        self.calls = {}
        """By task that a coding agent did: its run, and whether the hook after it went well."""

    def hear(self, body):
        """Takes note of an answer, and returns it parsed."""
        answer = json.loads(body)
        if "code" in answer:
            self._hear_problem(answer["detail"])
        else:
            self.answers += 1
        for item in answer.get("items", [answer.get("action", answer)]):
            if "validation" in item:
                self._hear_action(item)
            elif "position" in item:
                self.promises.add(("event", item["position"], item["stream"], item["type"]))
            elif "restored_count" in item and not item["dry_run"]:
                self._hear_rollback(item)
            elif "note" in item:
                self.checkpoints.add((item["size"], item["root"]))
        return answer

    def was_refused(self, run, answer):
        self.promises.add(("refusal", run, answer.get("code")))

    def _hear_problem(self, detail):
        if "No space left on device" in detail or "disk is full" in detail:
            self.disk_full["store" if detail.startswith("The ledger") else "files"] += 1

    def _hear_action(self, action):
        id = action["id"]
        self.promises.add((id, _EVENT_BEHIND.get(action["status"], "action.validated")))
        self.promises.update((id, "approved by", it["by"]) for it in action["approvals"])
        if action["preview"]:
            self.promises.add((id, "previewed as", action["preview"]["digest"]))
        if action["result"]:
            self.promises.add((id, "action.executed"))

    def _hear_rollback(self, report):
        if len(report["run_ids"]) < 2:
            self.promises.add((report["run_id"], report["status"], report["restored_count"]))
        elif report["status"] == "rolled_back":  # Each run's event has only its own count.
            self.promises |= {(run, "rolled_back") for run in report["run_ids"]}
        for action in report["actions"]:
            if action["outcome"] in ("compensated", "already_compensated"):
                self.promises.add((action["action_id"], "action.compensated"))
            elif action["outcome"] == "redone":
                self.promises.add((action["action_id"], "action.redone"))


def promises_kept_by(event):
    """What an answer may say, on the strength of this event."""
    yield "event", event.position, event.stream, event.topic
    yield event.action_id, event.topic
    data = event.data
    if event.topic == "action.approved":
        yield event.action_id, "approved by", data["actor"]
    elif event.topic == "action.validated" and data["preview"]:
        yield event.action_id, "previewed as", data["preview"]["digest"]
    elif event.topic == "action.redo_started":  # It has the same status as an undo.
        yield event.action_id, "action.compensation_started"
    elif event.topic in ("run.rollback_finished", "run.redo_finished"):
        yield event.run_id, data["status"]
        yield event.run_id, data["status"], data["restored_count"]
    elif event.topic == "refusal.recorded":
        yield "refusal", data["run_id"], data["code"]
