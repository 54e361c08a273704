"""The two kinds of step that change a SQLite schema."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from .....domain.effect import CONVERTED, HOLDS, Batch, Cell, Change, Effect
from ....journal.packing import PackedEffect, decode_cells, encode_cells
from ...common.effects import inverse
from ...sql.dialect import ascii_lower
from ...sql.migration.steps import DdlStep, schema_batch
from .objects import Definition, Item, Items, Pair


@dataclass(frozen=True, kw_only=True)
class SchemaStep(DdlStep):
    """By itself, it stands for a migration that has had no dry run."""

    items: Sequence[Items]
    data: Effect = field(default_factory=lambda: PackedEffect.of(()))
    faults: Sequence[str] = ()
    """Those that the database had before the migration. See `Soundness`."""
    untried: str | None = None

    def as_batch(self) -> Batch:
        changes: list[Change] = [
            (f"{it.kind} {it.name}", old, new) for old, new in self.items if (it := new or old)
        ]
        shared = {"items": self.items, "faults": self.faults, "untried": self.untried}
        return schema_batch(changes, shared | self._own_layout())

    def inverse(self) -> Self:
        data = (replace(inverse(it), destructive=False) for it in self.data.batches())
        items = [(new, old) for old, new in self.items]
        return replace(self, items=items, data=PackedEffect.of(data))

    def _own_layout(self) -> dict[str, Any]:
        return {}


@dataclass(frozen=True, kw_only=True)
class Alteration(SchemaStep):
    """One rename or new column, which another ALTER TABLE takes back. It changes no row."""

    tables: tuple[Definition, Definition]
    """The table, before and after."""
    sql: str
    undo: str
    is_legacy: bool
    """It ran with `PRAGMA legacy_alter_table` on."""

    def inverse(self) -> Self:
        return replace(super().inverse(), tables=self.tables[::-1], sql=self.undo, undo=self.sql)

    def _own_layout(self) -> dict[str, Any]:
        tables = list(map(asdict, self.tables))
        return {"tables": tables, "sql": self.sql, "undo": self.undo, "is_legacy": self.is_legacy}


@dataclass(frozen=True, kw_only=True)
class Reshaping(SchemaStep):
    """The net effect of any other statements in a row, such as the four that rebuild a table."""

    pairs: Sequence[Pair]
    given: Sequence[Mapping[str, Cell]]
    """For each pair, the one value that every row got in a new column, by its lower case."""
    converted: Sequence[Mapping[str, str]]
    """For each pair, what `Comparison.converted` gave."""

    @property
    def emptied(self) -> set[str]:
        """The tables that it drops, or makes again with no rows."""
        tables = ((old, new) for old, new in self.pairs if old and old.kind == "table")
        return {old.name for old, new in tables if not (new and new.identity["first_row"])}

    def old_columns_in(self, batch: Batch) -> range:
        """The places, in a batch of its data, of the columns that the table had before."""
        table = self.pairs[batch.layout[HOLDS]][0]
        return range(len(table.columns) if table else 0)

    def data_of(self, place: int) -> Iterator[Batch]:
        """Of the pair in that place."""
        for name in {it.name for it in self.pairs[place] if it}:
            yield from (it for it in self.data.batches(name) if it.layout[HOLDS] == place)

    def inverse(self) -> Self:
        return replace(super().inverse(), pairs=[(new, old) for old, new in self.pairs])

    def _own_layout(self) -> dict[str, Any]:
        pairs = [[it and asdict(it) for it in pair] for pair in self.pairs]
        given = [encode_cells([*it.items()]) for it in self.given]
        columns = [
            [new.name, column]
            for (_, new), converted in zip(self.pairs, self.converted, strict=True)
            if new
            for column in new.columns
            if ascii_lower(column) in converted
        ]
        return {"pairs": pairs, "given": given, "converted": self.converted, CONVERTED: columns}


def read_step(layout: Mapping[str, Any], data: Effect) -> SchemaStep:
    items = [(old and Item(*old), new and Item(*new)) for old, new in layout["items"]]
    shared = {it: layout[it] for it in ("faults", "untried")}
    shared.update(items=items, data=data)
    if "pairs" in layout:
        pairs = [(a and Definition(**a), b and Definition(**b)) for a, b in layout["pairs"]]
        given = [dict(decode_cells(it)) for it in layout["given"]]
        return Reshaping(pairs=pairs, given=given, converted=layout["converted"], **shared)
    if "sql" in layout:
        before, after = (Definition(**it) for it in layout["tables"])
        shared.update(tables=(before, after))
        return Alteration(**{it: layout[it] for it in ("sql", "undo", "is_legacy")}, **shared)
    return SchemaStep(**shared)
