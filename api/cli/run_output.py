"""What a run changed, and the report of a rollback or a redo."""

import json
import shlex
from collections import Counter
from typing import Any

from ...application.messages.answers import (
    ConflictAnswer,
    Count,
    RedoReport,
    RewriteAnswer,
    RewriteReport,
    RunAnswer,
)
from .output import counted, say, table

_SHOWN = 50
_LONGEST_VALUE = 200

_VERBS = {"Undo": ("put back", "revert", "remove"), "Redo": ("add", "update", "delete")}


def changed_by(run: RunAnswer) -> str:
    return ", ".join(
        _clauses(it, ("added", "updated", "deleted"), f"{it.resource}/{it.collection}")
        for it in run.changes
    )


def runs_of(report: RewriteReport) -> str:
    ids = report.run_ids or [report.run_id]
    more = f" and {len(ids) - 5:,} more" if len(ids) > 5 else ""
    return f"run{'s' * (len(ids) > 1)} {', '.join(ids[:5])}{more}"


def print_report(report: RewriteReport, *, hints: bool = True) -> None:
    subject = runs_of(report)
    headline, style = _headline(report)
    say(f"R{subject[1:]} {headline}", f"bold {style}")
    if report.actions:
        step = "Redo" if isinstance(report, RedoReport) else "Undo"
        rows = ([it.action_id, _outcome(it), _writes(it, step)] for it in report.actions[:_SHOWN])
        table(["Action", "Outcome", step], rows, whole="Action")
    for conflict in report.conflicts[:_SHOWN]:
        print_conflict(conflict)
    for it in report.unavailable:
        waiting = counted(len(it.action_ids), "action")
        say(f"{it.resource} is unavailable, so {waiting} must wait: {it.detail}", "yellow")
    doubts = Counter(
        it.verification for it in report.actions if it.verification and not it.verified
    )
    for why, actions in list(doubts.items())[:_SHOWN]:
        say(f"Not verified, for {counted(actions, 'action')}: {why}", "yellow")
    for note in report.notes:
        say(note, "yellow")
    if len(report.actions) > _SHOWN:
        say(f"Only the first {_SHOWN} actions are shown. --json has them all.", "dim")
    if report.conflict_count > _SHOWN:
        command = (
            f"safety-ledger conflicts {report.conflicts_cursor} --limit {report.conflict_count}"
        )
        say(f"Only the first {_SHOWN} conflicts are shown. For all: {command}", "dim")
    if report.kept_count:
        say(f"The later work is kept in {counted(report.kept_count, 'item')}.")
    if hints:
        _print_hints(report)


def print_conflict(conflict: ConflictAnswer, choice: str | None = None) -> None:
    say(
        f"{choice or 'Conflict'} in {conflict.action_id}: {conflict.reason}",
        "" if choice else "red",
    )
    states = conflict.before, conflict.after, conflict.now
    if not any(states):
        return
    there = [it for it in states if it is not None]
    columns = dict.fromkeys(column for it in there for column in it)
    for column in columns:
        if len(there) == 1 or len({repr(it.get(column)) for it in there}) > 1:
            before, after, now = (_value(it, column) for it in states)
            say(f"  {column}: before {before}, after {after}, now {now}")


def _headline(report: RewriteReport) -> tuple[str, str]:
    items, conflicts = (
        counted(report.restored_count, "item"),
        counted(report.conflict_count, "conflict"),
    )
    is_redo, is_one = isinstance(report, RedoReport), len(report.run_ids) <= 1
    done, restored = ("redone", "written again") if is_redo else ("rolled back", "restored")
    left = f"{counted(report.left_count, 'item')} {'not redone' if is_redo else 'still damaged'}"
    verb, has = ("is", "has") if is_one else ("are", "have")
    if report.status == "ready" and report.unavailable:
        return f"can only partly be {done}: {items} would be {restored}, leaving {left}.", "yellow"
    if report.status == "ready":
        return f"can be {done}: {items} would be {restored}.", "green"
    if report.status == "partial":
        return f"{verb} only partly {done}: {items} {restored}, {left}.", "yellow"
    if report.status != "conflict":
        return f"{verb} {done}: {items} {restored}.", "green"
    if report.restored_count:
        return f"{has} {conflicts}: {items} would be {restored}, leaving {left}.", "yellow"
    return f"{has} {conflicts}, and nothing was changed: {left}.", "red"


def _print_hints(report: RewriteReport) -> None:
    if report.restorable_count and report.conflicts:
        items = counted(report.restorable_count, "item")
        say(f"--skip-items takes the {items} with no conflict, and --skip-conflicts whole actions.")
    if any(it.choices for it in report.conflicts):
        say("Settle a conflict with --keep, --overwrite or --difference KEY, or all with --take.")
    if others := report.runs_in_the_way:
        flags = " ".join(f"--with-run {shlex.quote(it)}" for it in others)
        say(f"To roll back the {counted(len(others), 'run')} in the way too, add {flags}")
    if report.digest and (report.dry_run or report.conflicts):
        say(f"To do only what is shown here, add --digest {report.digest}", "dim")


def _value(state: dict[str, Any] | None, column: str) -> str:
    if state is None or column not in state:
        return "absent"
    text = json.dumps(state[column], ensure_ascii=False)
    rest = len(text) - _LONGEST_VALUE
    return text if rest <= 0 else f"{text[:_LONGEST_VALUE]}… ({rest:,} more characters)"


def _outcome(undo: RewriteAnswer) -> str:
    if undo.outcome == "compensated":
        return "undone, verified" if undo.verified else "compensated, not verified"
    if undo.outcome == "conflict" and undo.restored_count:
        return f"in part, {undo.left_count:,} left"
    return undo.outcome.replace("_", " ")


def _writes(rewrite: RewriteAnswer, step: str) -> str:
    return ", ".join(_clauses(it, _VERBS[step], it.collection) for it in rewrite.changes)


def _clauses(count: Count, verbs: tuple[str, str, str], place: str) -> str:
    numbers = zip(verbs, (count.inserted, count.updated, count.deleted), strict=True)
    return ", ".join(f"{verb} {number:,} in {place}" for verb, number in numbers if number)
