"""What a rollback must know about an action that was recorded, and not proposed."""

from collections.abc import Iterator, Sequence

from ...domain.action import Action
from ...domain.merge import Conflict
from ..common.lookups import read_if_kept
from ..ports.rewrite import Written
from ..ports.store import Journal

INCOMPLETE = "Its call also changed something that is not covered, and that has not come back."


def doubtful_items(action: Action, parts: Sequence[Written]) -> Iterator[Conflict]:
    """A person chooses for each item that may be someone else's work."""
    for part in parts if action.doubt else ():
        for batch in part.effect.batches():
            for key, _, _ in batch.changes:
                reason = f"It is not certain that this run changed '{key}'. {action.doubt}"
                yield Conflict(batch.collection, key, reason)


def lasting_changes(journal: Journal, actions: Sequence[Action]) -> list[str]:
    """Notes on what a rollback will not take back, such as a branch that has moved."""
    previews = (it.preview for it in actions if it.recorded and it.preview)
    details = (read_if_kept(journal, it.details) or {} for it in previews)
    return list(dict.fromkeys(note for it in details for note in it.get("notes", ())))
