"""The ledger's figures and codes as short phrases for a reviewer."""

import json
import re
from collections.abc import Sequence
from datetime import datetime

from ...application.messages.answers import (
    ActionAnswer,
    Count,
    RedoReport,
    RewriteReport,
    RunChange,
)
from ...domain.effect import SCHEMA

_LABELS = {
    "requires_review": "Needs review",
    "pending": "Waiting",
    "superseded": "Replaced",
    "compensating": "Being undone",
    "compensated": "Undone",
    "already_compensated": "Already undone",
    "unknown": "Outcome unknown",
    "needs_person": "Needs a person",
    "partial": "Partly rolled back",
    "relationship_break": "Broken links",
    "cascade_effect": "Cascade",
}
_TONES = {
    "good": ("approved", "executed", "ready", "autonomous", "done", "completed", "answered"),
    "warn": (
        "warning",
        "pending",
        "medium",
        "partial",
        "paused",
        "needs_person",
        "stalled",
        "vague",
    ),
    "risky": ("requires_review", "high"),
    "bad": ("blocked", "critical", "failed", "unknown", "conflict"),
    "info": (
        *("executing", "compensating", "compensated", "already_compensated"),
        *("redone", "already_redone"),
        *("rolling_back", "rolled_back", "monitored", "in_progress", "proposed"),
    ),
}
ALTERNATIVES = {
    "archive": "Archive instead",
    "only_safe": "Only the safe ones",
    "soft_delete": "Archive now, delete later",
    "schedule": "Run it later",
    "delete_rows": "Use DELETE instead",
    "rename": "Rename now, drop later",
}
CHOICES = {
    "now": "Keep the later work",
    "before": "Overwrite it",
    "difference": "Take off the difference",
}
STAGES = {
    "supervised": "Every action waits for a person.",
    "monitored": "Actions of low risk run unattended, within its budgets.",
    "autonomous": "Actions of up to medium risk run unattended, within its budgets.",
}
_PAST = {"add": "added", "trash": "trashed", "overwrite": "overwrote"}
_UPDATES = {"archive": "archive", "move": "move", "trash": "trash", "write": "overwrite"}
_SUMMARY = re.compile(
    r"^It ((removes|overwrites|moves|updates|adds) \d|changes nothing|changes the schema).*?\.( |$)"
)
_SCHEMA_VERBS = {"created": "create", "altered": "alter", "dropped": "drop"}
_MOST_NAMED = 4


def label(code: str) -> str:
    return _LABELS.get(code) or code.replace("_", " ").capitalize()


def tone(code: str) -> str:
    return next((tone for tone, codes in _TONES.items() if code in codes), "plain")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def rest_of_reasoning(action: ActionAnswer) -> str:
    """The verdict's reasoning, less what the page's heading and its list of risks say already."""
    text = action.validation.reasoning
    if action.preview:
        text = _SUMMARY.sub("", text)
    for risk in action.validation.risks:
        text = text.replace(f"{risk.description.rstrip('.')}.", "", 1)
    return text.replace("No rule objects.", "").strip()


def counts_of(action: ActionAnswer) -> list[Count]:
    """The action's actual or previewed counts, with its target first."""
    done, target = action.result or action.preview, action.preview and action.preview.target
    return sorted(done.changes if done else (), key=lambda count: count.collection != target)


def is_call(action: ActionAnswer) -> bool:
    """A tool's call is one item, in a collection that is named after the tool."""
    counts = counts_of(action)
    is_exact = action.preview is None or action.preview.reversibility == "exact"
    return not is_exact and [count.collection for count in counts] == [action.operation]


def sentence(action: ActionAnswer) -> str:
    """Summarise the action from its dry run, never from the proposer's description."""
    is_past = bool(action.result) or never_ran(action)
    text = _phrase(action, is_past=is_past)
    if never_ran(action):
        return f"Would have {re.sub('^overwrote', 'overwritten', text)}"
    return text[0].upper() + text[1:]


def never_ran(action: ActionAnswer) -> bool:
    return action.status in ("rejected", "cancelled", "superseded", "expired", "failed")


def figure(action: ActionAnswer, kind: str, number: int) -> str:
    """`kind` is "deleted", "updated" or "inserted", which only an executed action has done."""
    if action.result:
        return f"{number:,} {kind}"
    verb = {"deleted": "delete", "updated": "update", "inserted": "insert"}[kind]
    return f"{number:,} not {kind}" if never_ran(action) else f"{number:,} to {verb}"


def endorsers(action: ActionAnswer, now: datetime) -> list[str]:
    """Who has approved an action that still waits for a further approval."""
    standing = (it.by for it in action.approvals if it.expires_at > now)
    return list(dict.fromkeys(standing)) if action.status in ("pending", "blocked") else []


