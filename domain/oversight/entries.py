"""What each event adds to the tallies."""

from collections.abc import Iterable, Iterator, Sequence

from .. import action_events as events
from ..action_state import UNDECIDED, ActionState, Status, status_after
from ..aggregate import LEDGER, Aggregate, Event
from ..effect import ChangeCount, affected_count
from ..errors import StalePreview
from ..refusal import Refused
from ..run import RollbackFinished, Run
from .alarm import TriggerFired
from .rating import Rating
from .standing import ComplaintMade
from .tally import Entry, Tally, log_time


def entries_for(aggregate: Aggregate, new: Sequence[Event]) -> Iterable[Entry]:
    """The entries sum to the same totals however a stream's events are split among calls."""
    first = new[0].originator_version
    if isinstance(aggregate, ActionState):
        if aggregate.proposed.recorded:  # Nobody trusted the agent with it, so it earns nothing.
            return ()
        if aggregate.proposed.by_agent:
            return _of_action(aggregate, first)
        # A person's action counts only against a bound.
        return (entry for entry in _of_action(aggregate, first) if entry.allowance is not None)
    if isinstance(aggregate, Rating):
        return (entry for entry in _of_rating(aggregate) if entry.version >= first)
    return (entry for event in new if (entry := _of_event(aggregate, event)))


def spending(changes: Sequence[ChangeCount]) -> Tally:
    """What these changes cost when no person approved them."""
    total = destroyed = updated = 0
    for change in changes:
        total += change.total
        destroyed += change.destroyed
        updated += change.updated - change.overwritten
    return Tally(unattended=total, deleted=destroyed, updated=updated)


def _of_event(aggregate: Aggregate, event: Event) -> Entry | None:
    match event:
        case Refused(code="RATE_LIMITED"):
            principal, tally = event.actor, Tally(limited=1)
        case Refused():
            principal, tally = event.actor, Tally(refused=1, evasions=int(event.evasion))
        case RollbackFinished() if isinstance(aggregate, Run) and event.actor != LEDGER:
            principal = aggregate.opened.owner
            tally = Tally(recoveries=min(event.restored_count, 1))
        case ComplaintMade(severe=True) | TriggerFired(response="roll_back"):
            principal, tally = event.principal, Tally(incidents=1)
        case _:
            return None
    return Entry(event.originator_version, principal, event.timestamp, tally)


def _of_rating(rating: Rating) -> Iterator[Entry]:
    earlier = None
    for it in rating.given:
        if earlier:
            yield _refund(earlier, it)
        tally = Tally(ratings=1, stars=it.score)
        yield (earlier := Entry(it.originator_version, it.principal, it.timestamp, tally))


def _of_action(action: ActionState, first: int) -> Iterator[Entry]:
    """Entries for the events from version `first` on. Earlier ones are read for refunds."""

    def entry(by: Event, tally: Tally, run_id: str | None = None) -> Entry:
        return Entry(by.originator_version, action.proposed.proposer, by.timestamp, tally, run_id)

    def held(by: Event, changes: Sequence[ChangeCount]) -> Entry:
        return entry(by, Tally(held=spending(changes).deleted))

    def spent(by: Event, changes: Sequence[ChangeCount], allowance: int | None) -> Entry:
        cost = spending(changes) if allowance is None else Tally(allowed=affected_count(changes))
        version, agent = by.originator_version, action.proposed.proposer
        return Entry(version, agent, by.timestamp, cost, action.run_id, allowance)

    status: Status = "pending"
    preview = approval = claim = hold = spend = executed = None
    waited = False
    for event in action.history:
        is_new, before = event.originator_version >= first, status
        status = status_after(status, event)
        waited = waited if is_new else status in UNDECIDED
        match event:
            case events.Validated():
                preview = event.preview
                if is_new and event.violation:
                    yield entry(event, Tally(violations=1))
            case events.Held(by="budget" | "anomaly") if preview and not hold:
                hold = event, preview.changes
                if is_new:
                    yield held(*hold)
            case events.Approved() | events.Superseded():
                approval = event if isinstance(event, events.Approved) else None
                if is_new and hold:
                    yield _refund(held(*hold), event)
                hold = None
            case events.ExecutionStarted():
                claim = event
                if preview and approval and (approval.automatic or approval.bound_of):
                    spend = event, preview.changes, approval.allowance
                    if is_new:
                        yield spent(*spend)
            case events.Executed():
                executed = event
                # What changes nothing is no evidence of good work.
                if is_new and not (approval and approval.changes_nothing):
                    yield entry(event, _done(event, claim if before == "executing" else None))
            case events.Proposed() if is_new:
                yield entry(event, _PROPOSED)
            case (
                events.PreviewWentStale() | events.ExecutionInterrupted() | events.ExecutionFailed()
            ):
                if is_new and isinstance(event, events.ExecutionFailed) and _is_own_fault(event):
                    yield entry(event, Tally(failed=1), action.run_id)
                if is_new and spend:  # It changed nothing.
                    yield _refund(spent(*spend), event)
                spend = None
            case events.Rejected() if is_new:
                yield entry(event, Tally(rejected=1))
            case events.Compensated() if executed:
                if is_new:  # Undone deletions must not raise the agent's baseline.
                    destroyed = Tally(destroyed=spending(executed.changes).deleted)
                    yield _refund(entry(executed, destroyed), event)
                    yield entry(event, Tally(undone=1))
                executed = None  # An undo that follows a redo does not count again.
    if waited != (status in UNDECIDED):
        yield entry(action.last, Tally(waiting=-1 if waited else 1))


_PROPOSED = Tally(proposed=1)


def _done(event: events.Executed, claim: Event | None) -> Tally:
    """The duration counts only if the claiming attempt recorded the outcome."""
    return Tally(
        executed=1,
        items=affected_count(event.changes),
        destroyed=sum(change.destroyed for change in event.changes),
        timed=int(claim is not None),
        log_time=log_time(event.timestamp - claim.timestamp) if claim else 0,
    )


def _is_own_fault(failure: events.ExecutionFailed) -> bool:
    return failure.code != StalePreview.code


def _refund(entry: Entry, by: Event) -> Entry:
    return entry._replace(version=by.originator_version, tally=entry.tally.negated())
