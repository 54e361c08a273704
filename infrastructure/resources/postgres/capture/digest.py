"""The digest of a client's transaction, which must be the same when that is sent again.

Its statements count by their words alone, since a client passes drawn keys back as values. The rows
that it wrote count exactly, but for those keys, the time, and what triggers made of them.
"""

import hashlib
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from .....domain.effect import Batch, Cell, Effect
from .....domain.merge import same
from .....domain.moments import moment_of
from ...common.effects import TRIGGER_COLUMNS, own_changes
from ...sql.approval.clocks import RunTime
from ...sql.approval.digest import hash_sum, is_ticking
from ..catalog.model import Catalog
from .masking import makes_up_values

_MOST_KEYS = 100_000
_INSERT = re.compile(
    r"\b(?:insert into|copy) (?:\S+ \. )?(.+?) (?:as \S+ )?"
    r"(?:\( (?!select|with)(.+?) \)|(?=values|select|with|table|overriding|from|default|\())"
)
_DRAWS = re.compile(r"\b(?:default|nextval|gen_random_uuid|uuid_generate_v\w+|uuidv\d)\b")


def fingerprint_of(
    shapes: Sequence[str], effect: Effect, catalog: Catalog, ran: RunTime, ticking: Sequence[str]
) -> bytes:
    """To be keyed with an action's salt. The order of the rows does not matter."""
    keys = _DrawnKeys(catalog, _given_columns(shapes))
    for batch in effect.batches():
        keys.note(batch)
    entries = (it for batch in effect.batches() for it in _entries(batch, keys, ran, ticking))
    return hashlib.sha256(ascii([shapes, hash_sum(entries)]).encode()).digest()


def wrote_the_same(one: Effect, other: Effect) -> bool:
    """Whether the statements' own changes are the same, to the last key and time."""

    def entries(effect: Effect) -> Iterator[object]:
        for batch in own_changes(effect).batches():
            for key, before, after in batch.changes:
                cells = zip(batch.columns, before or (), after or (), strict=False)
                changed = [it for it in cells if not same(it[1], it[2])]
                yield batch.collection, key, changed if before and after else (before, after)

    return hash_sum(entries(one)) == hash_sum(entries(other))


@dataclass
class _DrawnKeys:
    catalog: Catalog
    given: Collection[tuple[str, str]]
    places: dict[tuple[str, str], dict[Cell, int]] = field(default_factory=dict)
    """For each key column, the values in new rows, with the order in which they were drawn."""

    def note(self, batch: Batch) -> None:
        table = self.catalog.tables[batch.collection]
        for at, name in enumerate(batch.columns):
            is_given = any((table.relation.name, it) in self.given for it in (name, "*"))
            if makes_up_values(table.typed[name].default) and not is_given:
                drawn = self.places.setdefault((table.name, name), {})
                for _, before, after in batch.changes:
                    if before is None and after and len(drawn) < _MOST_KEYS:
                        drawn.setdefault(after[at], len(drawn))

    def source_of(self, table: str, column: str) -> dict[Cell, int]:
        """The drawn keys that this column can hold."""
        for link in self.catalog.tables[table].foreign_keys:
            if column in link.columns:
                parent = link.parent_columns[link.columns.index(column)]
                return self.places.get((link.parent, parent), {})
        return self.places.get((table, column), {})


def _given_columns(shapes: Sequence[str]) -> set[tuple[str, str]]:
    """The tables and columns, or `*`, whose values the client chose and no default drew."""
    if any("nextval" in shape.split() for shape in shapes):  # It may pass that key on as a value.
        return set()
    return {
        (table, column)
        for shape in set(shapes)
        if not _DRAWS.search(shape)
        for table, columns in _INSERT.findall(shape)
        for column in (columns or "*").split(" , ")
    }


def _entries(
    batch: Batch, keys: _DrawnKeys, ran: RunTime, ticking: Sequence[str]
) -> Iterator[object]:
    table, by_trigger = batch.collection, set(batch.by_trigger)
    drawn = [keys.source_of(table, name) for name in batch.columns]
    steady = [not is_ticking(table, name, ticking) for name in batch.columns]

    def written(at: int, cell: Cell) -> object:
        if cell in drawn[at]:
            return "drawn", drawn[at][cell]
        if isinstance(cell, str) and cell[4:5] == "-" and (moment := moment_of(cell)):
            if ran.is_present(cell):
                return ("now",)
            if moment.microsecond and moment.microsecond == ran.began.microsecond:
                return "now and", moment - ran.began
        return cell

    for place, (key, before, after) in enumerate(batch.changes):
        if place in by_trigger:
            yield table, "by a trigger", before and key, after is None
        elif after is None:
            yield table, [cell for cell, counts in zip(before or (), steady, strict=True) if counts]
        elif before is None:
            yield table, None, [written(at, cell) for at, cell in enumerate(after)]
        else:
            kept = batch.layout.get(TRIGGER_COLUMNS, ())
            changed = [
                (at, "earlier" if old and new == ("now",) else old, new)
                for at, old in enumerate(before)
                if at not in kept and not same(old, after[at])
                for new in [written(at, after[at])]
            ]
            yield table, key, changed
