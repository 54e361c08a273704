"""Refuses a change to rows that could not be put back because they break a NOT VALID constraint.

Such a constraint spares the rows that are there, and holds for any row that undo would write.
"""

import json
from collections.abc import Sequence

from .....application.ports.resource import NotPreviewable, ResourceConfig
from .....domain.effect import Batch, Effect
from ...sql.schema import quote
from ..catalog.model import Catalog, Constraint
from ..session.checker_pool import CheckerPool
from ..session.connection import Connection
from ..session.errors import statement_errors
from ..session.transactions import SPELLING, begin, timeouts
from .runner import StatementRunner


def require_restorable(runner: StatementRunner, effect: Effect, readers: CheckerPool) -> None:
    """It asks on another connection, which sees the rows as they were before."""
    catalog = runner.catalog
    changed = {count.collection for count in effect.counts if count.updated or count.deleted}
    for constraint in catalog.constraints:
        if not constraint.valid and catalog.collection_of(constraint.relation) in changed:
            with readers.connection() as (db, config):
                _require_held(db, catalog, config, constraint, effect)


def _require_held(
    db: Connection, catalog: Catalog, config: ResourceConfig, constraint: Constraint, effect: Effect
) -> None:
    name = catalog.collection_of(constraint.relation)
    begin(db, catalog.agent_settings, SPELLING, timeouts(config.limits), read_only=True)
    bound = _partition_bound(db, catalog, constraint)
    for batch in effect.batches(name):
        # A generated column or a partition's bound can depend on any stored column.
        is_plain = not bound and set(constraint.columns) <= set(batch.columns)
        columns = constraint.columns if is_plain else batch.columns
        with statement_errors(config):
            query = _breaking(catalog, constraint, columns, bound)
            found = db.execute(query, [_earlier_rows(constraint, batch, columns)]).fetchone()
        if found:
            raise NotPreviewable(
                "uncapturable",
                f"Row {found[0]} of {name} breaks the NOT VALID constraint "
                f"'{constraint.name}', so undo could not put it back. Leave that row out.",
            )


def _partition_bound(db: Connection, catalog: Catalog, constraint: Constraint) -> str | None:
    """The condition for a row to be under a constraint that is on one partition."""
    if catalog.relations[constraint.relation].root == constraint.relation:
        return None
    query = "SELECT pg_catalog.pg_get_partition_constraintdef($1::bigint::oid)"
    [(bound,)] = db.execute(query, [constraint.relation]).fetchall()
    return str(bound) if bound else None


def _earlier_rows(constraint: Constraint, batch: Batch, columns: Sequence[str]) -> str:
    at = [batch.columns.index(column) for column in columns]
    own = [n for n in at if batch.columns[n] in constraint.columns]
    watched = own if len(own) == len(constraint.columns) else at
    return json.dumps(
        [
            [key, *(before[n] for n in at)]
            for key, before, after in batch.changes
            # An update is held to a foreign key only where it changes the reference.
            if before
            and (constraint.check or not after or any(before[n] != after[n] for n in watched))
        ]
    )


def _breaking(
    catalog: Catalog, constraint: Constraint, columns: Sequence[str], bound: str | None
) -> str:
    typed = catalog.tables[catalog.collection_of(constraint.relation)].typed
    cells = "".join(
        f", (cells->>{n})::{typed[name].bare_type} AS {quote(name)}"
        for n, name in enumerate(columns, 1)
    )
    generated = "".join(
        f", ({column.default})::{column.type} AS {quote(column.name)}"
        for column in catalog.relations[constraint.relation].columns
        if column.generated and column.name in constraint.columns
    )
    holds = constraint.check
    if holds is None:
        own = [f"earlier.{quote(name)}" for name in constraint.columns]
        theirs = ", ".join(f"parent.{quote(name)}" for name in constraint.parent_columns)
        holds = (
            f"num_nulls({', '.join(own)}) > 0 OR EXISTS (SELECT FROM "
            f"{catalog.relations[constraint.parent].own_rows} parent "
            f"WHERE ({theirs}) = ({', '.join(own)}))"
        )
    return (
        f'SELECT "the key" FROM (SELECT *{generated} FROM (SELECT cells->>0 AS "the key"{cells} '
        "FROM json_array_elements($1::json) cells) stored) earlier "
        f"WHERE ({bound or 'true'}) AND NOT ({holds}) LIMIT 1"
    )
