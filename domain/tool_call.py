"""A tool call as an effect: one item, in a collection that is named after the tool."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from .effect import Batch, Cell, Change, ChangeCount, Effect

KEY = "call"
COLUMNS = ("arguments", "state", "result", "undo_data")

_as_text = json.JSONEncoder(ensure_ascii=False, sort_keys=True).encode


def _cell(value: Any) -> Cell:
    return None if value is None else _as_text(value)


@dataclass(frozen=True)
class ToolCall(Effect):
    tool: str
    arguments: Any
    destructive: bool = False
    """It counts as a delete, for grants, rules and budgets."""
    before: Any = None
    after: Any = None
    result: Any = None
    undo_data: Any = None
    layout: Mapping[str, Any] = field(default_factory=dict)

    @staticmethod
    def is_one(effect: Effect) -> bool:
        return [tuple(it.columns) for it in islice(effect.batches(), 2)] == [tuple(COLUMNS)]

    @classmethod
    def of(cls, effect: Effect) -> "ToolCall":
        [batch] = effect.batches()
        [(_, old, new)] = batch.changes
        arguments, after, result, undo_data = (json.loads(str(c or "null")) for c in new or ())
        before = json.loads(str(old[1] or "null")) if old else None
        return cls(
            batch.collection,
            arguments,
            batch.destructive,
            before,
            after,
            result,
            undo_data,
            batch.layout,
        )

    def digest(self, salt: bytes, *also: Any) -> str:
        whole = json.dumps([self.tool, self.arguments, self.before, also], sort_keys=True)
        return hashlib.blake2b(whole.encode(), key=salt, digest_size=32).hexdigest()

    @property
    def counts(self) -> tuple[ChangeCount, ...]:
        kind = "updated" if self._replaces else "inserted"
        return (ChangeCount(collection=self.tool, overwritten=int(self.destructive), **{kind: 1}),)

    def batches(self, collection: str | None = None) -> Iterator[Batch]:
        if collection in (None, self.tool):
            yield Batch(
                self.tool, COLUMNS, [self._change()], self.layout, destructive=self.destructive
            )

    def window(self, start: int, size: int) -> Iterator[tuple[Batch, Change]]:
        return ((batch, batch.changes[0]) for batch in self.batches() if start == 0 and size)

    @property
    def _replaces(self) -> bool:
        return self.destructive or self.before is not None

    def _change(self) -> Change:
        old = (None, _cell(self.before), None, None) if self._replaces else None
        return (
            KEY,
            old,
            tuple(map(_cell, (self.arguments, self.after, self.result, self.undo_data))),
        )


def result_in(effect: Effect) -> Any:
    """What the tool returned, if this effect is a tool call."""
    first = next(effect.batches(), None)
    return ToolCall.of(effect).result if first and tuple(first.columns) == COLUMNS else None
