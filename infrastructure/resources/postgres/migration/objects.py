"""The objects of a schema, and the difference between two snapshots of it."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ...sql.schema import quote
from ..session.scripts import script, text_literal
from .owner import Owner

# PostgreSQL prints `IN` on a varchar in a form that it would read back as another expression.
_VARCHAR_IN = re.compile(
    r"""\((\w+(?:\.\w+)?|"(?:[^"]|"")+")\)::text (= ANY|<> ALL) """
    r"""\(\(ARRAY\[((?:'(?:[^']|'')*'::character varying(?:, )?)+)\]\)::text\[\]\)"""
)


@dataclass(frozen=True)
class SchemaObject:
    """As scripts/objects.sql gives it. Undo data keeps these fields."""

    id: str
    """Its catalog, OID and column number. It names the object only while that lasts."""
    kind: str
    path: str
    """As SQL names it, with its kind: `COLUMN public.users.name`."""
    name: str
    place: str
    """What a grant's scope is matched against."""
    stamp: str = ""
    """Differs once the object itself has been written, and not when what it names is renamed."""
    own_name: str = ""
    space: str | None = None
    """Its schema, if it can be moved to another by itself."""
    parent: str | None = None
    definition: str | None = None
    """What only making it again, or a new type, can change."""
    fixed: str | None = None
    """What undo does not restore, and so compares."""
    create: str | None = None
    drop: str | None = None
    rename: str | None = None
    """These two are empty if it only follows another object, and None for the usual form."""
    properties: Mapping[str, str | None] = field(default_factory=dict)
    """For each, the SQL that gives it its present value."""
    comment: str | None = None
    holder: str | None = None
    grants: Sequence[Sequence[Any]] | None = None
    """Each one's grantee, privilege, whether it can be passed on, and grantor."""
    is_hidden: bool = False
    """It is a detail of another object, or the ledger's own, and so is not listed."""
    variety: str | None = None
    table: str = ""
    """The SQL name of the relation that it is, or is a column of."""
    storage: int = 0
    holds_rows: bool = False
    key: Sequence[int] | None = None
    depth: int = 0
    """For an index or its constraint, how far down among partitions its table is."""
    labels: Sequence[str] | None = None
    type: str = ""
    bare_type: str = ""
    collated: str = ""
    default: str | None = None
    not_null: bool = False
    is_stored: bool = False
    counts_down: bool = False
    position: Sequence[Any] | None = None
    """A sequence's last value and whether that was given out. It is only read where needed."""

    @property
    def oid(self) -> int:
        return int(self.id.split("/")[1])

    @property
    def number(self) -> int:
        return int(self.id.split("/")[2])

    @cached_property
    def aspects(self) -> dict[str, Any]:
        """All by which two objects can differ."""
        whole = ("path", "definition", "fixed", "comment", "holder", "grants")
        return {name: getattr(self, name) for name in whole} | dict(self.properties)

    @property
    def creating(self) -> str | None:
        def listed(found: re.Match[str]) -> str:
            return f"{found[1]} {'IN' if found[2] == '= ANY' else 'NOT IN'} ({found[3]})"

        is_printed = self.create and self.kind != "function"
        return _VARCHAR_IN.sub(listed, self.create or "") if is_printed else self.create

    @property
    def dropping(self) -> str:
        return f"DROP {self.path}" if self.drop is None else self.drop

    def renaming(self, target: "SchemaObject") -> str | None:
        if self.own_name != target.own_name and self.rename != "":
            return (self.rename or f"ALTER {self.path} RENAME TO ") + quote(target.own_name)
        if self.space and target.space and self.space != target.space:
            return f"ALTER {self.path} SET SCHEMA {quote(target.space)}"
        return None

    def becoming(self, target: "SchemaObject", among: Sequence[str]) -> Iterator[str]:
        """SQL that gives it those of the target's aspects that can be set."""
        for name in among:
            if self.aspects.get(name) == (wanted := target.aspects.get(name)):
                continue
            if name == "comment":
                yield f"COMMENT ON {self.path} IS {text_literal(wanted) if wanted else 'NULL'}"
            elif name == "holder" and wanted:
                yield f"ALTER {self.path} OWNER TO {wanted}"
            elif name == "grants":
                yield self._granting(wanted or ())
            elif target.properties.get(name):
                # A sequence that was just made starts at 1, which its limits may not allow.
                is_new_sequence = self.kind == "sequence" and name == "options" and "path" in among
                yield f"{wanted} RESTART" if is_new_sequence else str(wanted)

    def _granting(self, grants: Sequence[Sequence[Any]]) -> str:
        on = f"ON {self.table if self.table and self.kind != 'sequence' else self.path}"
        on = f"({quote(self.own_name)}) {on}" if self.kind == "column" else on
        revoked = dict.fromkeys(grantee for grantee, *_ in self.grants or ())
        return "; ".join(
            [
                *(f"REVOKE ALL {on} FROM {grantee} CASCADE" for grantee in revoked),
                *(
                    f"GRANT {what} {on} TO {grantee}{' WITH GRANT OPTION' if passes else ''}"
                    for grantee, what, passes, _ in grants
                ),
            ]
        )


