"""Erases the words of one event that no run holds. The event stays, and the log still verifies."""

from ...application.refusals import refusals_recorded
from ...application.services import Services, until_saved
from ...domain.aggregate import Aggregate, Event, Stamp
from ...domain.audit.erasure import ERASABLE, Erasure
from ...domain.errors import InvalidRequest, NotFound
from ...domain.principal import Caller
from ...domain.refusal import Refusal, Refused
from ..store.log import decoded
from ..store.store import SqlStore


def erase_words(services: Services, store: SqlStore, caller: Caller, position: int) -> Event:
    """Returns the event. A repeat changes nothing."""

    def erase() -> None:
        store.db.execute_many("DELETE FROM journal WHERE ref = ?", [(it,) for it in event.refs()])

    def record_and_erase() -> None:
        if removal := _removal(store, event, position, services.stamp(caller.name)):
            store.save(removal, along_with=erase)

    with refusals_recorded(services, caller, "forget"):
        caller.require(to="erase an event's words")
        event = _erasable_at(store, position)
        until_saved(record_and_erase)
    store.db.drop_traces()
    return event


def _erasable_at(store: SqlStore, position: int) -> Event:
    if position > store.log.size() or not (records := store.log.at([position])):
        raise NotFound(f"There is no event {position}. `safety-ledger audit events` lists them.")
    logged = decoded(records[0])
    if isinstance(logged.event, (*ERASABLE, Refused)) and logged.event.refs():
        return logged.event
    advice = " Purge its run instead." if logged.run_id else ""
    raise InvalidRequest(
        f"Event {position} is {logged.event.TOPIC}, with no words that can go alone.{advice}"
    )


def _removal(store: SqlStore, event: Event, position: int, stamp: Stamp) -> Aggregate | None:
    """What puts the erasure on the record. None if it is there already."""
    if isinstance(event, Refused):
        refusal = store.load(Refusal, event.originator_id.partition(":")[2])
        if refusal is None or refusal.version > event.originator_version:
            return None
        refusal.remove_contents(stamp)
        return refusal
    if store.load(Erasure, str(position)):
        return None
    erasure = Erasure(str(position))
    erasure.record(stamp)
    return erasure
