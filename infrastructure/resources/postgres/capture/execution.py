"""Sends an action's statements, and gathers the rows that they return."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from .....application.ports.resource import ResourceConfig
from ...sql.resource import too_slow
from ...sql.transactions.returning import Results
from ..session.connection import Connection
from ..session.errors import statement_errors
from ..session.results import json_cursor, plain
from ..session.transactions import streamed
from ..session.values import bound
from ..statements.scripts import VettedScript, VettedStep


def execute(
    db: Connection,
    config: ResourceConfig,
    script: VettedScript,
    between: str | None,
    deletes: bool,
    carry_out: Callable[[VettedStep], bool] = lambda _: False,
) -> Results:
    """`between` puts back the settings that one statement could change for the next.

    `carry_out` sees each statement first, and returns whether it has run that itself.
    """
    results = Results(script.script, config.limits)
    deadline = time.monotonic() + config.limits.statement_seconds
    for at, it in enumerate(script.steps):
        statement = it.statement
        with (
            it.step.named_in_errors(),
            statement_errors(config, deletes=deletes and _may_delete(it)),
        ):
            if time.monotonic() > deadline:
                raise too_slow(config)
            if it.step.kind == "skipped":
                results.add()
                continue
            if at and between:
                db.run(between)
            if carry_out(it):
                results.add()
                continue
            # Both ways use the extended protocol, in which the server takes only one statement.
            values = bound(db, statement.text, results.filled_in(statement.values))
            if statement.gives_rows:
                columns: list[str] = []
                results.add(columns, _rows(db, statement.text, values, columns, results))
            else:
                db.execute(statement.text, values, binary=True)
                results.add()
    return results


def _may_delete(step: VettedStep) -> bool:
    verbs = {verb for verb, _ in step.statement.mentions.writes}
    return "delete" in verbs or not verbs


def _rows(
    db: Connection, text: str, values: list[Any], columns: list[str], results: Results
) -> Iterator[list[Any]]:
    cursor, described = json_cursor(db), None
    for row in streamed(cursor, text, values):
        if described is None and (described := cursor.pgresult):
            # As text, a value comes back exactly, and fits whichever type it is wanted as.
            cells = (described.get_value(0, at) for at in range(described.nfields))
            results.note_first_row([None if it is None else it.decode() for it in cells])
        yield [plain(cell) for cell in row]
    if described is None:
        described = db.pgconn.describe_prepared(b"")
    columns += [(described.fname(at) or b"").decode() for at in range(described.nfields)]
