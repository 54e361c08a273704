"""Takes an item out of the entries that are not effects.

What the ledger itself wrote is erased. What a proposer or a person wrote is the record of what was
asked for, so it stays and is listed. The one exception is the content that a file was to be given.
"""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...domain import action_events as events
from ...domain.refusal import Refused
from ..resources.sql.keys import key_text
from .entries import Entry, Owner
from .lineage import Lineage
from .traces import Traces, text_of

ERASED = "This was erased, along with an item that it named."

_PROSE = ("reasoning", "description", "detail", "notes", "verification")
_NO_CONFLICT = {"key": None, "column": None, "now": None, "before": None, "after": None}
_READS = re.compile(r"\b(select|table)\b", re.IGNORECASE)


def conflicts_in(value: Any) -> Iterator[dict[str, Any]]:
    """In a report, a page of conflicts or of choices, or a refused undo."""
    listed = value.get("conflicts") if isinstance(value, dict) else value
    for it in listed if isinstance(listed, list) else ():
        if isinstance(it, dict) and it.keys() >= {"collection", "key", "reason"}:
            yield it


@dataclass(frozen=True)
class Conflicts:
    """Tells which conflicts are about the item."""

    lineage: Lineage
    owners: Mapping[str, Owner]
    """The resource's actions."""

    def owner_of(self, entry: Entry, conflict: Mapping[str, Any]) -> Owner | None:
        own = entry.owner.id if entry.owner else ""
        return self.owners.get(conflict.get("action_id") or own)

    def is_about_it(self, entry: Entry, conflict: Mapping[str, Any]) -> bool:
        owner, key = self.owner_of(entry, conflict), conflict["key"]
        is_near = conflict["collection"] in self.lineage.collections and key is not None
        return owner is not None and is_near and self.lineage.has_key(owner, key)


@dataclass(frozen=True)
class Notes:
    resource: str
    conflicts: Conflicts
    traces: Traces
    touched: Collection[str]
    """The actions that changed the item, or would have."""
    key_columns: Sequence[str]
    params_of: Callable[[str], Any]
    """Gives an action's parameters, by its ID."""

    def without_item(self, entry: Entry) -> Any:
        value, event = entry.value, entry.named_by and entry.named_by.event
        if isinstance(event, Refused):
            if event.resource not in (None, self.resource):
                return value
            request = self._without_content(None, value.get("request"))
            return {**value, "detail": self._prose(value["detail"]), "request": request}
        if entry.owner and entry.owner.resource != self.resource:
            return value
        if isinstance(event, events.Proposed):
            return {**value, "params": self._without_content(entry.owner, value["params"])}
        if any(conflicts_in(value)) or (isinstance(value, dict) and "dry_run" in value):
            return self._without_conflicts(entry)
        if isinstance(value, dict) and (event is None or isinstance(event, events.Executed)):
            if "statements" in value:
                return {"statements": [self._without_rows(entry, it) for it in value["statements"]]}
            if "rows" in value:
                return self._without_rows(entry, value)
        if isinstance(event, events.Validated):
            return self._without_prose(self._without_ids(entry, value))
        is_error = isinstance(event, events.ExecutionFailed | events.OutcomeUnknown)
        if isinstance(value, str) and (
            is_error or event is None or isinstance(event, events.Outcome)
        ):
            return self._prose(value)
        return value

    def _prose(self, text: Any) -> Any:
        return ERASED if isinstance(text, str) and self.traces.has_value(text) else text

    def _without_prose(self, value: Any, *, is_prose: bool = False) -> Any:
        if isinstance(value, dict):
            return {k: self._without_prose(it, is_prose=k in _PROSE) for k, it in value.items()}
        if isinstance(value, list):
            return [self._without_prose(it, is_prose=is_prose) for it in value]
        return self._prose(value) if is_prose else value

    def _without_ids(self, entry: Entry, verdict: dict[str, Any]) -> dict[str, Any]:
        owner, lineage = entry.owner, self.conflicts.lineage

        def is_its(key: str) -> bool:
            is_touched = owner is not None and owner.id in self.touched
            return lineage.has_key(owner, key) and (is_touched or self.traces.has_value(key))

        alternatives = [
            {**it, "safe_entity_ids": [key for key in it["safe_entity_ids"] if not is_its(key)]}
            for it in verdict.get("alternatives", ())
        ]
        return {**verdict, "alternatives": alternatives} if alternatives else verdict

    def _without_content(self, owner: Owner | None, params: Any) -> Any:
        """Erase `content` from the parameters of a write to the file, or from a whole request."""
        if not isinstance(params, dict):
            return params
        if "params" in params:
            return {**params, "params": self._without_content(owner, params["params"])}
        path = params.get("path")
        if not (isinstance(path, str) and "content" in params):
            return params
        is_its = self.conflicts.lineage.has_key(owner, posixpath.normpath(path))
        return {**params, "content": ERASED} if is_its else params

    def _without_conflicts(self, entry: Entry) -> Any:
        def erased(it: dict[str, Any]) -> dict[str, Any]:
            if self.conflicts.is_about_it(entry, it):
                hashed = {"fingerprint": ""} if "fingerprint" in it else {}
                return {**it, **_NO_CONFLICT, **hashed, "reason": ERASED, "choices": []}
            if self.conflicts.owner_of(entry, it) is None:
                return it
            is_elsewhere = it["collection"] not in self.conflicts.lineage.collections
            rest = it["reason"].replace(it["key"] or "\0", "", 1)
            names_it = (
                is_elsewhere and self.traces.has_collection(rest) and self.traces.has_key(rest)
            )
            return {**it, "reason": ERASED if names_it else self._prose(it["reason"])}

        listed = [erased(it) for it in conflicts_in(entry.value)]
        if isinstance(entry.value, list):
            return listed
        return {**self._without_prose(entry.value), "conflicts": listed}

    def _without_rows(self, entry: Entry, result: dict[str, Any]) -> dict[str, Any]:
        """Returned rows do not name their table. With no key column, any could be the item."""
        owner, columns, rows = entry.owner, result["columns"], result["rows"]
        statements = text_of(self.params_of(owner.id)) if owner and rows else ""
        may_have_it = (owner is not None and owner.id in self.touched) or bool(
            self.traces.has_collection(statements) and _READS.search(statements)
        )
        places = [columns.index(it) for it in self.key_columns if columns.count(it) == 1]
        has_keys = bool(places) and len(places) == len(self.key_columns)

        def is_its(row: Sequence[Any]) -> bool:
            if self.traces.has_value(text_of(row)):
                return True
            if not (may_have_it and has_keys):
                return may_have_it
            return key_text([row[at] for at in places]) in self.conflicts.lineage.keys

        kept = [row for row in rows if not is_its(row)]
        return result if len(kept) == len(rows) else {**result, "rows": kept, "truncated": True}
