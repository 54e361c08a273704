"""One DDL statement as a step of a migration."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import Any, NamedTuple

from .....domain.effect import CONVERTED, HOLDS, RELABELLED, Batch, Change, Effect, Image
from .....domain.schema_change import SchemaChange
from ....journal.packing import PackedEffect
from ...sql.migration.steps import DdlStep, schema_batch
from .objects import Pair, SchemaObject, Snapshot


class KnownTable(NamedTuple):
    """One that a step changed, with what tells it from another that takes its name."""

    before: str
    after: str
    """Its paths."""
    id: str
    watchers: Sequence[str]
    """Unlike its ID, the name of its capture trigger survives a restore, and an undo of a drop."""

    @classmethod
    def all_of(cls, pairs: Sequence[Pair], before: Snapshot, after: Snapshot) -> list["KnownTable"]:
        sides = ((new, after) if new else (old, before) for old, new in pairs)
        ids = {snapshot.table_of(it).id for it, snapshot in sides if it}
        return [
            cls(before.by_id[id].path, after.by_id[id].path, id, watchers)
            for id in sorted(ids & before.by_id.keys() & after.by_id.keys())
            if (watchers := after.watchers_of(after.by_id[id]))
        ]

    def is_same(self, now: Snapshot, table: SchemaObject) -> bool:
        return table.id == self.id or not set(self.watchers).isdisjoint(now.watchers_of(table))


@dataclass(frozen=True)
class SchemaStep(DdlStep):
    pairs: Sequence[Pair]
    data: Effect = field(default_factory=lambda: PackedEffect.of(()))
    given: Mapping[str, str | None] = field(default_factory=dict)
    """By path, the one value that every row got in a new column."""
    casts: Mapping[str, str] = field(default_factory=dict)
    """By path, what must come between a column's two types in a cast, if anything."""
    untried: str | None = None
    """Why it stands for a statement that has had no dry run."""
    converted: Mapping[str, Sequence[Sequence[int]]] = field(default_factory=dict)
    """By path, the checksums before and after of a column whose values were not merely cast."""
    tables: Sequence[KnownTable] = ()
    relabelled: Sequence[Sequence[str]] = ()
    """A table, a column, and the enum's label that it can no longer hold under that name."""

    @classmethod
    def read(cls, layout: Mapping[str, Any], data: Effect) -> "SchemaStep":
        pairs = [(_object(before), _object(after)) for before, after in layout["objects"]]
        known = layout["given"], layout["casts"], layout["untried"], layout.get("conversions", {})
        tables = [KnownTable(*it) for it in layout.get("tables", ())]
        return cls(pairs, data, *known, tables, layout.get(RELABELLED, ()))

    def as_batch(self) -> Batch:
        """A step that touches only hidden objects, or none, still needs an item to be kept by."""
        changes: list[Change] = [
            (f"{it.kind} {it.name}", _image(before, after), _image(after, before))
            for before, after in _listed(self.pairs) or self.pairs
            if (it := after or before)
        ]
        objects = [[it and _kept(it) for it in pair] for pair in self.pairs]
        known = {"given": self.given, "casts": self.casts, "untried": self.untried}
        checks = {"conversions": self.converted, "tables": [*map(list, self.tables)]}
        columns = [
            [it.place, it.own_name] for _, it in self.pairs if it and it.path in self.converted
        ]
        meanings = {CONVERTED: columns, RELABELLED: self.relabelled}
        return schema_batch(changes, {"objects": objects, **meanings, **known, **checks})

    def inverse(self) -> "SchemaStep":
        pairs = [(after, before) for before, after in self.pairs]
        data = PackedEffect.of(map(_inverse, self.data.batches()))
        converted = {path: sums[::-1] for path, sums in self.converted.items()}
        tables = [it._replace(before=it.after, after=it.before) for it in self.tables]
        return replace(self, pairs=pairs, data=data, converted=converted, tables=tables)

    def data_of(self, path: str) -> Iterator[Batch]:
        holders = {it.collection for it in self.data.counts}
        places = {it.place for pair in self.pairs for it in pair if it and it.path == path}
        for name in sorted(holders & places):
            yield from (it for it in self.data.batches(name) if it.layout[HOLDS] == path)


Step = SchemaStep | Effect


def relabelled_columns(pairs: Sequence[Pair], after: Snapshot) -> list[list[str]]:
    return [
        [column.place, column.own_name, label]
        for old, new in pairs
        if old and new and new.kind == "enum"
        for label in sorted({*(old.labels or ())} - {*(new.labels or ())})
        for column in after.by_id.values()
        if column.is_stored and f"TYPE {column.type.removesuffix('[]')}" == new.path
    ]


def net_changes(pairs: Sequence[Pair]) -> list[SchemaChange]:
    """Of pairs that followed each other. What was made and dropped again is left out."""
    chains: dict[str, Pair] = {}
    for before, after in pairs:
        first = chains.pop(before.id, (before, None))[0] if before else None
        if last := after or (first and before):
            chains[last.id] = first, after
    return [_change(*pair) for pair in _listed(list(chains.values()))]


def _listed(pairs: Sequence[Pair]) -> list[Pair]:
    """A table stands for its columns, when it is made or dropped."""
    whole = {it.id for pair in pairs for it in pair if it and None in pair}
    return [
        (before, after)
        for before, after in pairs
        if (it := after or before) and not it.is_hidden
        if not (it.kind == "column" and it.parent in whole)
    ]


def _change(before: SchemaObject | None, after: SchemaObject | None) -> SchemaChange:
    if before and after:
        differing = {name for name, it in before.aspects.items() if after.aspects.get(name) != it}
        kind = "comment" if differing == {"comment"} else after.kind
        return SchemaChange(object=kind, name=after.name, change="altered")
    [it] = filter(None, (before, after))
    return SchemaChange(object=it.kind, name=it.name, change="created" if after else "dropped")


def _image(it: SchemaObject | None, other: SchemaObject | None) -> Image | None:
    if it is None:
        return None
    lines = [it.create or it.definition]
    if it.kind == "column":
        default = f"DEFAULT {it.default}" if it.default else None
        lines = [
            " ".join(filter(None, [it.definition, default, "NOT NULL" if it.not_null else None]))
        ]
    for name, sql in it.properties.items():
        is_new = other and other.path == it.path and other.properties.get(name) != sql
        lines += [sql] if is_new and name not in ("default", "not null") else []
    if it.position and other and other.position != it.position:
        lines.append(f"Last value: {it.position[0]}")
    lines.append(it.comment and f"Comment: {it.comment}")
    text = "\n".join(filter(None, lines))
    return [it.kind, it.name, it.place, " ".join(text.split()) if it.kind == "table" else text]


def _kept(it: SchemaObject) -> dict[str, Any]:
    values = ((own, getattr(it, own.name)) for own in fields(it))
    return {
        own.name: value for own, value in values if own.default is MISSING or own.default != value
    }


def _object(kept: Mapping[str, Any] | None) -> SchemaObject | None:
    return SchemaObject(**kept) if kept else None


def _inverse(batch: Batch) -> Batch:
    changes = [(key, after, before) for key, before, after in batch.changes]
    return replace(batch, changes=changes, destructive=False)
