"""Reads the catalog."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from .....application.settings import Limits
from ...sql.schema import ForeignKey
from ..session.connection import Connection
from ..session.scripts import INTERNAL, script
from ..session.transactions import CATALOG_ONLY, OWN_WORK, SPELLING, one, setting, timeouts
from .model import (
    Catalog,
    Constraint,
    Function,
    Hook,
    PgColumn,
    PgSequence,
    PgTable,
    Relation,
    UniqueIndex,
    foreign_key,
)

_TRIGGER_BITS = {"insert": 4, "delete": 8, "update": 16}
_RULE_EVENTS = {"1": "select", "2": "update", "3": "insert", "4": "delete"}


def read_catalog(owner: Connection, limits: Limits, left_out: Collection[str] = ()) -> Catalog:
    # Behind a pooler, the session can still have what another client has set.
    owner.run("BEGIN READ ONLY; RESET ROLE; RESET ALL; SET LOCAL client_encoding = UTF8")
    settings: dict[str, str] = dict(owner.execute(script("owner_settings")).fetchall())
    owner.run(setting(timeouts(limits, OWN_WORK), CATALOG_ONLY, SPELLING))
    answer = one(owner, script("catalog"))
    owner.execute("ROLLBACK")
    for relation in answer["relations"]:
        if relation["schema"] in left_out and relation["gap"] in ("new", "owner"):
            relation["gap"] = "left_out"
    return catalog_from(answer, settings)


def catalog_from(answer: Mapping[str, Any], settings: Mapping[str, str]) -> Catalog:
    """From what scripts/catalog.sql gives."""
    found: dict[str, Any] = {part: rows or [] for part, rows in answer.items()}
    relations = {
        row["oid"]: Relation(**row | {"columns": tuple(PgColumn(**c) for c in row["columns"])})
        for row in found["relations"]
    }
    _add_hooks(relations, found["triggers"], found["rules"])
    constraints = [Constraint(**row) for row in found["constraints"]]
    indexes = [UniqueIndex(**row) for row in found["unique_indexes"]]
    functions: dict[str, list[Function]] = {}
    for row in found["functions"]:
        functions.setdefault(row["name"], []).append(Function(**row))
    return Catalog(
        _tables(relations, constraints, indexes),
        str(found["version"]),
        found["lineage"],
        found["guard_made"],
        found["deadlock_seconds"],
        settings,
        relations,
        constraints,
        indexes,
        functions,
        frozenset(found["volatile_builtins"]),
        [PgSequence(**row) for row in found["sequences"]],
        {(old, number): (new, new_number) for old, number, new, new_number in found["successors"]},
    )


def _add_hooks(relations: Mapping[int, Relation], triggers: list[Any], rules: list[Any]) -> None:
    for row in triggers:
        relation = relations.get(row["relation"])
        if relation and row["ours"]:
            relation.watchers[row["name"]] = row["state"]
        elif relation:
            verbs = frozenset(verb for verb, bit in _TRIGGER_BITS.items() if row["type"] & bit)
            shape = row["state"], row["definition"], bool(row["type"] & 1), row["replaceable"]
            relation.hooks.append(Hook("TRIGGER", row["name"], verbs, *shape))
    for row in rules:
        verbs = frozenset([_RULE_EVENTS[row["event"]]])
        relations[row["relation"]].hooks.append(
            Hook("RULE", row["name"], verbs, row["state"], row["definition"])
        )


def _tables(
    relations: Mapping[int, Relation],
    constraints: Iterable[Constraint],
    indexes: Iterable[UniqueIndex],
) -> dict[str, PgTable]:
    references: dict[str, dict[ForeignKey, None]] = {}
    for constraint in constraints:
        if constraint.parent in relations:
            key = foreign_key(constraint, relations)
            references.setdefault(key.child, {})[key] = None
    # The primary key comes first. Without one, unique columns that cannot be NULL do as well.
    keys: dict[int, tuple[str, ...]] = {}
    for index in indexes:
        usable = {c.name for c in relations[index.relation].columns if not c.nullable}
        usable -= {c.name for c in relations[index.relation].columns if c.generated}
        if index.predicate is None and usable.issuperset(index.columns):
            keys.setdefault(index.relation, tuple(map(str, index.columns)))
    return {
        it.collection: PgTable(
            it.collection,
            it.sql_name,
            it.columns,
            keys.get(it.oid, ()),
            tuple(references.get(it.collection, ())),
            relation=it,
        )
        for it in relations.values()
        if it.own and it.kind in "rp" and it.root == it.oid and it.schema not in INTERNAL
    }
