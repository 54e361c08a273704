"""Refuses a change to rows that could not be put back because they break a NOT VALID constraint.

Such a constraint spares the rows that are there, and holds for any row that undo would write.
"""

import json

from .....application.ports.resource import NotPreviewable
from .....domain.effect import Batch, Effect
from ...sql.schema import quote
from ..catalog.model import Catalog, Constraint
from ..session.errors import statement_errors
from ..session.transactions import SPELLING, begin, timeouts
from .runner import StatementRunner


def require_restorable(runner: StatementRunner, effect: Effect) -> None:
    catalog, db = runner.catalog, runner.db
    changed = {count.collection for count in effect.counts if count.updated or count.deleted}
    for constraint in catalog.constraints:
        if constraint.valid or (name := catalog.collection_of(constraint.relation)) not in changed:
            continue
        begin(db, catalog.agent_settings, SPELLING, timeouts(runner.config.limits), read_only=True)
        for batch in effect.batches(name):
            if not set(constraint.columns) <= set(batch.columns):
                continue
            with statement_errors(runner.config):
                query = _breaking(catalog, constraint, batch)
                found = db.execute(query, [_earlier_rows(constraint, batch)]).fetchone()
            if found:
                raise NotPreviewable(
                    "uncapturable",
                    f"Row {found[0]} of {name} breaks the NOT VALID constraint "
                    f"'{constraint.name}', so undo could not put it back. Leave that row out.",
                )
        db.execute("ROLLBACK")


def _earlier_rows(constraint: Constraint, batch: Batch) -> str:
    at = [batch.columns.index(column) for column in constraint.columns]
    return json.dumps(
        [
            [key, *(before[n] for n in at)]
            for key, before, after in batch.changes
            # An update is held to a foreign key only where it changes the reference.
            if before and (constraint.check or not after or any(before[n] != after[n] for n in at))
        ]
    )


def _breaking(catalog: Catalog, constraint: Constraint, batch: Batch) -> str:
    typed = catalog.tables[batch.collection].typed
    cells = "".join(
        f", (cells->>{n})::{typed[name].bare_type} AS {quote(name)}"
        for n, name in enumerate(constraint.columns, 1)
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
        f'SELECT "the key" FROM (SELECT cells->>0 AS "the key"{cells} '
        f"FROM json_array_elements($1::json) cells) earlier WHERE NOT ({holds}) LIMIT 1"
    )
