"""Each action's position in the log, its status and its next deadline."""

from collections.abc import Sequence

from ....domain.action import Action
from ....domain.action_events import Executed, OutcomeUnknown
from ....domain.aggregate import Event
from ...database.base import micros
from ...database.writes import Insert, Parameters, Writes


def _merged(old: Parameters, new: Parameters) -> Parameters:
    return (*old[:5], *new[5:9], old[9] or new[9])


_PUT = Insert(
    "actions",
    10,
    "(id) DO UPDATE SET status = excluded.status, level = excluded.level, "
    "due_at = excluded.due_at, sequence = excluded.sequence, "
    "executed_position = coalesce(actions.executed_position, excluded.executed_position)",
    _merged,
)


def project(writes: Writes, action: Action, logged: Sequence[tuple[int, Event]]) -> None:
    proposed, due_at = action.proposed, action.due_at
    ran_at = [at for at, event in logged if type(event) in (Executed, OutcomeUnknown)]
    writes.insert(
        _PUT,
        action.id,
        (
            action.id,
            logged[0][0],
            proposed.run_id,
            proposed.proposer,
            proposed.resource,
            action.status,
            action.validated.level,
            micros(due_at) if due_at else None,
            action.sequence,
            ran_at[0] if ran_at else None,
        ),
    )
