"""The proof that each commit leaves in the database, and the commit itself."""

import psycopg

from ....application.ports.resource import InDoubt, Marker, ResourceConfig
from ....domain.errors import InvalidState
from .session.connection import Connection
from .session.errors import is_passing, message_of, statement_errors
from .session.scripts import SCHEMA, text_literal
from .session.transactions import begin, one, timeouts

_SETTLED = "This attempt has already been settled, so it cannot run."
# Anything that is still deferred can then fail the commit, but cannot write unseen.
_MARK_AND_SEAL = (
    "SELECT drawn, pg_catalog.set_config('transaction_read_only', 'on', true) "
    f"FROM {SCHEMA}.mark($1, $2, $3) drawn"
)


def is_settled(attempt: str) -> str:
    """An expression, whose value goes to `require_unused`."""
    return f"{SCHEMA}.is_settled({text_literal(attempt)})"


def require_unused(settled: bool) -> None:
    if settled:
        raise InvalidState(_SETTLED)


def commit(db: Connection, config: ResourceConfig, attempt: str, receipt: str) -> Marker:
    [[sequence, _]] = db.rows(_MARK_AND_SEAL, config.setup["key"], attempt, receipt)
    if sequence is None:
        raise InvalidState(_SETTLED)
    with statement_errors(config):
        try:
            db.reset(commit=True)
        except psycopg.Error as error:
            if db.closed or is_passing(error):
                raise InDoubt(f"The commit was not confirmed: {message_of(error)}.") from None
            raise
    return Marker(int(sequence), receipt)


def read_or_void(owner: Connection, config: ResourceConfig, attempt: str) -> Marker | None:
    """The insert waits for a commit that is still on its way, which a plain SELECT would miss."""
    begin(owner, timeouts(config.limits))
    one(owner, f"SELECT {SCHEMA}.mark($1, $2, NULL)", [config.setup["key"], attempt])
    [(sequence, receipt)] = owner.execute(
        f"SELECT sequence, receipt FROM {SCHEMA}.markers WHERE attempt = $1", [attempt]
    )
    owner.execute("COMMIT")
    return None if receipt is None else Marker(sequence, receipt)
