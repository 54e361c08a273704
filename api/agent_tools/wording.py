"""Actions, rollbacks and refusals in a few lines for a model: what happened, and what to do now.

The first word is always the outcome. Words that others wrote are quoted, so that they cannot pass
for a line of the ledger's.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from ...application.messages.answers import ActionAnswer, Count, RollbackReport
from ...domain.errors import LedgerError
from ...domain.plain_data import quote_large_integers
from ..client.errors import NoAnswer
from ..client.waiting import is_due

LISTED = 6
OUTPUT_CHARACTERS = 16_000

_NOT_AROUND = "Do not propose it again, and do not try to reach the same result another way."
_HEADLINES = {
    "pending": "HELD for a person's decision. Nothing has changed yet.",
    "blocked": "BLOCKED. Nothing has changed.",
    "approved": "APPROVED, and not executed yet.",
    "rejected": "REJECTED by a person. Nothing has changed.",
    "superseded": "REPLACED by another action. Nothing has changed.",
    "expired": "EXPIRED. Its approval ran out before it executed, and nothing has changed.",
    "cancelled": "CANCELLED. Nothing has changed.",
    "executing": "IN PROGRESS.",
    "executed": "EXECUTED.",
    "failed": "FAILED. Nothing has changed.",
    "unknown": "UNKNOWN whether it took effect.",
    "compensating": "BEING UNDONE by a rollback.",
    "compensated": "UNDONE. It executed, and was then rolled back.",
}
_UNDO = {
    "exact": "",
    "compensable": " It can only be offset by another call.",
    "irreversible": " It cannot be undone.",
}
_AFTER_REFUSAL = {
    "FORBIDDEN": "Tell the user. Do not look for another way to do it.",
    "FROZEN": "Stop making changes, and tell the user.",
    "UNAUTHENTICATED": "Tell the user.",
}


def quoted(value: Any, most: int = 1_000) -> str:
    text = quote_large_integers(json.dumps(value, ensure_ascii=False))
    return text if len(text) <= most else f"{text[:most]} (cut short)"


def about_action(action: ActionAnswer, link: str, *, to_wait: str) -> str:
    """`to_wait` says how this model finds out what became of a held action."""
    lines = [
        _HEADLINES.get(action.status, f"The action is {action.status}."),
        f"action_id: {action.id}, run_id: {quoted(action.run_id)}",
        *_facts(action),
        *_advice(action, link, to_wait),
    ]
    return "\n".join(map(_one_line, lines))


def about_rollback(report: RollbackReport) -> str:
    left = sum(it.outcome in ("conflict", "not_attempted") for it in report.actions)
    items = f"{report.restored_count:,}"
    lines = [
        {
            "ready": f"READY. Nothing has changed yet. Items that it would restore: {items}.",
            "rolled_back": f"ROLLED BACK. Items restored: {items}. Use a new run for more work.",
            "conflict": "NOT ROLLED BACK. Nothing has changed.",
            "partial": f"ONLY PARTLY ROLLED BACK. Items restored: {items}. Actions left: {left}.",
        }[report.status]
    ]
    if unverified := sum(it.outcome == "compensated" and not it.verified for it in report.actions):
        lines.append(f"Actions whose undo the ledger could not verify: {unverified}.")
    doubts = (it.verification for it in report.actions if it.verification and not it.verified)
    lines += [f"Not verified: {why}" for why in list(dict.fromkeys(doubts))[:LISTED]]
    for it in report.conflicts[:LISTED]:
        where = f"{it.collection} {quoted(it.key, 200)}" if it.key else f"action {it.action_id}"
        lines.append(f"In the way, at {where}: {it.reason}")
    lines += [f"Unavailable, so try again later: {it.detail}" for it in report.unavailable]
    if report.conflict_count > LISTED:
        lines.append(f"Conflicts in all: {report.conflict_count:,}.")
    if report.status == "ready":
        lines.append(f"digest: {report.digest}")
    if report.conflicts:
        lines.append("Next: tell the user. Do not undo it by hand: that may destroy later work.")
    return "\n".join(map(_one_line, lines))


def about_refusal(error: LedgerError) -> str:
    if isinstance(error, NoAnswer):
        return f"NO ANSWER. {_one_line(error.detail)}\nNext: tell the user."
    advice = _AFTER_REFUSAL.get(error.code)
    if error.retry_after and not advice:
        advice = f"Try again in {error.retry_after} seconds."
    refusal = f"REFUSED ({error.code}). {_one_line(error.detail)}"
    return f"{refusal}\nNext: {advice}" if advice else refusal


def _facts(action: ActionAnswer) -> Iterator[str]:
    if action.replaces:
        yield f"It took the place of an earlier action: {action.operation} {quoted(action.params)}"
    if result := action.result:
        yield f"Changed at {result.executed_at:%FT%TZ}: {_counted(result.changes)}."
        if result.output is not None:
            yield from _output(action, result.output)
        if covered := next((it for it in action.approvals if it.bound_of), None):
            yield (
                f"Its approval covers this same statement, with any parameters, for up to "
                f"{covered.up_to_items:,} items in this run."
            )
    elif action.status in ("pending", "blocked"):
        yield from _verdict(action)
    if action.preview and action.status in ("pending", "blocked", "approved", "executed"):
        if changes := action.preview.schema_changes:
            more = f" and {len(changes) - LISTED:,} more" if len(changes) > LISTED else ""
            yield f"Schema: {', '.join(quoted(str(it)) for it in changes[:LISTED])}{more}."
        yield from (f"Note: {quoted(note)}" for note in action.preview.notes[:LISTED])
    if action.followed_by:
        yield f"A later step waits for a decision of its own: action {action.followed_by}."
    said = action.message or next((it.message for it in action.approvals if it.message), None)
    if said:
        yield f"Their message: {quoted(said)}"
    if action.error:
        yield f"Cause: {quoted(action.error.detail)}"


def _output(action: ActionAnswer, output: Any) -> Iterator[str]:
    is_rows = action.preview is not None and action.preview.reversibility == "exact"
    if not is_rows or action.operation != "transaction":
        yield f"Result: {quoted(output, OUTPUT_CHARACTERS if is_rows else 4_000)}"
        return
    room = OUTPUT_CHARACTERS
    for at, result in enumerate(output["statements"]):
        if result["columns"] or result["truncated"]:
            if room <= 0:
                yield "Further statements returned rows too, which do not fit here."
                return
            yield (line := f"Result of statements[{at}]: {quoted(result, room)}")
            room -= len(line)


def _verdict(action: ActionAnswer) -> Iterator[str]:
    if preview := action.preview:
        calls = action.executor == "caller"
        what = f"one call of {action.operation}" if calls else _counted(preview.changes)
        yield f"Would change: {what}.{_UNDO.get(preview.reversibility, '')}"
    if action.held_by in (None, "level"):
        yield f"Why: {action.validation.reasoning[:1_000]}"
    else:
        yield f"Why: {action.held_detail}"
    for risk in action.validation.risks[:LISTED]:
        if risk.description not in action.validation.reasoning[:1_000]:
            yield f"Risk ({risk.severity}): {risk.description[:300]}"
    if action.executor == "ledger":
        for it in action.validation.alternatives[:LISTED]:
            yield f"Instead, take_alternative {quoted(it.action)}: {it.description}"
        if action.validation.alternatives and action.state:
            yield f"To take one, give seen: {quoted(action.state)}"


def _advice(action: ActionAnswer, link: str, to_wait: str) -> Iterator[str]:
    match action.status:
        case "pending":
            yield f"Next: give the user this link, where a person decides: {link}"
            yield f"You cannot approve it yourself. {to_wait}"
            if action.stale_preview and action.preview and action.preview.footprints:
                yield "Its rows keep changing. Tell the user that they can approve it with a bound."
        case "blocked":
            offers = action.executor == "ledger" and action.validation.alternatives
            way = "take one of these alternatives" if offers else "choose a safer change"
            yield f"Next: {way}, or tell the user."
            if action.validation.overridable:
                yield f"Only an admin can let it through, at {link}"
        case "rejected":
            yield f"Next: tell the user. A rejection is final. {_NOT_AROUND}"
        case "unknown":
            yield f"Next: do not repeat it. Ask the user to look, and to settle it at {link}"
        case "approved" if not is_due(action):
            then = "Call the tool again" if action.executor == "caller" else "It will execute"
            yield f"It is not due until {action.not_before:%FT%TZ}. {then} then."
        case "approved" if action.executor == "caller":
            yield "Next: call that tool itself. The ledger does not execute it."
        case "approved" | "executing":
            yield f"Next: {to_wait}"
        case "compensated":
            yield "Next: ask the user before you do it again."


def _counted(changes: Iterable[Count]) -> str:
    parts = [
        f"{n:,} {verb} in {it.collection}"
        for it in changes
        for verb, n in (("deleted", it.deleted), ("updated", it.updated), ("added", it.inserted))
        if n
    ]
    more = f", and {len(parts) - 2 * LISTED} more" if len(parts) > 2 * LISTED else ""
    return ", ".join(parts[: 2 * LISTED]) + more or "nothing"


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())
