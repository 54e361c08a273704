"""Finds the numbers that an update moves by an order of magnitude, as a slip in a unit does."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from .....domain.effect import Cell, Image
from ..schema import Table
from .dates import is_declared_a_date
from .naming import words_in

TENFOLD = 9.5
"""A little under ten, since 4.99 / 10 is stored as 0.50."""
_SMALL = 20
"""Between whole numbers up to this, a tenfold step is an ordinary one: 1 item becomes a dozen."""

_A_LABEL = re.compile(
    r"(?:^| )(?:\w*uid|id|pk|fk|key|ref|by|code|no|num|number|zip|postcode|phone|fax|pin|port|year"
    r"|month|day|hour|minute|status|state|type|kind|flags?|mask|mode|level|priority|position|pos"
    r"|rank|order|ordering|ordinal|index|idx|seq|sequence|sort|version|revision|parent|lft|rght|rgt"
    r"|hash|checksum|seed|colou?r|lat|latitude|lng|lon|longitude|offset|cursor|[xyz])$"
)
_A_PRICE = re.compile(r"\b(?:\w*price|cost|amount|total|subtotal|salary|wages?|rate|rent|pay)s?\b")
_MONEY = re.compile(r"\b(?:balance|fee|charge|budget|credit|debit|discount|tax|cents|revenue)s?\b")
_A_TALLY = re.compile(
    r"\b(?:count|counter|views|hits|visits|clicks|likes|votes|downloads|attempts|retries|tries"
    r"|failures|errors|stock|inventory|on hand|available|remaining|progress|score|points)\b"
)
_NUMERIC = re.compile("int|serial|num|dec|real|floa|doub|money|^any$|^$")


@dataclass
class _Column:
    at: int
    name: str
    is_money: bool
    is_a_quantity: bool | None = None
    """The schema is only asked once a number has moved."""
    most: float = 0
    detail: str = ""


class Magnitudes:
    def __init__(self, columns: Sequence[str], table: Callable[[], Table | None]) -> None:
        self._table = table
        self._columns = [
            _Column(at, name, is_money=meaning[1])
            for at, name in enumerate(columns)
            if (meaning := _meaning_of(name))
        ]

    @property
    def details(self) -> dict[str, str]:
        """For each column that has moved, its largest move in words."""
        return {it.name: it.detail for it in self._columns if it.detail}

    def moved(self, before: Image, after: Image) -> list[str]:
        return [
            it.name
            for it in self._columns
            if before[it.at] != after[it.at] and self._has_moved(it, before[it.at], after[it.at])
        ]

    def _has_moved(self, column: _Column, before: Cell, after: Cell) -> bool:
        if column.is_a_quantity is False:
            return False
        if not (move := move_of(column.name, before, after)) or not self._is_a_quantity(column):
            return False
        factor, detail = move
        # The move that is named is the first of the largest order, so rounding does not blur it.
        if factor > 2 * column.most:
            column.most, column.detail = factor, detail
        return True

    def _is_a_quantity(self, column: _Column) -> bool:
        if column.is_a_quantity is None:
            table = self._table()
            shape = (
                next((c for c in table.columns if c.name == column.name), None) if table else None
            )
            column.is_a_quantity = bool(
                table
                and shape
                and (column.is_money or _NUMERIC.search(shape.type.casefold()))
                and not is_declared_a_date(shape)
                and column.name not in table.key
                and not any(column.name in link.columns for link in table.foreign_keys)
            )
        return column.is_a_quantity


def move_of(name: str, before: Cell, after: Cell) -> tuple[float, str] | None:
    """Its factor and the words for it, if it is too far for a number of this name."""
    if not (old := number_in(before)) or not (meaning := _meaning_of(name)):
        return None
    is_price, is_money, most = meaning
    if (new := number_in(after)) is None:
        # SQLite keeps '19,99' as text in a column of numbers, and then reads it as 19.
        is_garbled = is_money and after and isinstance(after, str) and not isinstance(before, str)
        return (math.inf, "is no longer a number") if is_garbled else None
    factor = max(abs(new / old), abs(old / new)) if new else math.inf
    # A balance is paid off, and a counter starts again. A price does neither.
    if is_price and (new == 0 or (old < 0) != (new < 0)):
        return math.inf, "changes its sign" if new else "falls to zero"
    if new == 0 or factor < most or (_are_small(old, new) and not is_money):
        return None
    return factor, f"is {'multiplied' if abs(new) > abs(old) else 'divided'} by {rounded(factor)}"


def is_a_price(column: str) -> bool:
    meaning = _meaning_of(column)
    return meaning is not None and meaning[0]


def rounded(factor: float) -> str:
    return f"{float(f'{factor:.2g}'):,.12g}"


@lru_cache(maxsize=4_096)
def _meaning_of(column: str) -> tuple[bool, bool, float] | None:
    """Whether it is a price, whether it is money, and the factor that is too much for it."""
    words = words_in(column)
    if _A_LABEL.search(words) and " per " not in words:
        return None
    if _A_TALLY.search(words) and not _MONEY.search(words):
        return False, False, 100 * TENFOLD
    is_money = bool(_MONEY.search(words))
    is_price = bool(_A_PRICE.search(words))
    can_be_nil = re.search(r"\b(?:balance|discount|tax|due|outstanding)\b", words)
    return is_price and not can_be_nil, is_money or is_price, TENFOLD


def _are_small(*numbers: float) -> bool:
    return all(it.is_integer() and abs(it) <= _SMALL for it in numbers)


def number_in(cell: Cell) -> float | None:
    """PostgreSQL's cells are text, and its money has a sign and separators."""
    if isinstance(cell, str):
        if len(cell) > 40 or not cell[-1:].isdigit():
            return None
        try:
            cell = float(cell.replace("$", "").replace(",", "") if "$" in cell else cell)
        except ValueError:
            return None
    return float(cell) if isinstance(cell, int | float) else None
