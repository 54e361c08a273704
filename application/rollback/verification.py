"""Says what was checked of an undo, or why its result cannot be known."""

from ...domain.action_events import Outcome, UndoCheck
from ...domain.errors import ContentsUnavailable
from ..ports.store import Journal

_CHECKED: dict[UndoCheck, str] = {
    "history": "the database held this action and no undo of it that the ledger did not know",
    "triggers": "the triggers were asked about the rules and values that they keep",
    "items": "the restored items were read back",
}
_NOT_READ_BACK = "The compensation was accepted, but nothing showed that the earlier state is back."


def verification_of(undo: Outcome, journal: Journal) -> str:
    if undo.verified:
        checks = [words for it, words in _CHECKED.items() if it in (undo.checks or ("items",))]
        return f"Checked: {'; '.join(checks)}."
    try:
        return str(journal.read(undo.unverified)) if undo.unverified else _NOT_READ_BACK
    except ContentsUnavailable:
        return "The reason was removed with the run's contents."
