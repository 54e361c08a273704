"""Keeps DDL, which runs as the owner, from giving an agent any other power of the owner."""

from collections.abc import Collection, Sequence

from ..capture.write_counts import Writes
from ..catalog.model import Catalog
from ..session.scripts import INTERNAL
from ..statements.mentions import mentions_in
from ..statements.reach import Reach
from ..statements.schema_changes import Ddl, refused
from .objects import Pair, SchemaObject, Snapshot
from .owner import Owner

_HARMLESS_VOLATILE = {
    "clock_timestamp", "gen_random_uuid", "nextval", "random", "random_normal", "timeofday",
    "uuidv4", "uuidv7",
}  # fmt: skip
_SEE_MORE_AS_THE_OWNER = ("current_setting", "inet_server_addr", "lo_get", "loread")
_USUAL_DEFAULTS = ("current_setting", "pg_backend_pid", "pg_current_xact_id")
_EVENT_TRIGGERS = (
    "SELECT string_agg(evtfoid::regprocedure::text, ', ') FROM pg_event_trigger "
    "WHERE evtenabled <> 'D'"
)
_CODE = ("function", "procedure", "routine")


def require_harmless(
    ddl: Ddl, catalog: Catalog, reach: Reach, before: Snapshot, new_code: Collection[str]
) -> None:
    """Before it runs. `new_code` names the functions that no person has approved yet."""
    if reach.escape:
        raise refused(reach.escape.rstrip("."))
    if ddl.verb in ("drop", "comment") or ddl.kind in (*_CODE, "trigger"):
        calls: set[str] = set()
    else:
        calls = reach.calls
        _require_no_hidden_reads(ddl, catalog, reach)
    if not ddl.evaluates:
        return
    # Even a new table's defaults run as the owner, if their column is dropped and that is undone.
    runs = ddl.table or ddl.verb == "create"
    for name in sorted(calls):
        is_volatile = name in catalog.volatile_builtins and name not in _HARMLESS_VOLATILE
        is_hidden = name in before.server_functions or name in _SEE_MORE_AS_THE_OWNER
        is_in_a_new_table = not ddl.table and "values" not in ddl.mentions.names
        if (is_volatile or is_hidden) and not (is_in_a_new_table and name in _USUAL_DEFAULTS):
            raise refused(f"{name}() would run with the owner's rights")
    if runs and reach.names_functions and (reach.written or "execute" in reach.names):
        raise refused("A function that writes, or builds its own SQL, would run as the owner")
    names = reach.names.intersection(new_code)
    is_callable = any(
        it.kind == "function" and it.own_name in new_code and it.variety != "trigger"
        for it in before.by_id.values()
    )
    is_new_table = (ddl.verb, ddl.kind) == ("create", "table") and "partition" not in reach.names
    if is_callable and not is_new_table and (names or before.runs_functions):
        raise new_code_would_run(names or new_code)
    if ddl.verb == "truncate" and any(it.variety == "truncate" for it in before.by_id.values()):
        _require_no_truncate_trigger(ddl, catalog, before)


def new_code_would_run(names: Collection[str]) -> Exception:
    return refused(
        f"This could run {min(names)}(), which is new, before a person has read it. Create the "
        "function in one transaction, and use it in the next"
    )


def require_within_limits(before: Snapshot, after: Snapshot, pairs: Sequence[Pair]) -> None:
    """After it has run, since its words do not show all that it reaches."""
    if before.off_limits != after.off_limits:
        raise refused("It changes PostgreSQL's own objects, an extension's or the guard's")
    for old, new in pairs:
        if old and old.variety == "capture" and old.parent in after.by_id:
            raise refused(f"The trigger {old.name} captures changes, and must stay as it is")
        if new and new.variety == "privileged" and (not old or old.own_name == new.own_name):
            raise refused("A function must be in SQL or PL/pgSQL, and not SECURITY DEFINER")
        if old and new and old.path == new.path:
            if old.kind == "type" and old.fixed != new.fixed:
                raise refused(f"Values of the type {old.name} would lose a field, beyond undo")
            if old.holder and new.holder and old.holder != new.holder:
                raise refused("Owners and privileges cannot be changed")
            if old.properties.get("row security") != new.properties.get("row security"):
                raise refused("It would switch off row security, and so change who may see rows")
        if old and not new and old.kind == "policy" and old.parent in after.by_id:
            raise refused(f"It would drop the policy {old.name}, and so change who may see rows")


def require_no_rows_written(owner: Owner, before: Snapshot, writes: Writes) -> None:
    """After it has run. It can call code that it does not name, such as a domain's default."""
    for table in tables_written(owner, before, writes):
        raise refused(f"A function that it runs as the owner would write to {table.name}")


def tables_written(owner: Owner, before: Snapshot, writes: Writes) -> list[SchemaObject]:
    written = {
        oid: table
        for oid, counts in writes.by_table.items()
        if max(counts) > 0 and (table := before.by_id.get(f"pg_class/{oid}/0"))
    }
    if written and (calls := owner.one(_EVENT_TRIGGERS)):  # The team may keep a log of its DDL.
        catalog = owner.catalog()
        logs = {root for _, root in Reach(catalog, mentions_in(calls)).written}
        spared = {it.oid for it in catalog.relations.values() if it.root in logs}
        written = {oid: it for oid, it in written.items() if oid not in spared}
    return list(written.values())


def _require_no_hidden_reads(ddl: Ddl, catalog: Catalog, reach: Reach) -> None:
    """A view reads as its owner, and so does a function that DDL runs."""
    if not (ddl.kind == "view" or reach.names_functions):
        return
    for it in catalog.relations.values():
        is_named = it.name in reach.names and (
            it.schema == "pg_catalog" or it.schema in reach.names
        )
        if is_named and (not it.own or it.schema in INTERNAL):
            raise refused(f"It would read {it.name} with the owner's rights")
        if it.own and it.name in reach.own.sources and (it.gap or it.row_security):
            raise refused(f"It would read {it.collection} with the owner's rights")


def _require_no_truncate_trigger(ddl: Ddl, catalog: Catalog, before: Snapshot) -> None:
    named = (it for name in ddl.mentions.names for it in catalog.named.get(name, ()))
    reached = {it.oid for table in named for it in catalog.family(table)}
    while "cascade" in ddl.mentions.names:
        children = {it.relation for it in catalog.constraints if it.parent in reached} - reached
        if not children:
            break
        reached |= {it.oid for oid in children for it in catalog.family(catalog.relations[oid])}
    for it in before.by_id.values():
        if it.variety == "truncate" and before.table_of(it).oid in reached:
            raise refused(f"The trigger {it.name} would run as the owner, uncaptured. Use DELETE")
