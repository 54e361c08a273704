"""What the log says became of each action, and whether that is a life that an action may have."""

from dataclasses import dataclass, field

_WAITING = ("pending", "blocked", "approved")
_MOVES = {
    "action.validated": (_WAITING, "pending"),
    "action.held": (("pending", "approved"), "pending"),
    "action.approved": (("pending",), "approved"),
    "action.rejected": (_WAITING, "rejected"),
    "action.cancelled": (_WAITING, "cancelled"),
    "action.execution_started": (("approved",), "executing"),
    "action.preview_went_stale": (("executing",), "pending"),
    "action.execution_interrupted": (("executing",), "approved"),
    "action.execution_failed": (("executing", "unknown"), "failed"),
    "action.outcome_unknown": (("executing", "compensating"), "unknown"),
    "action.executed": (("executing", "unknown"), "executed"),
    "action.compensation_started": (("executed",), "compensating"),
    "action.compensated": (("compensating", "unknown"), "compensated"),
    "action.compensation_refused": (("compensating", "unknown"), "executed"),
    "action.rewrite_interrupted": (("compensating",), "executed"),
}
"""For each event: the statuses that it may follow, and the one that it leads to."""


@dataclass
class Life:
    id: str
    run_id: str
    resource: str
    proposal: str
    status: str = "pending"
    effect: str | None = None
    """Where its undo data is, once it has executed."""
    unlawful: list[str] = field(default_factory=list)

    def take(self, event):
        allowed, status = _MOVES[event.topic]
        # Only an outside call has no marker to ask.
        if self.status not in allowed or (status == "unknown" and self.resource != "tool"):
            self.unlawful.append(f"{event.topic} at {event.position}, when it was {self.status}")
        if event.topic == "action.validated" and event.data["level"] == "blocked":
            status = "blocked"
        if event.topic == "action.executed":
            self.effect = event.data["effect"]
        self.status = status


def lives_in(events):
    lives = {}
    for event in events:
        if event.topic == "action.proposed":
            resource, proposal = event.data["resource"], event.data["proposal"]
            lives[event.action_id] = Life(event.action_id, event.run_id, resource, proposal)
        elif event.topic.startswith("action."):
            lives[event.action_id].take(event)
    return list(lives.values())


def unfinished(events):
    """What recovery has yet to settle."""
    in_flight = [it for it in lives_in(events) if it.status in ("executing", "compensating")]
    last = {it.run_id: it.topic for it in events if it.topic.startswith("run.rollback_")}
    begun = ("run.rollback_started", "run.rollback_went_ahead")
    return [f"Action {it.id} is still {it.status}." for it in in_flight] + [
        f"{run} is still being rolled back." for run, topic in last.items() if topic in begun
    ]
