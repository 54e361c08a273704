"""An action, as a person needs to see it to decide."""

import json
import sys
from collections.abc import Iterable
from itertools import groupby, islice
from typing import Any

from rich.text import Text

from ...application.messages.answers import ActionAnswer, ChangeAnswer, Count
from ...application.review.diffs import compare
from ...application.review.file_texts import is_file, with_note_for_text
from ...application.review.text_places import told_apart
from ...domain.action import UNDECIDED, WAITING
from ...domain.bound import TERMS
from ...domain.errors import ContentsUnavailable, Forbidden
from ..client.client import Client
from .output import cell, counted, printable, say, table

_COLOURS = {
    "approved": "green",
    "executed": "green",
    "warning": "yellow",
    "pending": "yellow",
    "requires_review": "yellow",
    "blocked": "red",
    "failed": "red",
    "unknown": "red",
}

_RESULTS_SHOWN = _ROWS_SHOWN = 20
_CHARACTERS_SHOWN = 2_000
_MAY_STILL_RUN = (*WAITING, "executing", "unknown")
_ALWAYS_SHOWN = ("from", "subject", "date")
"""Shown even when unchanged: a message's key tells a person nothing."""


def coloured(word: str) -> Text:
    return Text(word, _COLOURS.get(word, ""))


def print_action(
    client: Client, action: ActionAnswer, rows: int = 10, *, whole: bool = False
) -> None:
    budget = sys.maxsize if whole else _CHARACTERS_SHOWN
    say(f"Action {action.id} is {action.status}", f"bold {_COLOURS.get(action.status, '')}")
    did = "ran a" if action.recorded else "asks for"
    say(f"Run {action.run_id}: {action.proposer} {did} {action.operation} on {action.resource}")
    if action.state and action.status in (*WAITING, "unknown"):
        say(f"State {action.state}, for --seen", "dim")
    if action.recorded:
        say(f"It was recorded afterwards, and nobody approved it. {action.attribution_doubt or ''}")
    for name, value in (action.params or {}).items():
        say(f"  {name}: {cell(_as_text(value), 2 * budget).plain}")
    if action.reason:
        say(f"  reason: {action.reason}")
    if preview := action.preview:
        done = action.result or preview
        verb = "Would change" if action.status in _MAY_STILL_RUN else "Would have changed"
        verb = "Changed" if action.result else verb
        say(
            f"\n{verb} {counted(done.affected_count, 'item')}. Undo: {preview.reversibility}.",
            "bold",
        )
        for change in preview.schema_changes:
            say(f"  {change}")
        if done.changes:
            print_counts(done.changes)
            _print_changes(client, action, done.affected_count, rows, budget)
        for note in preview.notes:
            say(note)
        if action.result and action.operation in ("sql", "transaction"):
            _print_returned(action.result.output or {})
        say(f"Digest {preview.digest}", "dim")
    elif it := action.intended:
        say(f"\nIt has no preview. It names {it.deleted:,} in {it.collection}, to delete.", "bold")
    verdict = action.validation
    say(
        f"\nVerdict: {action.verdict_in_words}",
        f"bold {_COLOURS.get(verdict.validation_level, 'yellow')}",
    )
    say(f"  {verdict.reasoning}")
    for risk in verdict.risks:
        say(f"  {risk.severity} {risk.category}: {risk.description}")
    for alternative in verdict.alternatives:
        say(f"  alternative '{alternative.action}': {alternative.description}")
    for approval in action.approvals:
        say(approval.in_words)
        if approval.message:
            say(f"  {approval.message}")
    if action.approvals and action.status in UNDECIDED:
        given = len({it.by for it in action.approvals})
        say(f"{given} of {verdict.approvals_needed} approvals. It waits for someone else.")
    for remark in (action.held_detail, action.message, action.error and action.error.detail):
        if remark:
            say(f"  {remark}")
    if action.status == "pending" and action.stale_preview and preview and preview.footprints:
        say("  To approve the statement, whichever rows it finds, add --up-to N.")


