"""Pins a number that a trigger wrote by its difference, so that others may count on meanwhile."""

from collections.abc import Container, Iterator, Mapping
from decimal import MAX_PREC, Context, Decimal, InvalidOperation

from .....domain.effect import Cell
from .....domain.merge import same
from ..schema import Table
from .volatility import Sample

DOUBLE_DIGITS, SINGLE_DIGITS = 12, 6
"""How many of a float's digits are trusted, with some to spare for a total that grows."""
_USUAL_PLACES = 6
_EXACT = Context(prec=MAX_PREC)


def difference(before: Cell, after: Cell, places: int | None = None) -> Decimal | None:
    """Rounded to so many decimal places, or exact. None unless both are finite numbers.

    An empty cell counts from zero.
    """
    old, new = _number(0 if before is None else before), _number(after)
    if old is None or new is None:
        return None
    if places is None and float in (type(before), type(after)):
        places = _USUAL_PLACES  # In SQLite, a total that was whole in the preview need not stay so.
    change = _EXACT.subtract(new, old)
    return _EXACT.normalize(
        change if places is None else _EXACT.quantize(change, Decimal(1).scaleb(-places))
    )


def counters_in(
    taken: Sample, table: Table, numbers: Mapping[str, int | None], assigned: Container[str] | None
) -> Iterator[tuple[str, int | None]]:
    """The columns that only triggers change, each with its places for `difference`.

    `numbers` has the columns to consider, with their trusted digits if they hold floats.
    `assigned` has those that the statement sets, or is None if it is not known what it does here.
    """
    keys = {*table.key, *(name for key in table.foreign_keys for name in key.columns)}
    for name, digits in numbers.items():
        if name in keys or name in (assigned or ()):
            continue
        at = taken.columns.index(name)
        changed = {
            key: (old[at], new[at])
            for key, (old, new) in taken.updated.items()
            if not same(old[at], new[at])
        }
        if not changed or (assigned is None and not changed.keys() <= taken.by_trigger):
            continue
        if digits is None:
            yield name, None
        elif (places := _places(list(changed.values()), digits)) is not None:
            yield name, places


def _places(changes: list[tuple[Cell, Cell]], digits: int) -> int | None:
    """None if a change is so small beside its total that rounding would hide it."""
    pairs = [(_number(old) or Decimal(0), _number(new) or Decimal(0)) for old, new in changes]
    largest = max(abs(it) for pair in pairs for it in pair).adjusted()
    smallest = min(abs(new - old) for old, new in pairs).adjusted()
    places = min(digits - 1 - largest, max(_USUAL_PLACES, 3 - smallest))
    return places if places >= -smallest else None


def _number(cell: Cell) -> Decimal | None:
    """PostgreSQL's numbers come as text, and its money as -$1,000.00."""
    try:
        number = Decimal(str(cell).replace("$", "").replace(",", ""))
    except InvalidOperation:
        return None
    return number if number.is_finite() else None
