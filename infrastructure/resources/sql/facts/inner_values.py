"""Values that have a name and no column of their own: a JSON document's fields, and settings."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from .....domain.effect import Cell, Image
from .naming import words_in

_OF_SETTINGS = re.compile(r"setting|config|option|pref|propert|meta|variable|param|secret")
_LONGEST_NAME = 60


class InnerChange(NamedTuple):
    name: str
    """Reduced to letters, digits and `_`, since it is data that a verdict will quote."""
    old: Cell
    new: Cell
    column: str = ""
    """That of the document which it is in."""


class InnerValues:
    def __init__(self, table: str, columns: Sequence[str]) -> None:
        self._columns = columns
        last = [words_in(it).rpartition(" ")[2] for it in columns]
        name = next((last.index(it) for it in ("key", "name", "setting") if it in last), None)
        self._setting = None
        if name is not None and "value" in last:
            # A deal has a name and a value too.
            is_one = last[name] != "name" or _OF_SETTINGS.search(table.lower()) or len(last) <= 3
            self._setting = (name, last.index("value")) if is_one else None

    def changes(self, before: Image | None, after: Image | None) -> Iterator[InnerChange]:
        """A setting that comes or goes changes from or to NULL."""
        if self._setting:
            name, value = self._setting
            was, now = ({row[name]: row[value]} if row else {} for row in (before, after))
            yield from _between(was, now)
        if before and after:
            yield from self.in_documents(before, after)

    def in_documents(self, before: Image | None, after: Image) -> Iterator[InnerChange]:
        for at, new in enumerate(after):
            old = before[at] if before else None
            if old != new and isinstance(new, str) and new.startswith(("{", "[")):
                with suppress(RecursionError):
                    for it in _within(_parsed(old), _parsed(new)):
                        yield it._replace(column=self._columns[at])


def _within(old: Any, new: Any) -> Iterator[InnerChange]:
    if isinstance(new, dict):
        was = old if isinstance(old, dict) else {}
        yield from _between(was, new)
        for name, value in new.items():
            if value != was.get(name):
                yield from _within(was.get(name), value)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for pair in zip(old, new, strict=True):
            yield from _within(*pair)


def _between(was: dict[Any, Any], now: dict[Any, Any]) -> Iterator[InnerChange]:
    for name in was | now:
        if (old := was.get(name)) != (new := now.get(name)):
            words = words_in(str(name)[-_LONGEST_NAME:]).replace(" ", "_")
            yield InnerChange(words, _as_a_cell(old), _as_a_cell(new))


def _parsed(cell: Cell) -> Any:
    try:
        return json.loads(cell, parse_int=float) if isinstance(cell, str) else None
    except ValueError:
        return None


def _as_a_cell(value: Any) -> Cell:
    cell: Cell = json.dumps(value) if isinstance(value, dict | list | bool) else value
    return cell
