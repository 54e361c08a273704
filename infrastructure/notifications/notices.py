"""Which events people are told of, and in what words.

A notice is made from events alone and never from the journal, so it holds names and counts but no
statement, row, path or reason.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import quote

from ...application.ports.store import LoggedEvent, Store
from ...domain.action import UNDECIDED, Action
from ...domain.action_events import Held, OutcomeUnknown, Recorded, Validated
from ...domain.effect import affected_count
from ...domain.freeze import Freeze, FreezeDeclared, FreezeLifted
from ...domain.oversight.alarm import TriggerFired
from ...domain.rules.concern import amount
from ...domain.run import RedoFinished, RollbackFinished
from ...domain.verdict import highest
from ..settings.notifications import Subject

TOPICS: dict[Subject, tuple[str, ...]] = {
    "waiting": (Held.TOPIC, Validated.TOPIC),
    "unknown": (OutcomeUnknown.TOPIC,),
    "trigger": (TriggerFired.TOPIC,),
    "freeze": (FreezeDeclared.TOPIC, FreezeLifted.TOPIC),
    "rollback": (RollbackFinished.TOPIC, RedoFinished.TOPIC),
    "recorded": (Recorded.TOPIC,),
}


@dataclass(frozen=True)
class Notice:
    type: str
    at: datetime
    title: str
    """The ledger's own words, with nothing that a caller chose."""
    text: str
    path: str
    data: dict[str, Any]


def notice_of(store: Store, logged: LoggedEvent) -> Notice | None:
    """None where there is nothing to tell, or no longer anything to do."""
    match event := logged.event:
        case Held() | Validated(level="blocked") | OutcomeUnknown() | Recorded(would_be_held=True):
            action = store.load(Action, logged.action_id or "")
            return _of_action(action, event) if action else None
        case FreezeDeclared() | FreezeLifted():
            freeze = store.load(Freeze, event.originator_id.partition(":")[2])
            return _of_freeze(freeze, event) if freeze else None
        case RollbackFinished() | RedoFinished():
            return _of_rollback(logged.run_id or "", event)
        case TriggerFired():
            return _of_trigger(event)
    return None


def _of_action(
    action: Action, event: Held | Validated | OutcomeUnknown | Recorded
) -> Notice | None:
    it, verdict = action.proposed, action.validated
    changes = action.preview.changes if action.preview else ()
    data = {
        "action_id": action.id,
        "run_id": it.run_id,
        "proposer": it.proposer,
        "resource": it.resource,
        "status": action.status,
        "validation_level": verdict.level,
        "risk": highest(risk.severity for risk in verdict.risks),
        "held_by": action.held.by if action.held else None,
        "affected_count": affected_count(changes) if action.preview else None,
    }
    path = f"/actions/{action.id}"
    if isinstance(event, OutcomeUnknown):
        if action.status != "unknown":
            return None
        text = f"Nobody knows whether a call by {it.proposer} on {it.resource} took effect."
        return Notice("action.unknown", event.timestamp, "An outcome is unknown", text, path, data)
    if isinstance(event, Recorded):
        destroyed = sum(count.destroyed for count in changes)
        text = (
            f"A command of {it.proposer} changed {amount(affected_count(changes), 'item')} in "
            f"{it.resource}, removing {destroyed:,} (run {it.run_id}). Nobody approved it."
        )
        title = "A recorded command would have been held"
        return Notice(event.TOPIC, event.timestamp, title, text, path, data)
    if action.status not in UNDECIDED or event != (action.held or verdict):
        return None
    what = f"change {amount(affected_count(changes), 'item')}" if action.preview else "act"
    if destroyed := sum(count.destroyed for count in changes):
        what += f", removing {destroyed:,},"
    why = action.held.detail if action.held else f"The risk is {data['risk']}."
    text = f"{it.proposer} wants to {what} in {it.resource} (run {it.run_id}). {why}"
    title = "An action is blocked" if action.status == "blocked" else "An action needs a decision"
    return Notice("action.waiting", event.timestamp, title, text, path, data)


def _of_freeze(freeze: Freeze, event: FreezeDeclared | FreezeLifted) -> Notice:
    it, is_lifted = freeze.declared, isinstance(event, FreezeLifted)
    scope = f"{it.principal or 'everyone'} on {it.resource or 'every resource'}"
    if is_lifted:
        title, text = "A freeze is lifted", f"{event.actor} lifted the freeze of {scope}."
    else:
        start = f" from {it.starts_at:%F %R} UTC" if it.starts_at > it.timestamp else ""
        end = f"{it.ends_at:%F %R} UTC" if it.ends_at else "an admin lifts it"
        title, text = "A freeze is declared", f"{event.actor} froze {scope}{start} until {end}."
    data = it.model_dump(mode="json", include={"resource", "principal", "starts_at", "ends_at"})
    data |= {"freeze_id": freeze.id, "by": event.actor}
    return Notice(event.TOPIC, event.timestamp, title, text, "/", data)


def _of_trigger(event: TriggerFired) -> Notice:
    responses = {"pause": " It is paused.", "roll_back": " It is paused, and a rollback follows."}
    text = f"{event.principal}: {event.detail}{responses.get(event.response, '')}"
    data = event.model_dump(mode="json", include={"principal", "trigger", "response", "run_ids"})
    title = f"A trigger fired: {event.trigger.replace('_', ' ')}"
    path = f"/agents/{quote(event.principal, safe='')}"
    return Notice(event.TOPIC, event.timestamp, title, text, path, data)


def _of_rollback(run_id: str, event: RollbackFinished | RedoFinished) -> Notice:
    noun, verb, done = "rollback", "roll back", "restored"
    if isinstance(event, RedoFinished):
        noun, verb, done = "redo", "redo", "written again"
    ends = {"conflict": "met conflicts, and changed nothing", "partial": "is only partly done"}
    items = amount(event.restored_count, "item")
    conflicts = amount(event.conflict_count, "conflict")
    data = event.model_dump(include={"status", "restored_count", "conflict_count"})
    return Notice(
        f"{noun}.finished",
        event.timestamp,
        f"A {noun} {ends.get(event.status, 'is done')}",
        f"{event.actor} asked to {verb} the run {run_id}: {items} {done}, {conflicts}.",
        f"/runs/{quote(run_id, safe='')}",
        {"run_id": run_id, "by": event.actor, **data},
    )
