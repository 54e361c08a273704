"""The proof that each commit leaves in the database, and the commit itself."""

from collections.abc import Sequence
from typing import Any

import psycopg

from ....application.ports.resource import AlreadyExecuted, InDoubt, ResourceConfig, Unknowable
from ....application.ports.rewrite import Commit, Marker
from ....domain.errors import InvalidState
from ..sql.undo import history
from .session.connection import Connection
from .session.errors import is_passing, message_of, statement_errors
from .session.scripts import SCHEMA, text_literal
from .session.transactions import begin, one, timeouts

_SETTLED = "This attempt has already been settled, so it cannot run."
_OWN = "(attempt = $1 OR action = $2) AND receipt IS NOT NULL"
_VOID = f"SELECT {SCHEMA}.mark($1, $2, NULL)"
_BEGUN = "{} begun"
# Anything that is still deferred can then fail the commit, but cannot write unseen.
_MARK_AND_SEAL = (
    "SELECT drawn, pg_catalog.set_config('transaction_read_only', 'on', true) "
    f"FROM {SCHEMA}.mark($1, $2, $3, $4) drawn"
)


def is_settled(attempt: str) -> str:
    """An expression, whose value goes to `require_unused`."""
    return f"{SCHEMA}.is_settled({text_literal(attempt)})"


def require_unused(settled: bool) -> None:
    if settled:
        raise InvalidState(_SETTLED)


def execution_of(action_id: str | None) -> str:
    """An expression, whose value goes to `require_not_executed`."""
    return f"{SCHEMA}.execution_of({text_literal(action_id)})" if action_id else "NULL"


def require_not_executed(marker: list[Any] | None) -> None:
    if marker:
        raise AlreadyExecuted(Marker(*marker))


def mark_undone(owner: Connection, commit: Commit, attempt: str) -> history.Place:
    """The marker's lock keeps a second undo waiting.

    Release 0.1.0 did not note an undo on the action's marker, so the undo's own counts too.
    """
    names = commit.attempt or "", commit.action_id
    own_marker = f"SELECT attempt FROM {SCHEMA}.markers WHERE attempt = $4 AND receipt IS NOT NULL"
    change = (
        f"UPDATE {SCHEMA}.markers SET undone_by = $3, rewritten_by = $3 "
        f"WHERE {_OWN} AND coalesce(rewritten_by, ({own_marker}), '') = $4"
    )
    if owner.run(change, *names, attempt, commit.rewritten_in or "").command_tuples:
        return "in step"
    own = f"SELECT undone_by, rewritten_by FROM {SCHEMA}.markers WHERE {_OWN}"
    return history.place_of(owner.rows(own, *names))


def mark_standing(owner: Connection, commit: Commit) -> None:
    names = commit.attempt or "", commit.action_id
    owner.run(f"UPDATE {SCHEMA}.markers SET undone_by = NULL WHERE {_OWN}", *names)


def of(owner: Connection, commits: Sequence[Commit]) -> Sequence[Sequence[Any]]:
    return owner.execute(
        f"SELECT attempt, action, undone_by, rewritten_by FROM {SCHEMA}.markers "
        "WHERE (attempt = ANY ($1) OR action = ANY ($1)) AND receipt IS NOT NULL",
        [history.wanted_names(commits)],
    ).fetchall()


def executed_after(owner: Connection, sequence: int) -> set[str]:
    rows = owner.execute(
        f"SELECT action FROM {SCHEMA}.markers WHERE sequence > $1 AND action <> '' "
        "AND undone_by IS NULL AND receipt IS NOT NULL",
        [sequence],
    )
    return {action for (action,) in rows}


def commit(
    db: Connection, config: ResourceConfig, attempt: str, receipt: str, action_id: str | None = None
) -> Marker:
    [[sequence, _]] = db.rows(
        _MARK_AND_SEAL, config.setup["key"], attempt, receipt, action_id or ""
    )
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


def begin_outside(owner: Connection, config: ResourceConfig, attempt: str) -> None:
    """Before work that no transaction holds. It ends the open one, and leaves proof of the try."""
    one(owner, _VOID, [config.setup["key"], _BEGUN.format(attempt)])
    require_unused(*owner.ask(is_settled(attempt), after="COMMIT"))


def was_begun_outside(db: Connection, attempt: str) -> bool:
    return bool(db.ask(is_settled(_BEGUN.format(attempt)))[0])


def broke_off() -> Unknowable:
    return Unknowable(
        "It broke off while the index was built or dropped CONCURRENTLY, so that index may be "
        "there, gone or invalid."
    )


def read_or_void(owner: Connection, config: ResourceConfig, attempt: str) -> Marker | None:
    """The insert waits for a commit that is still on its way, which a plain SELECT would miss."""
    begin(owner, timeouts(config.limits))
    one(owner, _VOID, [config.setup["key"], attempt])
    [(sequence, receipt)] = owner.execute(
        f"SELECT sequence, receipt FROM {SCHEMA}.markers WHERE attempt = $1", [attempt]
    )
    owner.execute("COMMIT")
    if receipt is None and was_begun_outside(owner, attempt):
        raise broke_off()
    return None if receipt is None else Marker(sequence, receipt)