def _phrase(action: ActionAnswer, *, is_past: bool) -> str:
    if named := action.intended:
        return f"{'deleted' if is_past else 'delete'} {_things(named.deleted, named.collection)}"
    if action.preview is None:
        return f"run {action.operation} with no preview"
    if is_call(action):
        return f"{'called' if is_past else 'call'} {action.operation}"
    counts = counts_of(action)
    clauses: dict[str, list[str]] = {}
    if 0 < len(objects := action.preview.schema_changes) <= _MOST_NAMED:
        counts = [count for count in counts if count.collection != SCHEMA]
        for it in objects:
            word = it.change if is_past else _SCHEMA_VERBS[it.change]
            clauses.setdefault(word, []).append(f"the {it.object} {it.name}")
    for at, count in enumerate(counts[:_MOST_NAMED]):
        numbers = {"delete": count.deleted, "update": count.updated, "add": count.inserted}
        for verb, number in numbers.items():
            if number:
                word = _UPDATES.get(action.operation, verb) if (verb, at) == ("update", 0) else verb
                word = _PAST.get(word, f"{word}d") if is_past else word
                clauses.setdefault(word, []).append(_things(number, count.collection))
    parts = [f"{verb} {_listed(things)}" for verb, things in clauses.items()]
    if rest := counts[_MOST_NAMED:]:
        more = sum(count.deleted + count.updated + count.inserted for count in rest)
        parts.append(f"{'changed' if is_past else 'change'} {more:,} more")
    text = ", and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))
    return text or ("changed nothing" if is_past else "change nothing")


def listed_statements(action: ActionAnswer) -> str:
    """A transaction's statements as a script, each with its parameters after it."""
    lines = []
    for it in (action.params or {}).get("statements") or ():
        lines.append(it["statement"].strip())
        if it.get("parameters"):
            lines.append(f"  with {json.dumps(it['parameters'], ensure_ascii=False)}")
        lines.append("")
    return "\n".join(lines).strip()


def undoing(counts: Sequence[Count], *, is_redo: bool = False) -> str:
    verbs = ("add", "update", "delete") if is_redo else ("put back", "revert", "remove")
    parts = [
        f"{verb} {_things(number, count.collection)}"
        for count in counts
        for verb, number in zip(verbs, (count.inserted, count.updated, count.deleted), strict=True)
        if number
    ]
    text = _listed(parts) or f"nothing to {'redo' if is_redo else 'undo'}"
    return text[0].upper() + text[1:]


def changed(changes: Sequence[RunChange]) -> str:
    """What a run did, such as "Updated 50 contacts in crm"."""
    by_resource: dict[str, list[str]] = {}
    for it in changes[:_MOST_NAMED]:
        numbers = {"deleted": it.deleted, "updated": it.updated, "added": it.inserted}
        parts = (f"{verb} {_things(n, it.collection)}" for verb, n in numbers.items() if n)
        by_resource.setdefault(it.resource, []).extend(parts)
    clauses = [f"{_listed(parts)} on {resource}" for resource, parts in by_resource.items()]
    if more := sum(it.deleted + it.updated + it.inserted for it in changes[_MOST_NAMED:]):
        clauses.append(f"changed {more:,} more")
    text = "; ".join(clauses) or "nothing"
    return text[0].upper() + text[1:]


def headline(report: RewriteReport) -> str:
    items = counted(report.restored_count, "item")
    conflicts = counted(report.conflict_count, "conflict")
    verb, done, restored = "roll back", "rolled back", "restored"
    if isinstance(report, RedoReport):
        verb, done, restored = "redo", "redone", "written again"
    down = f", {counted(len(report.unavailable), 'resource')} unavailable" * bool(
        report.unavailable
    )
    return {
        "ready": f"Ready to {verb}: {items} would be {restored}{down}",
        "partial": f"Only partly {done}: {items} {restored}, {conflicts}{down}",
        "conflict": f"{conflicts} in the way, so nothing was changed",
    }.get(report.status, f"{done.capitalize()}: {items} {restored}")


def happening(type: str) -> str:
    """An event's type, as a line of a history."""
    subject, _, what = type.partition(".")
    special = {
        "action.validated": "Previewed and checked",
        "action.recorded": "Recorded, with no approval",
        "action.held": "Held for a person",
        "action.endorsed": "Approved, with more needed",
        "action.compensation_started": "Undo started",
        "action.compensation_refused": "Undo refused",
        "action.rewrite_interrupted": "Undo or redo interrupted",
        "action.partly_compensated": "Partly undone",
        "action.compensation_lost": "Undo lost to a restore",
        "action.compensation_requested": "Undo requested",
        "run.contents_copied": "Undo data copied to the archive",
        "refusal.recorded": "Refused",
    }
    stands_alone = subject == "action" or "_" in what
    return special.get(type) or label(what if stands_alone else f"{subject} {what}")


def _things(number: int, collection: str) -> str:
    """Such as "3 contacts" if the collection's name looks plural, or else "3 items in staff"."""
    if collection == SCHEMA:
        return counted(number, "schema object")
    is_plural = collection.endswith("s") and not collection.endswith(("ss", "us", "is"))
    if is_plural and number != 1:
        return f"{number:,} {collection}"
    if is_plural and not collection.endswith(("ies", "ses", "xes", "hes", "oes", "ews", "ics")):
        return f"1 {collection[:-1]}"
    return f"{counted(number, 'item')} in {collection}"


def _listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))
