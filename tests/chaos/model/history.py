"""What the log says became of each action, and whether that is a life that an action may have."""

from dataclasses import dataclass, field

_OF_A_ROLLBACK = ("run.rollback_", "run.redo_")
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
    "action.partly_compensated": (("compensating",), "executed"),
    "action.compensation_lost": (("compensated", "executed"), "executed"),
    "action.redo_started": (("compensated", "executed"), "compensating"),
    "action.redone": (("compensating",), "executed"),
    "action.redo_refused": (("compensating",), None),
    "action.recorded": (_WAITING, "executing"),
    "action.attribution_confirmed": (("executed", "compensating", "compensated"), None),
    "action.rewrite_interrupted": (("compensating",), None),
}
"""For each event: the statuses that it may follow, and the one that it leads to, if just one."""

_REWRITES = (
    "action.compensated",
    "action.partly_compensated",
    "action.compensation_lost",
    "action.redone",
)


@dataclass
class Life:
    id: str
    run_id: str
    resource: str
    proposal: str
    status: str = "pending"
    effect: str | None = None
    """Where its undo data is, once it has executed."""
    left: tuple[str, str] | None = None
    """If only a part of it stands: the event that left it so, and where what that left is."""
    doubt: str | None = None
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
        if event.topic in _REWRITES:
            left = event.data.get("left")
            self.left = left and (event.topic, left["effect"])
        if event.topic in ("action.recorded", "action.attribution_confirmed"):
            self.doubt = event.data.get("doubt")
        self.status = status or event.data.get("status", self.status)


def lives_in(events):
    lives = {}
    for _ in replay(events, lives):
        pass
    return list(lives.values())


def replay(events, lives):
    """Yields each event, once `lives` has taken it in."""
    for event in events:
        if event.topic == "action.proposed":
            resource, proposal = event.data["resource"], event.data["proposal"]
            lives[event.action_id] = Life(event.action_id, event.run_id, resource, proposal)
        elif event.topic.startswith("action."):
            lives[event.action_id].take(event)
        yield event


def unfinished(events):
    """What recovery has yet to settle."""
    in_flight = [it for it in lives_in(events) if it.status in ("executing", "compensating")]
    last = {it.run_id: it.topic for it in events if it.topic.startswith(_OF_A_ROLLBACK)}
    begun = ("run.rollback_started", "run.rollback_went_ahead")
    return [f"Action {it.id} is still {it.status}." for it in in_flight] + [
        f"{run} is still being rolled back." for run, topic in last.items() if topic in begun
    ]
