"""Events in plain words, for a timeline."""

from collections.abc import Iterable

from ...domain import action_events as action
from ...domain import run
from ...domain.aggregate import Event, Ref
from ...domain.audit.item_erasure import ItemErased
from ...domain.effect import ChangeCount, affected_count
from ...domain.refusal import Refused
from ..common.lookups import read_if_kept
from ..ports.store import Journal

_CHOSEN = {
    "now": "kept the later work in {:,}",
    "before": "overwrote it in {:,}",
    "difference": "took off the difference in {:,}",
}


def summary(event: Event) -> str:
    match event:
        case action.Proposed(recorded=True):
            return f"Ran a command in {event.resource}"
        case action.Recorded():
            held = " It would have been held." if event.would_be_held else ""
            return f"Recorded afterwards, with no approval.{held} {event.doubt or ''}".strip()
        case action.AttributionConfirmed():
            return "Its call has ended, so it is this run's work"
        case action.Proposed():
            edit = ", as an edit" if event.replaces else ""
            return f"Proposed {event.operation} on {event.resource}{edit}"
        case action.Validated():
            reach = f"would change {_items(event.preview.changes)}" if event.preview else ""
            return f"Verdict {event.level}: {reach or 'it has no preview'}"
        case action.Held():
            return f"Held: {event.detail}"
        case action.Approved(up_to_items=int(), automatic=True):
            return f"Went ahead under the approval of action {event.bound_of}"
        case action.Approved(up_to_items=int()):
            return f"Approved, and the same statement for up to {event.up_to_items:,} items"
        case run.BoundGiven():
            return f"Gave a bound of {event.items:,} items"
        case action.Approved(changes_nothing=True):
            return "Let through, since it changes nothing"
        case action.Approved(allowance=int()):
            return "Allowed, with the rest of its run"
        case action.Approved(automatic=True):
            return "Let through, with no person needed"
        case action.Approved(override=True):
            return "Overrode the block"
        case action.Endorsed():
            return "Approved, and waits for a further approval"
        case action.Executed():
            return f"Executed: changed {_items(event.changes)}"
        case action.Compensated():
            verified = "verified" if event.verified else "not verified"
            return f"Undone: {event.restored_count:,} restored, {verified}"
        case action.PartlyCompensated():
            return f"Partly undone: {event.restored_count:,} restored, {event.left_count:,} left"
        case action.Redone():
            verified = "verified" if event.verified else "not verified"
            left = f", {event.left_count:,} left" if event.left else ""
            return f"Redone: {event.restored_count:,} written again{left}, {verified}"
        case action.RewriteInterrupted():
            return f"Its undo or redo was interrupted, and changed nothing: {event.code}"
        case run.RollbackStarted(is_redo=True):
            return "Redo started"
        case run.ConflictsSettled():
            return "Settled conflicts: " + ", ".join(
                _CHOSEN[take].format(count) for take, count in event.counts.items()
            )
        case run.RedoFinished():
            counts = f"{event.restored_count:,} written again, {event.conflict_count:,} in conflict"
            return f"Redo ended as {event.status}: {counts}"
        case run.RollbackFinished():
            counts = f"{event.restored_count:,} restored, {event.conflict_count:,} in conflict"
            return f"Rollback ended as {event.status}: {counts}"
        case ItemErased():
            return f"Erased an item of {event.collection} in {event.resource} from the contents"
        case Refused():
            return f"Was refused {event.attempted}: {event.code}"
    aggregate, _, happened = event.TOPIC.replace("_", " ").partition(".")
    told = happened if aggregate == "action" or " " in happened else f"{aggregate} {happened}"
    cause = getattr(event, "code", None) or getattr(event, "cause", None)
    return told.capitalize() + (f": {cause}" if cause else "")


def words(journal: Journal, event: Event) -> str | None:
    """The reason or message that came with it, while the journal has that."""
    ref, field = _source(event)
    kept = read_if_kept(journal, ref)
    kept = kept.get(field) if field and kept else kept
    return kept if isinstance(kept, str) else None


def refs_of_words(events: Iterable[Event]) -> list[Ref]:
    """What `words` will read, to fetch in one query."""
    return [ref for ref, _ in map(_source, events) if ref]


def _source(event: Event) -> tuple[Ref | None, str | None]:
    """The journal entry, and its field unless it is just the text."""
    match event:
        case action.Proposed():
            return event.proposal, "reason"
        case action.Validated():
            return event.verdict, "reasoning"
        case Refused():
            return event.detail, "detail"
    named = (getattr(event, field, None) for field in ("message", "reason", "guidance", "detail"))
    return next((it for it in named if it in event.refs()), None), None


def _items(changes: tuple[ChangeCount, ...]) -> str:
    count = affected_count(changes)
    where = f" in {', '.join(change.collection for change in changes)}" if changes else ""
    return f"{count:,} item{'' if count == 1 else 's'}{where}"
