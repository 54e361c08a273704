"""What the database's schema holds: tables, constraints, triggers, rules and functions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from .....domain.effect import SCHEMA
from ...sql.schema import Column, ForeignKey, Schema, Table, quote
from ...sql.undo.triggers import Triggers


def collection_name(schema: str, name: str) -> str:
    # The quotes keep public's "a.b" apart from the table b of the schema a.
    name = quote(name) if "." in name or name == SCHEMA else name
    return name if schema == "public" else f"{schema}.{name}"


@dataclass(frozen=True)
class PgColumn(Column):
    number: int = 0
    bare_type: str = ""
    """Without a length or a precision, to which a cast would silently cut a value."""
    base_type: str = ""
    """The type under a domain."""


@dataclass(frozen=True)
class Hook:
    """A trigger or a rule."""

    kind: str
    name: str
    verbs: frozenset[str]
    state: str
    """O (on), A (always), R (replica only) or D (disabled)."""
    definition: str
    for_each_row: bool = False
    function: int | None = None
    """A trigger's function, if the owner may replace it."""

    @property
    def fires(self) -> bool:
        return self.state in "OA"


@dataclass
class Relation:
    """A table, a partition, a view or a foreign table."""

    oid: int
    schema: str
    name: str
    kind: str
    own: bool
    """Not one of PostgreSQL's."""
    root: int
    """The partitioned table that its rows count under, or else itself."""
    gap: str | None
    """Why it is not guarded. See scripts/coverage.sql."""
    row_security: bool
    columns: tuple[PgColumn, ...]
    children: list[int]
    hooks: list[Hook] = field(default_factory=list)
    watchers: dict[str, str] = field(default_factory=dict)
    """The states of its capture triggers, by name. A table that became a partition has two."""

    @property
    def collection(self) -> str:
        return collection_name(self.schema, self.name)

    @property
    def sql_name(self) -> str:
        return f"{quote(self.schema)}.{quote(self.name)}"

    @property
    def own_rows(self) -> str:
        """For a FROM clause: with its partitions, and without tables that inherit from it."""
        return self.sql_name if self.kind == "p" else f"ONLY {self.sql_name}"


@dataclass(frozen=True)
class Constraint:
    """An enforced foreign key or check. A NOT NULL that is NOT VALID counts as a check."""

    relation: int
    name: str
    parent: int
    valid: bool
    definition: str
    check: str | None
    on_delete: str
    on_update: str
    """a (no action), r (restrict), c (cascade), n (set null) or d (set default)."""
    columns: list[str]
    parent_columns: list[str]


@dataclass(frozen=True)
class UniqueIndex:
    relation: int
    predicate: str | None
    expressions: list[str]
    columns: list[str | None]


@dataclass(frozen=True)
class Function:
    name: str
    takes_one: bool
    """It can be called with one argument."""
    volatile: bool
    extension: str | None
    language: str
    trusted: bool
    source: str


@dataclass(frozen=True)
class PgSequence:
    schema: str
    name: str
    tables: list[int]
    """The one that owns it, and then those whose defaults draw from it."""


@dataclass(frozen=True)
class PgTable(Table):
    relation: Relation = field(kw_only=True, compare=False)

    @cached_property
    def typed(self) -> dict[str, PgColumn]:
        """The stored columns, by name."""
        return {column.name: column for column in self.relation.columns if not column.generated}

    @property
    def enforces_references(self) -> bool:
        """A foreign key may be declared on only some of its partitions."""
        return not self.relation.children


@dataclass(frozen=True)
class Catalog(Schema[PgTable]):
    version: str
    lineage: str
    """Stays the same for as long as the database's OIDs do: a dump and restore changes it."""
    guard_made: int
    """The OID of an index of the guard. A restore makes all of its tables before any index."""
    deadlock_seconds: float
    """How long a session waits for a lock before it looks for a deadlock."""
    settings: Mapping[str, str]
    """The owner's search path, time zone and so on."""
    relations: Mapping[int, Relation]
    constraints: list[Constraint]
    unique_indexes: list[UniqueIndex]
    functions: Mapping[str, list[Function]]
    volatile_builtins: frozenset[str]
    sequences: list[PgSequence]
    successors: Mapping[tuple[int, int], tuple[int, int]] = field(default_factory=dict)
    """By OID and column number, what undo made in the place of a dropped table (0) or column."""
    triggers: dict[str, Triggers] = field(default_factory=dict, compare=False)
    """By table, filled in as they are needed."""

    def table(self, name: str) -> PgTable:
        """Also as SQL would name it: with `public.`, in quotes, or by the search path."""
        if name not in self.tables:
            path = [part.strip(' "') for part in self.settings["search_path"].split(",")]
            plain = name.replace('"', "")
            for spelling in (plain, *(f"{schema}.{plain}" for schema in path)):
                if (found := spelling.removeprefix("public.")) in self.tables:
                    return self.tables[found]
        return super().table(name)

    @cached_property
    def views(self) -> set[str]:
        return {it.name for it in self.relations.values() if it.own and it.kind == "v"}

    def latest(self, oid: int, number: int = 0) -> tuple[int, int]:
        place = oid, number
        while place in self.successors:
            place = self.successors[place]
        return place

    def oids_of(self, relation: Relation) -> set[int]:
        """Its own, and those of the dropped tables in whose place undo made it."""
        dropped = (oid for oid, number in self.successors if number == 0)
        return {relation.oid, *(it for it in dropped if self.latest(it)[0] == relation.oid)}

    def collection_of(self, oid: int) -> str:
        return self.relations[self.relations[oid].root].collection

    def family(self, relation: Relation) -> Iterator[Relation]:
        """It, its partitions and the tables that inherit from it, parents first."""
        yield relation
        for child in relation.children:
            if child in self.relations:
                yield from self.family(self.relations[child])

    @cached_property
    def named(self) -> dict[str, list[Relation]]:
        """The user's relations, by their names without a schema."""
        found: dict[str, list[Relation]] = {}
        for relation in self.relations.values():
            if relation.own:
                found.setdefault(relation.name, []).append(relation)
        return found

    @cached_property
    def has_hidden_rows(self) -> bool:
        """Whether any table keeps rows outside the database, or from the login."""
        return any(it.kind == "f" or it.gap == "row_security" for it in self.relations.values())

    @cached_property
    def agent_settings(self) -> dict[str, str]:
        # With row_security off, a policy raises an error where it would have hidden rows. It must
        # be on to use a table whose policy admits the login.
        admitted = any(r.row_security and r.gap != "row_security" for r in self.relations.values())
        return {
            **self.settings,
            "row_security": "on" if admitted else "off",
            "synchronize_seqscans": "off",  # So that two runs meet rows in the same order.
        }


_ACTIONS: dict[Any, str] = {
    "a": "NO ACTION", "r": "RESTRICT", "c": "CASCADE", "n": "SET NULL", "d": "SET DEFAULT"
}  # fmt: skip


def foreign_key(key: Constraint, relations: Mapping[int, Relation]) -> ForeignKey:
    child, parent = (relations[relations[oid].root] for oid in (key.relation, key.parent))
    return ForeignKey(
        child.collection,
        tuple(key.columns),
        parent.collection,
        tuple(key.parent_columns),
        _ACTIONS[key.on_delete],
    )
