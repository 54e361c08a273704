"""The tags by which events are searched.

All of an action's events have its current tags, so a filter finds its whole history. Other events
are tagged by their fields.
"""

from collections.abc import Sequence
from hashlib import sha256

from ....application.ports.store import LoggedEvent
from ....domain.action import Action
from ....domain.action_events import Approved, Endorsed, Executed, Validated
from ....domain.aggregate import Event

OVERRIDDEN = "override:yes"


def short(name: str) -> str:
    """A name that fits in an index on any engine."""
    if len(name) <= 200 and name.isprintable():
        return name
    return sha256(name.encode(errors="surrogatepass")).hexdigest()


def tag(facet: str, value: str) -> str:
    return f"{facet}:{short(value)}"


def of_event(event: Event) -> set[str]:
    tags = {tag("type", event.TOPIC), tag("actor", event.actor), tag("principal", event.actor)}
    fields = vars(event)
    for facet in ("resource", "principal", "code"):
        if isinstance(value := fields.get(facet), str):
            tags.add(tag(facet, value))
    aggregate, _, id = event.originator_id.partition(":")
    if aggregate in ("resource", "principal"):
        tags.add(tag(aggregate, id))
    return tags


def of_owner(name: str) -> set[str]:
    """Tags for a principal's own events, which are all that an agent may see."""
    return {tag("owner", name), tag("principal", name)}


def of_action(action: Action, history: Sequence[LoggedEvent]) -> set[str]:
    proposed = action.proposed
    tags = {*of_owner(proposed.proposer), tag("resource", proposed.resource)}
    tags.add(tag("status", action.status))
    verdict = None
    for logged in history:
        match event := logged.event:
            case Validated():
                verdict = event
                changes = event.preview.changes if event.preview else ()
                tags.update(tag("collection", change.collection) for change in changes)
            case Executed():
                tags.update(tag("collection", change.collection) for change in event.changes)
            case Endorsed() | Approved(automatic=False) | Approved(allowance=int()):
                tags.add(tag("approver", event.actor))
                if isinstance(event, Approved) and event.override:
                    tags.add(OVERRIDDEN)
    if verdict:
        tags.add(tag("level", verdict.level))
        tags.update(tag("category", risk.category) for risk in verdict.risks)
    return tags
