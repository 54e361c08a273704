"""Virtual tables, such as FTS5 indexes, whose rows cannot be captured.

They can still be kept right, where triggers that do nothing else derive them from an ordinary
table: undo runs those triggers, and no others. Any other write to one is refused.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import apsw

from ....application.ports.resource import NotPreviewable
from ....domain.effect import SCHEMA, Effect
from ..sql.dialect import ascii_lower
from ..sql.schema import quote
from .catalog import Catalog
from .statements import Reach, reach_of


def sync_triggers(db: apsw.Connection, catalog: Catalog, table: str) -> dict[str, str]:
    """The table's triggers that write only to virtual tables, each with its verb."""
    if "virtual" not in catalog.kinds.values() or table not in catalog.tables:
        return {}
    db.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 1)
    shape = catalog.tables[table]
    own = {
        name
        for kind, name, on, _ in catalog.definitions
        if kind == "trigger" and ascii_lower(on) == ascii_lower(table)
    }
    every_column = ", ".join(f"{quote(name)} = {quote(name)}" for name in shape.stored)
    probes = {
        "INSERT": f"INSERT INTO {shape.sql_name} DEFAULT VALUES",
        "UPDATE": f"UPDATE {shape.sql_name} SET {every_column}",
        "DELETE": f"DELETE FROM {shape.sql_name}",
    }
    found: dict[str, str] = {}
    for verb, probe in probes.items():
        try:
            writes = reach_of(db, probe).writes
        except apsw.SQLError:
            continue  # A broken trigger: no statement with this verb can run.
        for trigger in own:
            kinds = {catalog.kinds.get(target) for _, target, via in writes if via == trigger}
            if kinds == {"virtual"} and _fires_on(catalog, trigger, verb):
                found[trigger] = verb
    return found


def require_capturable(db: apsw.Connection, catalog: Catalog, reach: Reach) -> None:
    owners = {name: on for kind, name, on, _ in catalog.definitions if kind == "trigger"}
    for _, target, trigger in set(reach.writes):
        if target == SCHEMA:
            raise NotPreviewable(
                "uncapturable",
                f"Previews use the name '{SCHEMA}' for the schema. Rename the table.",
            )
        if target in catalog.tables or catalog.kinds.get(target) == "view":
            continue
        table = catalog.spelt.get(ascii_lower(owners.get(trigger or "", "")), "")
        syncing = sync_triggers(db, catalog, table)
        verbs = set(syncing.values())
        if trigger not in syncing or ("INSERT" in verbs) != ("DELETE" in verbs):
            by = f" (by the trigger '{trigger}')" if trigger else ""
            raise NotPreviewable(
                "uncapturable",
                f"The write to '{target}'{by} cannot be captured, so it could not be undone: "
                "that is a virtual or internal table.",
            )


@contextmanager
def kept_in_step(db: apsw.Connection, catalog: Catalog, effect: Effect) -> Iterator[None]:
    """Switch triggers off, but for TEMP copies of the sync triggers, which that does not affect.

    After an error, the caller's savepoint removes the copies.
    """
    tables = [count.collection for count in effect.counts]
    syncing = [name for table in tables for name in sync_triggers(db, catalog, table)]
    db.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)
    for kind, name, _, sql in catalog.definitions if syncing else ():
        if kind == "trigger" and name in syncing:
            db.execute(sql.replace("CREATE TRIGGER", "CREATE TEMP TRIGGER", 1))
    yield
    for name in syncing:
        db.execute(f"DROP TRIGGER temp.{quote(name)}")


def _fires_on(catalog: Catalog, trigger: str, verb: str) -> bool:
    """A probe also compiles the triggers that other triggers set off, so read the header."""
    sql = next(
        sql for kind, name, _, sql in catalog.definitions if (kind, name) == ("trigger", trigger)
    )
    verbs = (word for word in sql.upper().split() if word in ("INSERT", "UPDATE", "DELETE"))
    return next(verbs, None) == verb
