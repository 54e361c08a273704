"""Switches off, within undo's own transaction, whatever would write more than undo means to.

Disabling a trigger locks its table against every other writer. So, where the owner may, undo
replaces the trigger's function with one that does nothing, and puts the function back before it
commits. No other session ever sees that, and none waits for it.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import psycopg

from .....domain.effect import ChangeCount
from ...sql.schema import quote
from ..catalog.model import Catalog, Constraint, Hook, PgTable, Relation
from ..session.connection import Connection
from ..session.errors import is_passing
from ..session.scripts import text_literal

# The ALTER changes nothing. It keeps a migration from replacing the function after we have read it.
_TAKE_FUNCTION = """
DO $$ BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtext('safety_ledger_guard'), {oid}::oid::int) THEN
        RAISE EXCEPTION 'another rollback has the function' USING ERRCODE = 'lock_not_available';
    END IF;
    EXECUTE (SELECT format('ALTER FUNCTION %s COST %s', oid::regprocedure, procost)
        FROM pg_proc WHERE oid = {oid});
END $$;
SELECT {oid}::regprocedure::text, pg_get_functiondef({oid})"""
_DOES_NOTHING = (
    "CREATE OR REPLACE FUNCTION {name} RETURNS trigger LANGUAGE plpgsql AS "
    "$$ BEGIN IF TG_OP = 'DELETE' THEN RETURN OLD; END IF; RETURN NEW; END $$"
)


@dataclass
class Switches:
    """What a transaction switches off. It does that first of all, while it holds no row."""

    functions: set[int] = field(default_factory=set)
    disabled: dict[tuple[int, str, str], Hook] = field(default_factory=dict)
    """Rules, and triggers whose functions cannot be replaced. By table, kind and name."""
    unreplaceable: set[int] = field(default_factory=set)
    """Functions that turned out to be such that the owner could not create them again."""
    exclusive: set[int] = field(default_factory=set)
    """Tables whose foreign keys have to be set aside."""
    busy: set[int] = field(default_factory=set)
    """Tables with no key, in which others changed a row each time before it could be locked."""

    def add(self, catalog: Catalog, writes: Iterable[ChangeCount]) -> bool:
        """Whatever these writes would set off. Returns whether any of that is new."""
        earlier = len(self.functions), len(self.disabled)
        for relation, hook in _hooks(
            catalog, [it for it in writes if it.collection in catalog.tables]
        ):
            if hook.function and hook.function not in self.unreplaceable:
                self.functions.add(hook.function)
            else:
                self.disabled[relation.oid, hook.kind, hook.name] = hook
        return earlier != (len(self.functions), len(self.disabled))

    def switch_off(self, db: Connection, catalog: Catalog) -> str:
        """Returns the SQL that switches everything on again. It never queues for a table."""
        off, on = [], []
        for oid, mode in sorted(self._table_locks().items()):
            off.append(f"LOCK ONLY {catalog.relations[oid].sql_name} IN {mode} MODE NOWAIT")
        for (oid, kind, name), hook in self.disabled.items():
            table, what = (
                f"ALTER TABLE ONLY {catalog.relations[oid].sql_name}",
                f"{kind} {quote(name)}",
            )
            off.append(f"{table} DISABLE {what}")
            on.append(f"{table} ENABLE {'ALWAYS ' if hook.state == 'A' else ''}{what}")
        for oid in sorted(self.functions):
            try:
                [[name, definition]] = db.rows(_TAKE_FUNCTION.format(oid=oid))
                db.run(f"{_DOES_NOTHING.format(name=name)}; {definition}")
            except psycopg.Error as error:
                if is_passing(error):
                    raise
                self.functions.remove(oid)
                self.unreplaceable.add(oid)
                raise NeedsSwitches from None
            off.append(_DOES_NOTHING.format(name=name))
            on.append(definition)
        if off:
            db.run("; ".join(off))
        return ";\n".join(on)

    def notes(self, catalog: Catalog) -> list[str]:
        causes = dict.fromkeys(self.busy, "it has no key, and others kept changing its rows")
        causes |= dict.fromkeys(self.exclusive, "its foreign keys had to be set aside")
        for oid, kind, name in self.disabled:
            whose = "" if kind == "RULE" else ", whose function the ledger's user cannot replace"
            causes[oid] = f"of the {kind.lower()} '{name}'{whose}"
        return [
            f"The table '{catalog.relations[oid].collection}' is locked against other writers "
            f"during this rollback, because {cause}."
            for oid, cause in sorted(causes.items())
        ]

    def _table_locks(self) -> dict[int, str]:
        shared = self.busy | {oid for oid, _, _ in self.disabled}
        modes = dict.fromkeys(shared, "SHARE ROW EXCLUSIVE")
        rules = {oid for oid, kind, _ in self.disabled if kind == "RULE"}
        return modes | dict.fromkeys(rules | self.exclusive, "ACCESS EXCLUSIVE")


class NeedsSwitches(Exception):
    """The transaction has to start again, since more has been added to its `Switches`."""


def _hooks(catalog: Catalog, writes: Sequence[ChangeCount]) -> Iterator[tuple[Relation, Hook]]:
    for count in writes:
        root = catalog.tables[count.collection].relation
        # An update may have to be undone as a delete and an insert.
        verbs = {"insert", "update", "delete"} if count.updated else set()
        verbs |= {"insert"} if count.inserted else set()
        verbs |= {"delete"} if count.deleted else set()
        for relation in catalog.family(root) if root.kind == "p" else [root]:
            for hook in relation.hooks:
                applies = relation.kind == "r" if hook.for_each_row else relation is root
                if applies and hook.fires and hook.verbs & verbs:
                    yield relation, hook
    # A cascade fires a child's statement triggers even when it finds no row.
    parents = {count.collection for count in writes if count.deleted or count.updated}
    for key in catalog.constraints:
        acts = {key.on_delete, key.on_update} & set("cnd")
        if acts and key.parent and catalog.collection_of(key.parent) in parents:
            child = catalog.relations[key.relation]
            for hook in child.hooks:
                if hook.fires and not hook.for_each_row and hook.verbs & {"update", "delete"}:
                    yield child, hook


@contextmanager
def foreign_keys_set_aside(
    db: Connection, catalog: Catalog, parents: Sequence[PgTable], switches: Switches
) -> Iterator[None]:
    """Those that would act on a delete from these tables. Adding one again checks every row.

    Only a superuser can switch a foreign key's triggers off.
    """
    roots = {table.relation.oid for table in parents}
    keys: list[Constraint] = [
        key
        for key in catalog.constraints
        if key.parent and catalog.relations[key.parent].root in roots and key.on_delete != "a"
    ]
    ends = (catalog.relations[oid] for key in keys for oid in (key.relation, key.parent))
    if tables := {it.oid for end in ends for it in catalog.family(end)} - switches.exclusive:
        switches.exclusive |= tables
        raise NeedsSwitches
    drop, add = [], []
    for key in keys:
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
