"""What a table's triggers can do, and a reversal with them switched on."""

import json
from collections.abc import Sequence
from functools import partial

import psycopg

from .....application.ports.resource import ResourceConfig, UndoConflict
from .....domain.effect import Batch, Cell, Effect
from .....domain.errors import ResourceUnavailable, TooLarge
from .....domain.merge import Conflict
from ....journal.packing import PackedEffect
from ...sql.approval.touched import changed_in_chunks
from ...sql.schema import quote
from ...sql.undo.merging import Merger
from ...sql.undo.triggers import Refused, Triggers, allows_for_duplicates, compares, triggers_of
from ..capture.rows import CAPTURED_COUNT, Capture
from ..capture.write_counts import Writes
from ..catalog.identity import layout_of
from ..catalog.model import Catalog, PgTable
from ..install.coverage import MENDABLE, why_unguarded
from ..session.connection import Connection
from ..session.errors import is_fault, is_passing, message_of
from ..session.transactions import SPELLING, setting
from ..statements.mentions import VERBS, Mentions, mentions_in
from ..statements.reach import Reach
from .restore import plan
from .writes import write_unchecked

_SELECTING = ("select", "perform", "returning", "using", "merge")


def triggers_on(catalog: Catalog, name: str) -> Triggers:
    if name not in catalog.triggers:
        catalog.triggers[name] = _read(catalog, name)
    return catalog.triggers[name]


def fingerprint_of_triggers(effect: Effect, catalog: Catalog) -> str:
    """Of those on the tables that it changes, with the functions that they call."""
    return triggers_of(effect, partial(triggers_on, catalog)).fingerprint


def probe(
    db: Connection,
    catalog: Catalog,
    config: ResourceConfig,
    effect: Effect,
    merger: Merger,
    *,
    as_owner: bool,
) -> Effect:
    """The caller has switched the capture on, and throws the writes away."""
    # Triggers may cut times into days, which they must do as they do for the application.
    local = setting({"TimeZone": catalog.settings["TimeZone"]})
    capture = Capture(catalog, config)
    try:
        stages = plan(db, catalog, effect, merger)
        earlier, [skipped] = Writes.so_far(db, after=local), db.ask(CAPTURED_COUNT)
        write_unchecked(db, stages)
        writes = Writes.so_far(db, after=setting(SPELLING)).since(earlier)
        _require_captured(catalog, writes, as_owner)
        capture.read(db, writes.touches, skipped)
        return PackedEffect.of(
            Batch(table.name, table.stored, chunk, layout_of(catalog, table), by_trigger=by_trigger)
            for table, rows in capture.tables()
            for chunk, by_trigger in changed_in_chunks(table.name, rows, None)
        )
    except psycopg.Error as error:
        if is_fault(error) if as_owner else is_passing(error):
            raise
        raise Refused(message_of(error)) from None
    except TooLarge as error:
        raise Refused(error.detail.rstrip(".")) from None


def touch(
    db: Connection, table: PgTable, columns: Sequence[str], keys: Sequence[Sequence[Cell]]
) -> None:
    same = ", ".join(f"{name} = {name}" for name in map(quote, columns))
    cells = (f"(key->>{at})::{table.typed[name].bare_type}" for at, name in enumerate(table.key))
    wanted = f"SELECT {', '.join(cells)} FROM pg_catalog.json_array_elements($1::json) key"
    where = f"({', '.join(map(quote, table.key))}) IN ({wanted})"
    try:
        db.run(f"UPDATE {table.relation.own_rows} SET {same} WHERE {where}", json.dumps(keys))
    except psycopg.Error as error:
        if is_fault(error):
            raise
        raise Refused(message_of(error)) from None


def _require_captured(catalog: Catalog, writes: Writes, as_owner: bool) -> None:
    for relation in filter(None, map(catalog.relations.get, writes.by_table)):
        gap = relation.gap or catalog.relations[relation.root].gap
        if not relation.own or gap in (None, "ungranted") or (gap == "outdated" and not as_owner):
            continue
        why = why_unguarded("table", relation.collection, str(gap))
        if gap == "outdated":
            raise ResourceUnavailable(f"{why} It was too busy for that just now.", retry_after=30)
        if as_owner and gap in MENDABLE:
            reason = f"Undo cannot see what the triggers would write. {why}"
            raise UndoConflict([Conflict(relation.collection, None, reason)])
        raise Refused(f"what the triggers would write cannot be seen. {why.rstrip('.')}")


def _read(catalog: Catalog, name: str) -> Triggers:
    root = catalog.tables[name].relation
    hooks = [h.definition for it in catalog.family(root) for h in it.hooks if h.fires]
    if not hooks:
        return Triggers()
    texts, found = _with_functions(catalog, hooks)
    written = [(verb, it) for verb, table in found.writes for it in catalog.named.get(table, ())]
    # A trigger's own definition says EXECUTE too, so only its function's counts.
    is_dynamic = any(
        "execute" in mentions_in(it).names for it in texts if not it.startswith("CREATE")
    )
    reads = is_dynamic or not found.sources.isdisjoint(catalog.named)
    deleted = {table for verb, table in found.writes if verb == "delete"}
    only_delete = (found.sources - deleted).isdisjoint(catalog.named) and not is_dynamic
    defaults = [c.default for _, it in written for c in it.columns if c.default]
    _, by_default = _with_functions(catalog, defaults)
    return Triggers(
        frozenset(texts),
        frozenset(catalog.collection_of(it.oid) for _, it in written),
        frozenset(catalog.collection_of(it.oid) for verb, it in written if verb == "insert"),
        compares=any(
            compares(it)
            for it in texts
            if not it.startswith("CREATE TRIGGER") and mentions_in(it).writes
        ),
        reads=reads,
        select_rows=(reads and not (only_delete and found.names.isdisjoint(_SELECTING)))
        or not by_default.sources.isdisjoint(catalog.named),
        updates=any(verb != "insert" or it.hooks for verb, it in written)
        or any(allows_for_duplicates(it) and mentions_in(it).writes for it in texts),
        raises=not found.names.isdisjoint(("raise", "assert")),
        escape=Reach(catalog, Mentions(writes={(verb, root.name) for verb in VERBS})).escape,
    )


def _with_functions(catalog: Catalog, code: Sequence[str]) -> tuple[set[str], Mentions]:
    """These texts and those of all the functions that they call, with what they mention."""
    texts, found, pending = set[str](), Mentions(), [*code]
    while pending:
        if (text := pending.pop()) not in texts:
            texts.add(text)
            mentions = mentions_in(text)
            found.names |= mentions.names
            found.sources |= mentions.sources
            found.writes |= mentions.writes
            pending += [
                it.source for call in mentions.calls for it in catalog.functions.get(call, ())
            ]
    return texts, found