Pair = tuple[SchemaObject | None, SchemaObject | None]
"""An object before and after."""


@dataclass(frozen=True)
class Snapshot:
    by_id: Mapping[str, SchemaObject]
    off_limits: str
    runs_functions: bool
    """Whether any default, check, index or domain calls a function of the application's."""
    server_functions: Sequence[str]
    """Those whose names start with `pg_`, as a table's can too."""

    @classmethod
    def of(cls, owner: Owner) -> "Snapshot":
        with owner.thrown_away():
            found = json.loads(owner.one(script("objects")) or "{}")
        objects = [SchemaObject(**own, **common) for own, common in found["objects"] or ()]
        objects += [SchemaObject(**it) for it in found["others"] or ()]
        rest = found["off_limits"], found["runs_functions"], found["server_functions"]
        return cls({it.id: it for it in objects}, *rest)

    @cached_property
    def by_path(self) -> dict[str, SchemaObject]:
        return {it.path: it for it in self.by_id.values()}

    @cached_property
    def _parts(self) -> dict[str | None, list[SchemaObject]]:
        found: dict[str | None, list[SchemaObject]] = {}
        for it in self.by_id.values():
            found.setdefault(it.parent, []).append(it)
        return found

    def parts_of(self, whole: SchemaObject, *kinds: str) -> list[SchemaObject]:
        return [it for it in self._parts.get(whole.id, ()) if it.kind in kinds]

    def stored_in(self, table: SchemaObject) -> list[SchemaObject]:
        columns = self.parts_of(table, "column")
        return [it for it in columns if it.is_stored or table.kind != "table"]

    def key_of(self, table: SchemaObject) -> list[SchemaObject]:
        numbers = next((it.key for it in self.parts_of(table, "constraint") if it.key), ())
        columns = {it.number: it for it in self.stored_in(table)}
        return [columns[it] for it in numbers] if columns.keys() >= set(numbers) else []

    def table_of(self, it: SchemaObject) -> SchemaObject:
        """It, or what it is a part of."""
        while it.parent and it.kind != "table":
            it = self.by_id[it.parent]
        return it

    def with_ancestors(self, table: SchemaObject) -> list[SchemaObject]:
        return [table, *(self.with_ancestors(self.by_id[table.parent]) if table.parent else ())]

    def watchers_of(self, table: SchemaObject) -> list[str]:
        """The names of its capture triggers. A partition has those of its partitioned table."""
        triggers = (it for t in self.with_ancestors(table) for it in self.parts_of(t, "trigger"))
        return [it.own_name for it in triggers if it.variety == "capture"]

    def differences_to(self, later: "Snapshot") -> list[Pair]:
        """An index or a constraint that a rewrite has made again counts as the same one."""
        new = {it.path: it for it in later.by_id.values() if it.id not in self.by_id}
        pairs: list[Pair] = []
        for old in self.by_id.values():
            now = later.by_id.get(old.id)
            if now is None and old.kind in ("index", "constraint"):
                now = new.pop(old.path, None)
            if now is None or _is_altered(old, now):
                pairs.append((old, now))
        return [*pairs, *((None, it) for it in new.values())]


def _is_altered(old: SchemaObject, new: SchemaObject) -> bool:
    if old.kind == "sequence" and old.storage != new.storage:  # It may have been restarted.
        return True
    return (old.id, old.stamp) != (new.id, new.stamp) and old.aspects != new.aspects
