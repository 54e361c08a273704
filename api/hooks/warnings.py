"""Tells the agent what a call destroyed, if the ledger would have held it, and how to undo that."""

import json
import shlex
from collections.abc import Sequence

from ...application.actions.presenting import present
from ...application.common.lookups import load_action
from ...application.ledger import Ledger
from ...domain.effect import Effect

_MOST_NAMED = 8


def warning_about(ledger: Ledger, action_id: str) -> str:
    action = load_action(ledger.store, action_id)
    if not (action.recorded and action.executed):
        return ""
    answer = present(ledger.store.journal, action)
    notes = answer.preview.notes if answer.preview else []
    if not action.recorded.would_be_held:
        return " ".join(f"Safety Ledger: {it}" for it in notes if it.startswith("Not covered"))
    undo = f"safety-ledger rollback {shlex.quote(action.run_id)} --only {action.id}"
    effect = ledger.store.journal.read_effect(action.executed.effect)
    verdict = answer.validation
    risks = [f"{it.description.rstrip('.')}." for it in verdict.risks]
    if not risks and verdict.validation_level != "approved":
        risks = [verdict.reasoning]
    sentences = [
        "Safety Ledger would have held this call for a person.",
        *_losses(effect),
        *risks,
        *notes,
        action.doubt,
        f"If that was not meant, stop and tell the user, who can undo it with: {undo}"
        if effect.counts
        else None,
    ]
    return " ".join(filter(None, sentences))


def _losses(effect: Effect) -> list[str]:
    lost: dict[str, list[str]] = {"deleted": [], "overwrote": []}
    for batch in effect.batches():
        for path, before, after in batch.changes:
            # Cells 1 to 4 are the type, size, hash and link target, so a new mode is no loss.
            if before and not (after and before[1:5] == after[1:5]):
                lost["overwrote" if after else "deleted"].append(path)
    return [f"It {verb} {_listed(paths)}." for verb, paths in lost.items() if paths]


def _listed(paths: Sequence[str]) -> str:
    """Those nearest the top come first, so that a folder is named before what was in it."""
    first = sorted(paths, key=lambda it: it.count("/"))[:_MOST_NAMED]
    named = ", ".join(json.dumps(it, ensure_ascii=False) for it in first)
    return named + (f" and {len(paths) - len(first):,} more" if len(paths) > len(first) else "")
