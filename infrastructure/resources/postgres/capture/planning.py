"""Finds the tables that statements themselves use. Planning one locks those and no others."""

from .....application.ports.resource import NotPreviewable, ResourceConfig
from ...sql.dialect import POSTGRES
from ...sql.transactions.returning import with_nulls
from ..catalog.model import Catalog, Relation
from ..session.connection import Connection
from ..session.errors import statement_errors
from ..session.values import bound
from ..statements.reach import Reach
from ..statements.scripts import VettedScript, VettedStep
from .write_counts import locked, out_of_bounds


def plan_locks(
    db: Connection, catalog: Catalog, config: ResourceConfig, script: VettedScript
) -> list[tuple[Relation, str]]:
    """It makes the script's temporary tables, empty, so its transaction must then be ended."""
    locks: list[tuple[Relation, str]] = []
    planned: set[object] = set()
    for it in script.steps:
        statement, kind = it.statement, it.step.kind
        if it.is_procedural:
            locks += _named_by(catalog, it)
        elif kind == "savepoint" and script.script.temporary:
            locks += locked(db, catalog)  # Rolling back lets go of them.
            db.run(statement.text)
        elif kind == "temporary" or (kind == "rows" and statement.shape not in planned):
            planned |= {statement.shape} - {None}
            text = statement.text
            text = f"EXPLAIN (COSTS OFF) {text}" if kind == "rows" else _without_data(text)
            values = (
                with_nulls(statement.values) if script.script.is_transaction else statement.values
            )
            with it.step.named_in_errors(), statement_errors(config):
                db.execute(text, bound(db, text, values), binary=True)
    locks += locked(db, catalog)
    for relation, _ in locks:
        if why := out_of_bounds(relation):
            raise NotPreviewable("uncapturable", why)
    return locks


def _named_by(catalog: Catalog, step: VettedStep) -> list[tuple[Relation, str]]:
    """What cannot be planned counts as using every table that it or its functions name."""
    own = Reach(catalog, step.statement.mentions).own
    return [(it, "AccessShareLock") for name in own.names for it in catalog.named.get(name, ())]


def _without_data(text: str) -> str:
    outer = [token for token in POSTGRES.tokens(text) if not token.depth]
    words = [token.keyword for token in outer]
    if words[0] != "create" or "as" not in words or words[-3:] == ["with", "no", "data"]:
        return text
    return f"{text[: outer[-2].start] if words[-2:] == ['with', 'data'] else text} WITH NO DATA"
