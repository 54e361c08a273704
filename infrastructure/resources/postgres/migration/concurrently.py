"""CREATE and DROP INDEX CONCURRENTLY, which cannot run in a transaction, and so have no dry run."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from .....application.ports.resource import Keep, Preview, ResourceConfig
from .....application.ports.rewrite import Marker
from .....domain.errors import InvalidOperation, LedgerError
from ...sql.migration.steps import effect_of
from .. import markers
from ..catalog.model import Catalog
from ..session.connection import Connection
from ..session.errors import statement_errors
from ..session.scripts import text_literal
from ..session.transactions import begin, timeouts
from ..statements.reach import Reach
from ..statements.schema_changes import Ddl
from .objects import Pair, SchemaObject, Snapshot
from .owner import Owner
from .privileges import require_harmless
from .steps import SchemaStep, net_changes

_WHY = (
    "It cannot run in a transaction, so it has had no dry run, and its undo was not rehearsed. "
    "If it breaks off, a person may have to look at the index, and settle the outcome"
)
_NEEDS_A_SESSION = (
    "CONCURRENTLY runs outside a transaction, where a pooler could give it a session with another "
    "search path. Leave the word out, or give the resource a direct URL."
)


def preview(owner: Owner, catalog: Catalog, ddl: Ddl) -> Preview:
    """Within a transaction that has the proposer's search path. Its digest is not yet keyed."""
    if owner.db.is_pooled:
        raise InvalidOperation(_NEEDS_A_SESSION)
    before = Snapshot.of(owner)
    require_harmless(ddl, catalog, Reach(catalog, ddl.mentions), before, ())
    [oid] = owner.db.ask(f"pg_catalog.to_regclass({text_literal(ddl.table or '')})::pg_catalog.oid")
    named = before.by_id.get(f"pg_class/{oid}/0")
    if named is None:
        raise InvalidOperation(f"There is no {ddl.table} that the ledger can change.")
    pair: Pair = named, None
    if ddl.verb == "create":
        name = ddl.index or f"on {named.name}"
        pair = None, SchemaObject("", "index", "", name, named.place, create=ddl.text)
    return Preview(
        effect_of([SchemaStep([pair], untried=_WHY)]),
        f"{named.path} {named.definition}",
        {"changes_schema": True, "concurrently": named.id},
        "compensable",
        notes=["It does not lock the table against writes. Its undo does, for a while."],
        schema_changes=net_changes([pair]),
    )


def apply(
    db: Connection,
    config: ResourceConfig,
    catalog: Catalog,
    ddl: Ddl,
    named: str,
    marking: tuple[str, Keep, str | None],
) -> Marker:
    """On the owner's connection. `marking` is the attempt, the way to keep, and the action."""
    owner, (attempt, keep, action_id) = Owner(db, config, catalog.settings), marking
    begin(db, catalog.settings, timeouts(config.limits))
    is_settled, executed = db.ask(markers.is_settled(attempt), markers.execution_of(action_id))
    markers.require_unused(is_settled)
    markers.require_not_executed(executed)
    before, now = Snapshot.of(owner), preview(owner, catalog, ddl)
    if now.pins["concurrently"] != named:
        raise InvalidOperation(f"{ddl.table} is not the one that was approved.")
    markers.begin_outside(db, config, attempt)
    db.run("SET standard_conforming_strings = on")
    with statement_errors(config):
        try:
            db.execute(ddl.text, binary=True)  # The extended protocol takes only one statement.
        except psycopg.Error:
            with _unknown_after_errors():
                _clear_up(owner, before, ddl, named)
            raise
    with _unknown_after_errors():
        pairs = _own_pairs(owner, before, ddl, named)
        receipt = keep(effect_of([SchemaStep(pairs)] if pairs else []))
        return markers.commit(db, config, attempt, receipt, action_id)


@contextmanager
def _unknown_after_errors() -> Iterator[None]:
    """Any other error would be recorded as having changed nothing."""
    try:
        yield
    except (psycopg.Error, LedgerError) as error:
        raise markers.broke_off() from error


def _clear_up(owner: Owner, before: Snapshot, ddl: Ddl, named: str) -> None:
    """A build that fails leaves an invalid index, and so can a drop."""
    left = _own_pairs(owner, before, ddl, named)
    owner.db.run("ROLLBACK")
    for old, new in left:
        if old and new:
            raise markers.broke_off()
        if new and (new.fixed or "").endswith("f"):  # Its `indisvalid`.
            owner.db.run(f"DROP INDEX CONCURRENTLY {new.path.partition(' ')[2]}")


def _own_pairs(owner: Owner, before: Snapshot, ddl: Ddl, named: str) -> list[Pair]:
    """It begins a transaction. Others may have changed the schema meanwhile."""
    begin(owner.db, timeouts(owner.config.limits))
    return [
        (old, new)
        for old, new in before.differences_to(Snapshot.of(owner))
        if (old and old.id == named and ddl.verb == "drop")
        or (new and not old and (new.kind, new.parent) == ("index", named))
        if not (new and ddl.index) or new.own_name == ddl.index
    ]
