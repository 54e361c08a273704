"""What a table's triggers can do, and a reversal with them switched on."""

import re
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise

import apsw

from .....application.ports.resource import NotPreviewable
from .....domain.effect import Cell, Effect
from ....journal.packing import PackedEffect
from ...sql.dialect import SQLITE, ascii_lower
from ...sql.schema import Table, quote
from ...sql.undo.merging import Merger
from ...sql.undo.triggers import Refused, Triggers, allows_for_duplicates, compares
from .. import clock
from ..capture import Capture
from ..catalog import Catalog
from ..search_indexes import sync_triggers
from .restore import Restoration


def triggers_on(db: apsw.Connection, catalog: Catalog, table: str) -> Triggers:
    """Without those that only keep a search index, which undo runs for real."""
    if table not in catalog.triggers:
        texts = {
            name: sql
            for kind, name, on, sql in catalog.definitions
            if kind == "trigger" and ascii_lower(on) == ascii_lower(table)
        }
        syncing = sync_triggers(db, catalog, table) if texts else {}
        catalog.triggers[table] = Triggers.of_all(
            _read(catalog, table, sql) for name, sql in texts.items() if name not in syncing
        )
    return catalog.triggers[table]


def probe(db: apsw.Connection, catalog: Catalog, effect: Effect, merger: Merger) -> Effect:
    """The caller throws the writes away. `RAISE(ROLLBACK)` ends the whole transaction."""
    db.config(apsw.SQLITE_DBCONFIG_ENABLE_FKEY, 0)  # The effect has the cascades' rows.
    db.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 1)
    capture = Capture(db, catalog, None)
    try:
        with capture.recording():
            Restoration(db, catalog, merger, with_triggers=True).write(effect)
        return PackedEffect.of(capture.batches(lambda _: {}, None))
    except (apsw.SQLError, apsw.ConstraintError, apsw.MismatchError, NotPreviewable) as error:
        raise Refused(str(error)[:500].rstrip(".")) from None


def touch(
    db: apsw.Connection, table: Table, columns: Sequence[str], keys: Sequence[Sequence[Cell]]
) -> None:
    db.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 1)
    same = ", ".join(f"{name} = {name}" for name in map(quote, columns))
    where = " AND ".join(f"{quote(name)} IS ?" for name in table.key)
    try:
        db.executemany(f"UPDATE {table.sql_name} SET {same} WHERE {where}", keys)
    except (apsw.SQLError, apsw.ConstraintError) as error:
        raise Refused(str(error)[:500].rstrip(".")) from None


def trial_probe(db: apsw.Connection, catalog: Catalog, now: datetime, effect: Effect) -> Effect:
    with clock.held_at(now):
        return probe(db, catalog, effect, Merger(catalog, edited_rows="write what merges"))


def _read(catalog: Catalog, table: str, sql: str) -> Triggers:
    words = [ascii_lower(token.value) for token in SQLITE.tokens(sql)]
    words = words[words.index("on") + 2 :]
    names = catalog.spelt
    key = "|".join(map(re.escape, ("rowid", *map(ascii_lower, catalog.tables[table].key))))
    own_row = re.compile(rf"where (\S+ \. )?({key}) (=|is) (new|old) \. ({key})$")
    writes, inserts, updates = set[str](), set[str](), False
    for statement in " ".join(words).split(" ; "):
        write = re.search(r"\b(into|update|delete from) (or \w+ )?(.*)", statement, re.DOTALL)
        if write is None:
            continue
        named = [it for it in names if f"{write[3]} ".startswith(f"{it} ")]
        target = names[max(named, key=len)] if named else table
        if target == table and write[1] == "update" and own_row.search(statement.strip()):
            continue
        writes.add(target)
        inserts |= {target} if write[1] == "into" else set()
        adds_only = write[1] == "into" and not re.search(
            r"\b(replace|conflict|ignore)\b", statement
        )
        sets_off = any(
            kind == "trigger" and ascii_lower(on) == ascii_lower(target)
            for kind, _, on, _ in catalog.definitions
        )
        updates |= not adds_only or sets_off
    # A table's own ON CONFLICT clause changes what their inserts do.
    lenient = {
        text
        for kind, name, _, text in catalog.definitions
        if kind == "table" and name in inserts and allows_for_duplicates(text)
    }
    updates |= bool(lenient)
    reads = any(
        word == "from" and earlier not in ("delete", "distinct")
        for earlier, word in pairwise(words)
    )
    return Triggers(
        frozenset([sql, *lenient]),
        frozenset(writes),
        frozenset(inserts),
        reads,
        updates,
        updates and compares(sql),
        "raise" in words,
        select_rows=reads,
    )
