"""PostgreSQL's own account of what a transaction has touched, which no trigger can miss."""

from collections.abc import Mapping
from dataclasses import dataclass

from .....application.ports.resource import NotPreviewable
from ..catalog.model import Catalog, Relation
from ..install.coverage import why_unguarded
from ..session.connection import Connection
from ..session.errors import Raced
from ..session.scripts import INTERNAL, SCHEMA
from ..statements.reach import Reach
from .rows import Capture

# Unlike the view pg_locks, the function takes no lock that would then be in its own answer.
_LOCKS = (
    "SELECT relation, mode FROM pg_catalog.pg_lock_status() "
    "WHERE pid = pg_catalog.pg_backend_pid() AND locktype = 'relation'"
)
WRITES = f"{SCHEMA}.writes()"
FOREIGN_TABLE = (
    "(SELECT ftrelid::pg_catalog.regclass::pg_catalog.text FROM pg_catalog.pg_foreign_table "
    "WHERE EXISTS (SELECT FROM pg_catalog.pg_foreign_table) "  # Most need not read the locks.
    f"AND ftrelid IN (SELECT relation FROM ({_LOCKS}) locks) LIMIT 1)"
)
"""One that the transaction has used. A write to it is not counted, and takes no transaction ID."""
_TEMPORARY = (
    "ARRAY(SELECT oid::pg_catalog.int8 FROM pg_catalog.pg_class "
    "WHERE relnamespace = pg_catalog.pg_my_temp_schema())"
)
_TAKE_BACK = ("rollback", "exception", "conflict")
_OF_TEMPORARY_TABLES = {
    "pg_attrdef", "pg_attribute", "pg_class", "pg_constraint", "pg_depend", "pg_index",
    "pg_namespace", "pg_sequence", "pg_shdepend", "pg_statistic", "pg_trigger", "pg_type",
}  # fmt: skip


@dataclass(frozen=True)
class Writes:
    """Row versions by table. The counts include writes that were rolled back."""

    by_table: Mapping[int, tuple[int, int]]
    """How many were added, and how many removed."""

    @classmethod
    def of(cls, rows: list[list[int]]) -> "Writes":
        """From the value of `WRITES`."""
        return cls({oid: (added, removed) for oid, added, removed in rows})

    @classmethod
    def so_far(cls, db: Connection, after: str = "") -> "Writes":
        return cls.of(*db.ask(WRITES, after=after))

    @property
    def touches(self) -> int:
        return sum(map(max, self.by_table.values()))

    def since(self, earlier: "Writes") -> "Writes":
        more = {}
        for oid, (added, removed) in self.by_table.items():
            then = earlier.by_table.get(oid, (0, 0))
            if then != (added, removed):
                more[oid] = added - then[0], removed - then[1]
        return Writes(more)

    def without_temporary_tables(self, db: Connection, catalog: Catalog) -> "Writes":
        """And their rows in the catalog. The schema's version shows any other change to that."""
        [spared] = db.ask(_TEMPORARY)
        for oid in self.by_table:
            relation = catalog.relations.get(oid)
            if relation and not relation.own and relation.name in _OF_TEMPORARY_TABLES:
                spared.append(oid)
        return Writes({oid: it for oid, it in self.by_table.items() if oid not in spared})


def earlier_writes(db: Connection) -> str:
    """Quicker than `WRITES`, for the start of a transaction. Too low a count only raises alarms."""
    if db.written is None or db.is_pooled:
        return WRITES
    return f"{SCHEMA}.writes('{{{','.join(map(str, db.written))}}}')"


def locked(db: Connection, catalog: Catalog) -> list[tuple[Relation, str]]:
    """Whatever a transaction has read or written, it holds a lock on."""
    rows = ((int(oid), mode) for oid, mode in db.rows(_LOCKS))
    return [(catalog.relations[oid], mode) for oid, mode in rows if oid in catalog.relations]


def out_of_bounds(relation: Relation) -> str | None:
    """Why no statement may even read it."""
    if relation.schema in INTERNAL:
        return f"'{relation.schema}' is internal, and no statement may use it."
    if relation.kind == "f":
        return why_unguarded("table", relation.collection, "foreign")
    if relation.gap == "row_security":
        return why_unguarded("table", relation.collection, "row_security")
    return None


def uses_a_foreign_table(name: str) -> NotPreviewable:
    """For a value of `FOREIGN_TABLE`."""
    return NotPreviewable("uncapturable", why_unguarded("table", name, "foreign"))


def changes_large_objects() -> NotPreviewable:
    return NotPreviewable("uncapturable", "Changes to large objects cannot be captured.")


def hidden_ddl() -> NotPreviewable:
    return NotPreviewable(
        "irreversible",
        "The statement runs DDL or TRUNCATE inside a function or a trigger, which cannot be "
        "previewed row by row, and cannot be undone.",
    )


def require_no_catalog_written(writes: Writes, catalog: Catalog) -> None:
    """DDL writes to PostgreSQL's own tables, and so does a change to a large object."""
    known = filter(None, map(catalog.relations.get, writes.by_table))
    if names := [it.name for it in known if not it.own]:
        is_large_object = any(name.startswith("pg_largeobject") for name in names)
        raise changes_large_objects() if is_large_object else hidden_ddl()


def require_all_captured(
    capture: Capture,
    writes: Writes,
    locks: list[tuple[Relation, str]],
    catalog: Catalog,
    reach: Reach,
) -> None:
    """The catalog must know every table that was written."""
    policies_apply = catalog.agent_settings["row_security"] == "on"
    for relation, mode in locks:
        hidden = relation.gap == "row_security" and policies_apply and mode == "AccessShareLock"
        if relation.kind == "f" or hidden:
            raise NotPreviewable("uncapturable", str(out_of_bounds(relation)))
    for oid in sorted(writes.by_table.keys() | capture.versions.keys()):
        relation = catalog.relations[oid]
        name = relation.collection
        if (
            relation.gap not in (None, "ungranted", "outdated")
            or "A" not in relation.watchers.values()
        ):
            why = out_of_bounds(relation) or why_unguarded("table", name, relation.gap or "other")
            raise NotPreviewable("uncapturable", f"The statement changes '{name}'. {why}")
        counted, captured = writes.by_table.get(oid, (0, 0)), capture.versions.get(oid, (0, 0))
        missed = counted[0] - captured[0], counted[1] - captured[1]
        # The table's trigger is on and no DDL ran, so only what was taken back explains a surplus:
        # by a savepoint, an EXCEPTION block, or a lost race on a unique value.
        taken_back = min(missed) >= 0 and not reach.names.isdisjoint(_TAKE_BACK)
        if any(missed) and not taken_back:
            raise Raced(
                NotPreviewable(
                    "uncapturable",
                    f"PostgreSQL counts other writes to '{name}' than were captured, so the "
                    "change could not be undone exactly.",
                )
            )