def print_bound_offer(action: ActionAnswer, items: int) -> None:
    say(
        f"\nThe approval also lets {action.proposer} run this again in {action.run_id}, to:", "bold"
    )
    for footprint in (action.preview and action.preview.footprints) or ():
        say(f"  {footprint}")
    say(f"That lasts until {counted(items, 'item')} have changed, or the approval expires. {TERMS}")


def print_counts(counts: Iterable[Count]) -> None:
    rows = ([c.collection, *(f"{n:,}" for n in (c.inserted, c.updated, c.deleted))] for c in counts)
    table(["Collection", "Inserted", "Updated", "Deleted"], rows)


def print_actions(actions: Iterable[ActionAnswer]) -> None:
    table(
        ["Action", "Run", "Status", "Verdict", "Resource", "Items"],
        (
            [
                a.id,
                a.run_id,
                coloured(a.status),
                coloured(a.verdict_in_words),
                a.resource,
                f"{a.preview.affected_count:,}" if a.preview else "",
            ]
            for a in actions
        ),
        whole="Action",
    )


def _print_changes(
    client: Client, action: ActionAnswer, total: int, rows: int, budget: int
) -> None:
    try:
        changes = list(islice(client.changes(action.id, limit=min(rows, 1_000) or 1), rows))
    except (Forbidden, ContentsUnavailable) as error:
        say(error.detail, "dim")
        return
    for collection, group in groupby(changes, lambda change: change.collection):
        say()
        lines = [(change.kind, change.key, _difference(change, budget)) for change in group]
        table([collection, "Key", "Values"], lines)
        if any("Not shown: " in it.plain or " characters)" in it.plain for *_, it in lines):
            say(f"For whole values: safety-ledger show {action.id} --whole", "dim")
    if total > len(changes):
        more = f"… and {total - len(changes):,} more" if changes else "To list them"
        say(f"{more}: safety-ledger show {action.id} --rows {total}", "dim")


def _print_returned(output: dict[str, Any]) -> None:
    results = [it for it in output.get("statements", [output]) if it]
    for result in [it for it in results if it["rows"] or it["truncated"]][:_RESULTS_SHOWN]:
        rows = result["rows"][:_ROWS_SHOWN]
        say(f"\nReturned: {result.get('withheld', '')}".rstrip())
        if rows:
            table(result["columns"], ([cell(_as_text(it), 200) for it in row] for row in rows))
        if rows and (result["truncated"] or len(result["rows"]) > len(rows)):
            say("… and more. --json has all that was kept.", "dim")


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _difference(change: ChangeAnswer, budget: int) -> Text:
    def value(it: Any) -> str:
        if isinstance(it, dict) and "note" in it:
            return f"({it['note']})"
        return cell(json.dumps(it, ensure_ascii=False), max(budget // 30, 60)).plain

    def changed(old: Any, new: Any) -> str:
        if not (isinstance(old, str) and isinstance(new, str)):
            return f"{value(old)} → {value(new)}"
        if max(len(old), len(new)) > 50:
            return f"\n{compare(old, new, budget)}\n"
        return " → ".join(map(value, told_apart(old, new)))

    before, after = change.before, change.after
    if before is not None and after is not None:
        if is_file(after) and before["sha256"] != after["sha256"]:
            before, after = dict(with_note_for_text(before)), dict(with_note_for_text(after))
        names = (name for name in after if repr(before[name]) != repr(after[name]))
        parts = [f"{name}: {changed(before[name], after[name])}" for name in names]
        parts += [
            f"{name}: {value(before[name])}"
            for name in _ALWAYS_SHOWN
            if before.get(name, "") == after.get(name)
        ]
    else:
        parts = [
            f"{name}: {value(it)}" for name, it in (before or after or {}).items() if it is not None
        ]
    return Text(printable(", ".join(parts).replace("\n, ", "\n").strip()))
