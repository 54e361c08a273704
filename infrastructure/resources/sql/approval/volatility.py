"""Finds the values that differ from one dry run to the next, and says what they are."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from .....application.ports.resource import NotPreviewable
from .....domain.effect import Batch, Cell, Image
from .....domain.merge import same
from .....domain.moments import moment_of
from ..schema import Schema, Table

SAMPLE_ROWS = 10_000
"""Rows compared for each table. A value that only varies beyond them makes the action stale."""

Pairs = list[tuple[Cell, Cell]]
Varying = Mapping[tuple[str, str], Pairs]

_NAMES_AN_IDENTIFIER = re.compile(
    r"(.*?)[\W_]*(?:[gu]?uid|id|key|token|nonce|salt|slug|ref|reference|hash)", re.IGNORECASE
)
_OPAQUE = re.compile(r".{0,40}?(?:[0-9a-f]-?){12}.{0,200}", re.IGNORECASE)


@dataclass
class Sample:
    """Some of what one dry run wrote to one table."""

    columns: Sequence[str]
    inserted: list[Image] = field(default_factory=list)
    updated: dict[str, tuple[Image, Image]] = field(default_factory=dict)
    deleted: set[str] = field(default_factory=set)
    by_trigger: set[str] = field(default_factory=set)
    """The keys in `updated` of the rows that only a trigger wrote."""

    def written(self, column: str) -> Iterator[Cell]:
        at = self.columns.index(column)
        yield from (image[at] for image in self.inserted)
        yield from (new[at] for old, new in self.updated.values() if not same(old[at], new[at]))

    def kept(self, column: str) -> Iterator[Cell]:
        at = self.columns.index(column)
        return (new[at] for old, new in self.updated.values() if same(old[at], new[at]))

    def is_partly_fixed(self, column: str, varying: Pairs) -> bool:
        """Masking a made-up key in such a column would hide a looked-up one beside it."""
        return sum(cell is not None for cell in self.written(column)) > len(varying)


def sample(batches: Iterable[Batch]) -> dict[str, Sample]:
    samples: dict[str, Sample] = {}
    for batch in batches:
        taken = samples.setdefault(batch.collection, Sample(batch.columns))
        for key, before, after in batch.changes:
            if after is None:
                if len(taken.deleted) < SAMPLE_ROWS:
                    taken.deleted.add(key)
            elif before is None:
                if len(taken.inserted) < SAMPLE_ROWS:
                    taken.inserted.append(after)
            elif len(taken.updated) < SAMPLE_ROWS:
                taken.updated[key] = before, after
        keys = (batch.changes[at][0] for at in batch.by_trigger)
        taken.by_trigger.update(key for key in keys if key in taken.updated)
    return samples


def require_same_rows(one: dict[str, Sample], other: dict[str, Sample]) -> None:
    """For two runs on the same data."""
    alike = one.keys() == other.keys() and all(
        (len(a.inserted), a.updated.keys(), a.deleted)
        == (len(b.inserted), b.updated.keys(), b.deleted)
        for a, b in ((one[name], other[name]) for name in one)
    )
    if not alike:
        raise NotPreviewable(
            "uncapturable",
            "The statement picks different rows on each run, so no approval could name them. "
            "Select the rows first, and then act on their keys.",
        )


def differences(one: dict[str, Sample], other: dict[str, Sample]) -> dict[tuple[str, str], Pairs]:
    """For each table and column, the pairs of values that the two runs wrote differently."""
    found: dict[tuple[str, str], Pairs] = {}
    for name in one.keys() & other.keys():
        a, b = one[name], other[name]
        rows = [(a.updated[key][1], b.updated[key][1]) for key in a.updated if key in b.updated]
        if len(a.inserted) == len(b.inserted):
            rows += zip(a.inserted, b.inserted, strict=True)
        for first, second in rows:
            for column, x, y in zip(a.columns, first, second, strict=True):
                if not same(x, y):
                    found.setdefault((name, column), []).append((x, y))
    return found


def moves_with_clock(pairs: Pairs, by: timedelta) -> bool:
    """Whether each pair is two times, at most this far apart."""
    moments = ((moment_of(x), moment_of(y)) for x, y in pairs)
    return all(x is not None and y is not None and abs(y - x) <= by for x, y in moments)


def is_coarse_clock(cells: Iterable[Cell], now: datetime) -> bool:
    """Whether all these are today's date or this minute, which two quick runs write alike."""
    minute = now.replace(second=0, microsecond=0)
    readings = {minute, minute.replace(hour=0, minute=0)}
    seen = {moment_of(cell) for cell in cells}
    return bool(seen) and seen <= readings


def reads_now(cell: Cell, now: datetime) -> bool:
    """Whether a clock read at this moment could have given this cell."""
    return moment_of(cell) == now.replace(microsecond=0) or is_coarse_clock([cell], now)


def is_made_up_key(
    table: str, column: str, varying: Varying, schema: Schema[Table], first: Mapping[str, Sample]
) -> bool:
    """Whether a varying column is a key that is made up afresh, or refers to one or copies it."""
    shape = schema.tables[table]
    if column in shape.key and shape.column(column).default is not None:
        return True
    drawn = (pairs for at, pairs in varying.items() if _is_new_identifier(at, pairs, schema, first))
    if {pair for pairs in drawn for pair in pairs}.issuperset(varying[table, column]):
        return True
    others = {at: pairs for at, pairs in varying.items() if at != (table, column)}
    return any(
        (key.parent, parent_column) in others
        and is_made_up_key(key.parent, parent_column, others, schema, first)
        for key in shape.foreign_keys
        for own, parent_column in zip(key.columns, key.parent_columns, strict=True)
        if own == column
    )


def _is_new_identifier(
    at: tuple[str, str], pairs: Pairs, schema: Schema[Table], first: Mapping[str, Sample]
) -> bool:
    """A GUID for a row that had none means the same whichever one is drawn.

    One that replaces another does not, and nor does a random pick among another table's rows.
    """
    (table, column), shape = at, schema.tables[at[0]]
    named = _NAMES_AN_IDENTIFIER.fullmatch(column)
    if any(column in key.columns for key in shape.foreign_keys):
        return False
    if (column,) != shape.key and (named is None or _names_another(named[1], table, schema)):
        return False
    if re.search("int|numeric|real|double|float", shape.column(column).type, re.IGNORECASE):
        return False
    place, cells = first[table].columns.index(column), [cell for pair in pairs for cell in pair]
    return (
        all(old[place] in (None, "", new[place]) for old, new in first[table].updated.values())
        and len(set(cells)) == len(cells)
        and all(map(_is_opaque, cells))
    )


def _names_another(stem: str, table: str, schema: Schema[Table]) -> bool:
    names = (name.lower().removesuffix("s") for name in schema.tables if name != table)
    return bool(stem) and any(name.endswith(stem.lower()) for name in names)


def _is_opaque(cell: Cell) -> bool:
    if isinstance(cell, bytes):
        return len(cell) >= 6
    return isinstance(cell, str) and bool(_OPAQUE.fullmatch(cell))
