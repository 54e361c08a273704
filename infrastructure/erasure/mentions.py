"""What may still name an item once it has been erased."""

from collections.abc import Collection, Iterator
from typing import Any

from ...application.audit.answers import Mention, MentionKind
from ...application.audit.ports import Words
from ...domain import action_events as events
from ...domain import run
from ...domain.refusal import Refused
from .entries import Entry
from .traces import Traces, text_of

_LONGEST = 300
_WRITTEN_BY_THE_LEDGER = (
    events.Validated, events.Executed, events.CompensationRefused, events.RedoRefused,
    run.BoundGiven, run.ConflictsSettled, run.RollbackStarted, run.RollbackFinished,
    run.RedoFinished,
)  # fmt: skip


def mentions_in(
    entry: Entry, value: Any, resource: str, traces: Traces, touched: Collection[str], shown: Words
) -> Iterator[Mention]:
    """`value` is what is left of the entry."""
    event, owner = entry.named_by and entry.named_by.event, entry.owner
    is_touched = owner is not None and owner.id in touched
    about = owner.resource if owner else getattr(event, "resource", None)
    # The ledger's own verdicts and reports are full of numbers, and any could look like a key.
    is_ledgers = event is None or isinstance(event, _WRITTEN_BY_THE_LEDGER)
    for kind, text in _texts(event, value):
        is_near = is_touched or traces.has_collection(text) or (owner and kind != "statement")
        has_key = about in (None, resource) and not is_ledgers and is_near and traces.has_key(text)
        if has_key or traces.has_value(text) or (is_touched and kind == "statement"):
            words = shown(entry.named_by, text) if entry.named_by else text
            yield mention(entry, kind, words or "")


def mention(entry: Entry, kind: MentionKind, text: str) -> Mention:
    logged = entry.named_by
    words = " ".join(text.split()).encode(errors="replace").decode()
    return Mention(
        kind=kind,
        run_id=logged.run_id if logged else entry.run_id,
        action_id=logged.action_id if logged else None,
        position=logged.position if logged else None,
        text=words if len(words) <= _LONGEST else f"{words[:_LONGEST]}…",
    )


def _texts(event: object, value: Any) -> Iterator[tuple[MentionKind, str]]:
    if isinstance(event, events.Proposed):
        yield "statement", text_of(value["params"])
        yield "reason", value.get("reason") or ""
    elif isinstance(event, Refused):
        yield "refused_call", text_of(value)
    else:
        yield "message" if isinstance(value, str) else "other", text_of(value)
