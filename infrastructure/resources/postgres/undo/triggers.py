"""Switches off, within undo's own transaction, whatever would write more than undo means to."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

from .....domain.effect import Effect
from ...sql.schema import quote
from ..catalog.model import Catalog, Hook, PgTable, Relation
from ..session.connection import Connection
from ..session.scripts import text_literal


@contextmanager
def hooks_off(
    db: Connection, catalog: Catalog, effect: Effect, left_off: set[str] | None
) -> Iterator[None]:
    """By name, so that each trigger and rule gets its own state back. An error needs a rollback.

    A transaction that will never commit gives `left_off`, and they stay off. Each switch leaves a
    row version in the catalog, which would make each undo of a long rehearsal slower than the last.
    """
    switches = {}
    for relation, hook in chain(_own_hooks(catalog, effect), _cascaded_hooks(catalog, effect)):
        table, name = f"ALTER TABLE ONLY {relation.sql_name}", f"{hook.kind} {quote(hook.name)}"
        if (off := f"{table} DISABLE {name}") not in (left_off or ()):
            switches[off] = f"{table} ENABLE {'ALWAYS ' if hook.state == 'A' else ''}{name}"
    if switches:
        db.run("; ".join(switches))
    yield
    if left_off is not None:
        left_off.update(switches)
    elif switches:
        db.run("; ".join(switches.values()))


def _own_hooks(catalog: Catalog, effect: Effect) -> Iterator[tuple[Relation, Hook]]:
    for count in sorted(effect.counts, key=lambda count: count.collection):
        root = catalog.tables[count.collection].relation
        # An update may have to be undone as a delete and an insert.
        verbs = {"insert", "update", "delete"} if count.updated else set()
        verbs |= {"insert"} if count.deleted else set()
        verbs |= {"delete"} if count.inserted else set()
        for relation in catalog.family(root) if root.kind == "p" else [root]:
            for hook in relation.hooks:
                applies = relation.kind == "r" if hook.for_each_row else relation is root
                if applies and hook.fires and hook.verbs & verbs:
                    yield relation, hook


def _cascaded_hooks(catalog: Catalog, effect: Effect) -> Iterator[tuple[Relation, Hook]]:
    """A cascade fires a child's statement triggers even when it finds no row."""
    parents = {count.collection for count in effect.counts if count.inserted or count.updated}
    for key in catalog.constraints:
        acts = {key.on_delete, key.on_update} & set("cnd")
        if acts and key.parent and catalog.collection_of(key.parent) in parents:
            child = catalog.relations[key.relation]
            for hook in child.hooks:
                if hook.fires and not hook.for_each_row and hook.verbs & {"update", "delete"}:
                    yield child, hook


@contextmanager
def foreign_keys_set_aside(
    db: Connection, catalog: Catalog, parents: Sequence[PgTable]
) -> Iterator[None]:
    """Those that would act on a delete from these tables. Adding one again checks every row.

    Only a superuser can switch a foreign key's triggers off.
    """
    roots = {table.relation.oid for table in parents}
    drop, add = [], []
    for key in catalog.constraints:
        if key.parent and catalog.relations[key.parent].root in roots and key.on_delete != "a":
            table, name = catalog.relations[key.relation].sql_name, quote(key.name)
            drop.append(f"ALTER TABLE {table} DROP CONSTRAINT {name}")
            add.append(f"ALTER TABLE {table} ADD CONSTRAINT {name} {key.definition}")
            comments = db.execute(
                "SELECT obj_description(oid, 'pg_constraint') FROM pg_constraint "
                "WHERE conrelid = $1::bigint::oid AND conname = $2",
                [key.relation, key.name],
            )
            add += [
                f"COMMENT ON CONSTRAINT {name} ON {table} IS {text_literal(comment)}"
                for (comment,) in comments
                if comment
            ]
    db.execute("; ".join(drop))
    yield
    db.execute("; ".join(add))
