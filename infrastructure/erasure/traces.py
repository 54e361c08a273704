"""Recognises an item in text: by its keys, and by those of its values that few others have."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any

_SHORTEST, _LONGEST = 4, 40
"""A long value is known by its beginning, which is all that an error or a verdict may quote."""
_MOST_SHARING = 3
"""A value that more of the collection's other items have, such as a status, is not the item's."""
_DATE_OR_SMALL_NUMBER = re.compile(r"\d{4}-\d\d-\d\d[-+:.\dtz ]*|[-+.,\d]{,6}|true|false|null")


class Traces:
    def __init__(
        self,
        collections: Collection[str],
        keys: Collection[str],
        values: Iterable[str],
        others: Iterable[tuple[str, str]],
    ) -> None:
        """`others` has the key and a value, for each value of the collection's other items."""
        telling = {it for it in map(_beginning, (*keys, *values)) if _could_tell(it)}
        holders = defaultdict[str, set[str]](set)
        for key, value in others if telling else ():
            if (it := _beginning(value)) in telling and len(holders[it]) <= _MOST_SHARING:
                holders[it].add(key)
        telling = {it for it in telling if len(holders[it]) <= _MOST_SHARING}
        self._values = _any_of({*telling, *(it.replace("'", "''") for it in telling)})
        self._keys = [[_any_of([cell]) for cell in _cells_of(key)] for key in keys]
        self._collections = _any_of(it.rpartition(".")[2].strip('"') for it in collections)

    def has_value(self, text: str) -> bool:
        return bool(self._values.search(text))

    def has_key(self, text: str) -> bool:
        return any(all(cell.search(text) for cell in cells) for cells in self._keys)

    def has_collection(self, text: str) -> bool:
        return bool(self._collections.search(text))


def text_of(value: Any) -> str:
    """All the strings and numbers in some JSON, with no escapes."""
    return "\n".join(_scalars(value))


def _scalars(value: Any) -> Iterator[str]:
    waiting = [value]
    while waiting:
        match it := waiting.pop():
            case dict():
                waiting += reversed(it.values())
            case list() | tuple():
                waiting += reversed(it)
            case str() | int() | float() if not isinstance(it, bool):
                yield str(it)


def _beginning(value: str) -> str:
    return value.strip()[:_LONGEST].lower()


def _could_tell(value: str) -> bool:
    return len(value) >= _SHORTEST and not _DATE_OR_SMALL_NUMBER.fullmatch(value)


def _any_of(words: Iterable[str]) -> re.Pattern[str]:
    """Each as a whole word, unless it was cut short."""
    each = [re.escape(it) + ("" if len(it) == _LONGEST else r"(?!\w)") for it in words if it]
    return re.compile(rf"(?<!\w)(?:{'|'.join(each)})" if each else "(?!)", re.IGNORECASE)


def _cells_of(key: str) -> list[str]:
    with suppress(ValueError, RecursionError):
        if key.startswith("[") and (cells := list(_scalars(json.loads(key)))):
            return cells
    return [key]
