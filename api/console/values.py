"""One value, or one value's change, in a form in which nothing that differs looks alike."""

import base64
import json
import re
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from ...application.review.diffs import Diff, compare
from ...application.review.text_places import told_apart

BRIEF, USUAL, WHOLE = 400, 4_000, 1_000_000
"""The characters of one value that are shown: in the queue, on a page, and on its own page."""

_MOST_COMPARED = {BRIEF: 20_000, USUAL: 2_000_000}
"""A page compares many values, so it leaves the largest to a page of their own."""
_SIDE_BY_SIDE = 32
_PLACEHOLDERS = ("null", "empty", "absent")
_ODD_SPACE = re.compile(r"(\A\s+|(?<!\s)\s+\Z|[^\S \t\r\n]+)")
_ODD_SPACE_IN_A_LINE = re.compile(r"(\A\s+|\s{2,}|\s\Z|[^\S ])")
_ODD_SPACE_IN_WORDS = re.compile(r"(\A\s+\Z|[\r\n]+|[^\S \t\r\n]+)")
_SIGNS = {" ": "·", "\t": "⇥", "\n": "↵", "\r": "\\r"}


@dataclass(frozen=True)
class Value:
    text: str
    is_note: bool = False
    """True for a placeholder such as NULL, which must not look like the string "NULL"."""
    cut: str = ""

    @property
    def parts(self) -> list[tuple[str, bool]]:
        return _spaced(self.text, _ODD_SPACE if "\n" in self.text else _ODD_SPACE_IN_A_LINE)

    def __str__(self) -> str:
        text = "".join(it for it, _ in self.parts)
        return text if len(text) <= 40 else f"{text[:40]}…"


@dataclass(frozen=True)
class Cell:
    old: Value | None
    """None if the cell is unchanged."""
    new: Value
    diff: Diff | None = None
    """For texts that are too long to compare by eye."""


def value_of(cell: Any, budget: int = USUAL) -> Value:
    match cell:
        case None:
            return Value("NULL", is_note=True)
        case "":
            return Value("empty", is_note=True)
        case str() if cell.lower() in _PLACEHOLDERS:
            return Value(f'"{cell}"')
        case {"base64": str(data)}:
            raw = base64.b64decode(data)
            told = f"SHA-256 {sha256(raw).hexdigest()[:12]}" if len(raw) > 16 else raw.hex(" ")
            return Value(f"{len(raw):,} bytes: {told}", is_note=True)
        case {"float": str(words)} | {"note": str(words)}:
            return Value(words, is_note=True)
    text = cell if isinstance(cell, str) else json.dumps(cell)
    cut = f"Not shown: {len(text) - budget:,} more characters." if len(text) > budget else ""
    return Value(text[:budget], cut=cut)


def change_of(old: Any, new: Any, budget: int = USUAL) -> Cell:
    if repr(old) == repr(new):
        return Cell(None, value_of(new, budget))
    if isinstance(old, str) and isinstance(new, str):
        if diff := _diff(old, new, budget):
            return Cell(value_of(old, budget), value_of(new, budget), diff)
        old, new = told_apart(old, new)
    before, after = value_of(old, budget), value_of(new, budget)
    if before == after:  # Only the type or the quotes differ, as with 1 and "1".
        before, after = Value(json.dumps(old)), Value(json.dumps(new))
    return Cell(before, after)


def _diff(old: str, new: str, budget: int) -> Diff | None:
    longest = max(len(old), len(new))
    if longest > _MOST_COMPARED.get(budget, longest):
        sizes = f"from {len(old):,} characters to {len(new):,}"
        return Diff(omitted=f"Not shown: a change to a long text, {sizes}.")
    is_short = longest <= _SIDE_BY_SIDE and "\n" not in old + new and old[:1] != "{"
    return compare(old, new, budget) if old and new and not is_short else None


def changed_words(text: str) -> list[tuple[str, bool]]:
    return _spaced(text, _ODD_SPACE_IN_WORDS)


def _spaced(text: str, odd: re.Pattern[str]) -> list[tuple[str, bool]]:
    """Its parts. True marks the signs that stand for white space which would go unnoticed."""
    return [
        ("".join(_SIGNS.get(c) or ascii(c)[1:-1] for c in part), True) if at % 2 else (part, False)
        for at, part in enumerate(odd.split(text))
        if part
    ]
