"""A rollback's report."""

from collections import Counter

from ...application.messages.answers import RollbackReport, UndoAnswer
from .output import counted, say, table

_SHOWN = 50


def print_report(report: RollbackReport) -> None:
    items = counted(report.restored_count, "item")
    headline, style = {
        "ready": (f"can be rolled back: {items} would be restored.", "green"),
        "rolled_back": (f"is rolled back: {items} restored.", "green"),
        "partial": (f"is only partly rolled back: {items} restored.", "yellow"),
        "conflict": ("has conflicts, and nothing was changed.", "red"),
    }[report.status]
    say(f"Run {report.run_id} {headline}", f"bold {style}")
    if report.actions:
        rows = ([it.action_id, _outcome(it), _undoing(it)] for it in report.actions[:_SHOWN])
        table(["Action", "Outcome", "Undo"], rows, whole="Action")
    for conflict in report.conflicts[:_SHOWN]:
        say(f"Conflict in {conflict.action_id}: {conflict.reason}", "red")
    doubts = Counter(
        it.verification for it in report.actions if it.verification and not it.verified
    )
    for why, actions in list(doubts.items())[:_SHOWN]:
        say(f"Not verified, for {counted(actions, 'action')}: {why}", "yellow")
    for note in report.notes:
        say(note, "yellow")
    if max(len(report.actions), len(report.conflicts)) > _SHOWN:
        say(f"Only the first {_SHOWN} are shown. --json has them all.", "dim")
    if report.status == "conflict" and not report.restored_count:
        say("Settle them, or undo the other actions with --skip-conflicts.")


def _outcome(undo: UndoAnswer) -> str:
    if undo.outcome == "compensated":
        return "undone, verified" if undo.verified else "compensated, not verified"
    return undo.outcome.replace("_", " ")


def _undoing(undo: UndoAnswer) -> str:
    return ", ".join(
        f"{verb} {number:,} in {count.collection}"
        for count in undo.changes
        for verb, number in (
            ("put back", count.inserted),
            ("revert", count.updated),
            ("remove", count.deleted),
        )
        if number
    )
