"""What each event adds to the tallies."""

from collections.abc import Iterator, Sequence

from .. import action_events as events
from ..action_state import UNDECIDED, ActionState
from ..aggregate import LEDGER, Aggregate, Event
from ..effect import ChangeCount, affected_count
from ..errors import StalePreview
from ..refusal import Refused
from ..run import RollbackFinished, Run
from .alarm import TriggerFired
from .rating import Rating
from .standing import ComplaintMade
from .tally import Entry, Tally, log_time


def entries_for(aggregate: Aggregate, new: Sequence[Event]) -> Iterator[Entry]:
    """The same in sum, however a stream's events are split among calls."""
    if isinstance(aggregate, ActionState):
        every = _of_action(aggregate) if aggregate.proposed.by_agent else ()
    elif isinstance(aggregate, Rating):
        every = _of_rating(aggregate)
    else:
        every = (entry for event in new if (entry := _of_event(aggregate, event)))
    return (entry for entry in every if entry.version >= new[0].originator_version)


def spending(changes: Sequence[ChangeCount]) -> Tally:
    """What these changes cost when no person approved them."""
    return Tally(
        unattended=affected_count(changes),
        deleted=sum(change.destroyed for change in changes),
        updated=sum(change.updated - change.overwritten for change in changes),
    )


def _of_event(aggregate: Aggregate, event: Event) -> Entry | None:
    match event:
        case Refused(code="RATE_LIMITED"):
            principal, tally = event.actor, Tally(limited=1)
        case Refused():
            principal, tally = event.actor, Tally(refused=1, evasions=int(event.evasion))
        case RollbackFinished() if isinstance(aggregate, Run) and event.actor != LEDGER:
            principal, tally = (
                aggregate.opened.owner,
                Tally(recoveries=min(event.restored_count, 1)),
            )
        case ComplaintMade(severe=True) | TriggerFired(response="roll_back"):
            principal, tally = event.principal, Tally(incidents=1)
        case _:
            return None
    return Entry(event.originator_version, principal, event.timestamp, tally)


def _of_rating(rating: Rating) -> Iterator[Entry]:
    earlier = None
    for it in rating.given:
        if earlier:
            yield _taken_back(earlier, it)
        tally = Tally(ratings=1, stars=it.score)
        yield (earlier := Entry(it.originator_version, it.principal, it.timestamp, tally))


def _of_action(action: ActionState) -> Iterator[Entry]:
    def entry(tally: Tally) -> Entry:
        return Entry(event.originator_version, action.proposed.proposer, event.timestamp, tally)

    then = ActionState(action.id)
    spent = held = destroyed = None
    waited = False
    for event in action.history:
        was_executing = then.status == "executing"
        then.replay(event)
        if waited != (then.status in UNDECIDED):
            waited = not waited
            yield entry(Tally(waiting=1 if waited else -1))
        match event:
            case events.Proposed():
                yield entry(Tally(proposed=1))
            case events.Validated(violation=True):
                yield entry(Tally(violations=1))
            case events.Held(by="budget" | "anomaly") if then.preview and not held:
                yield (held := entry(Tally(held=spending(then.preview.changes).deleted)))
            case events.Approved() | events.Superseded() if held:
                yield _taken_back(held, event)
                held = None
            case events.ExecutionStarted() if then.preview and then.approval:
                cost, allowance = spending(then.preview.changes), then.approval.allowance
                if then.approval.automatic:
                    cost = cost if allowance is None else Tally(allowed=cost.unattended)
                    yield (spent := entry(cost)._replace(run_id=then.run_id, allowance=allowance))
            case events.Executed():
                done = spending(event.changes)
                yield entry(Tally(executed=1, items=done.unattended))
                yield (destroyed := entry(Tally(destroyed=done.deleted)))
                if was_executing and then.claim:
                    took = event.timestamp - then.claim.timestamp
                    yield entry(Tally(timed=1, log_time=log_time(took)))
            case events.ExecutionFailed() if event.code != StalePreview.code:
                yield entry(Tally(failed=1))._replace(run_id=then.run_id)
            case events.Rejected():
                yield entry(Tally(rejected=1))
            case events.Compensated() if destroyed:
                # A runaway that was undone must not become the history that excuses the next.
                yield _taken_back(destroyed, event)
                yield entry(Tally(undone=1))
        if spent and isinstance(event, _CHANGED_NOTHING):
            yield _taken_back(spent, event)
            spent = None


_CHANGED_NOTHING = (events.PreviewWentStale, events.ExecutionInterrupted, events.ExecutionFailed)


def _taken_back(entry: Entry, by: Event) -> Entry:
    return entry._replace(version=by.originator_version, tally=entry.tally.negated())
