"""Follows the log for one destination, and sends it each notice in order, at least once.

A server claims the destination in the store for one notice at a time, and holds no lock while it
sends. Only a kill between the receiver's answer and the commit that notes it sends one twice.
"""

import logging
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from ...application.common.lookups import load_caller
from ...application.common.visibility import VisibleTo
from ...application.ports.clock import Clock
from ...application.ports.store import LoggedEvent
from ...domain.audit.record import Record
from ...domain.errors import InvalidSettings, LedgerError
from ..settings.notifications import NotificationSettings
from ..store.store import SqlStore
from .notices import TOPICS, Notice, notice_of
from .positions import Place, Positions
from .webhooks import Failure, post, url_of

log = logging.getLogger(__name__)

STRIDE = 2_000
"""Events read at a time. With nothing to send, the position is saved once per stride."""
NOTICES_A_ROUND = 20
"""So that a server that is asked to stop does not first work off a backlog."""
FIRST_PAUSE, LONGEST_PAUSE = timedelta(seconds=5), timedelta(minutes=10)
LONGEST_ASKED_PAUSE = timedelta(hours=1)
CLAIM_LASTS = timedelta(minutes=5)
"""Another server then takes over, even from one that is alive."""
TRIES_OF_A_REFUSED_NOTICE = 3


class Notifier:
    def __init__(
        self, store: SqlStore, clock: Clock, settings: NotificationSettings, name: str
    ) -> None:
        self._store, self._clock, self._settings, self._name = store, clock, settings, name
        self._to, self._positions = settings.to[name], Positions(store.db, name)
        self._topics = [topic for subject in self._to.about for topic in TOPICS[subject]]
        self._read_to = self._positions.place().position
        self._is_stopped = False

    def deliver(self) -> None:
        for _ in range(NOTICES_A_ROUND):
            place = self._positions.place()
            if self._is_stopped or self._must_wait(place) or (place.failures and self._stops()):
                return
            self._read_to = max(self._read_to, place.position)
            if found := self._next():
                self._send(place, *found)
                continue
            if place.failures or place.attempt or self._read_to - place.position >= STRIDE:
                self._positions.move(place, Place(self._read_to, 0, self._clock.now()))
            return

    def _must_wait(self, place: Place) -> bool:
        held = self._store.leases.is_live(place.attempt) if place.attempt else place.failures > 0
        return held and self._clock.now() < place.not_before

    def _stops(self) -> bool:
        """A URL that has answered 410 gets no more. The notices wait for another URL."""
        with suppress(LedgerError):  # Its variable is not set, which the next post reports.
            self._is_stopped = self._positions.is_closed(url_of(self._to))
        if self._is_stopped:
            log.error(
                "No notice goes to '%s', which has answered 410 Gone. Give it another url or, to "
                "use the same one again, another name.",
                self._name,
            )
        return self._is_stopped

    def _next(self) -> tuple[Record, Notice] | None:
        end = self._store.log.size()
        oldest = self._clock.now() - timedelta(hours=self._settings.give_up_hours)
        while self._read_to < end:
            upto = min(end, self._read_to + STRIDE)
            for logged in self._store.log.events_between(self._read_to, upto, self._topics):
                if (notice := notice_of(self._store, logged)) and self._may_be_told(logged):
                    if notice.at > oldest:
                        return self._store.log.at([logged.position])[0], notice
                    self._warn(notice, "is dropped: it is older than give_up_hours.")
                self._read_to = logged.position
            self._read_to = upto
        return None

    def _may_be_told(self, logged: LoggedEvent) -> bool:
        """Raises `NotFound` for a misspelt name, so that its notices wait."""
        if self._to.principal is None:
            return True
        reader = replace(load_caller(self._store, self._to.principal), as_of=self._clock.now())
        if reader.is_agent:
            raise InvalidSettings(f"The notifications '{self._name}' name an agent. Name a person.")
        visible = VisibleTo(self._store, reader)
        # A rollback's notice counts the items of all of the run's actions.
        is_of_a_run = logged.run_id and not logged.action_id
        return visible.event(logged) and (not is_of_a_run or visible.whole_run(logged.run_id or ""))

    def _send(self, place: Place, record: Record, notice: Notice) -> None:
        with self._store.leases.attempt() as attempt:
            now = self._clock.now()
            claim = Place(record.position - 1, place.failures, now + CLAIM_LASTS, attempt)
            if not self._positions.move(place, claim):
                return
            # The event's hash is the same on each try and each server, and in no other ledger.
            id, link = f"msg_{record.hash.hex()[:32]}", self._settings.console_url + notice.path
            failure = post(self._to, id, notice, link, now)
            self._positions.move(claim, self._after(claim, notice, failure))

    def _after(self, claim: Place, notice: Notice, failure: Failure | None) -> Place:
        now, failures = self._clock.now(), claim.failures + 1
        if failure is None:
            return Place(claim.position + 1, 0, now)
        if failure.is_gone:
            self._positions.close(url_of(self._to))
            return replace(claim, failures=failures, not_before=now, attempt=None)
        if failure.is_about_the_notice and failures >= TRIES_OF_A_REFUSED_NOTICE:
            self._warn(notice, f"is dropped, so that later ones can go. {failure.cause}")
            return Place(claim.position + 1, 0, now)
        pause = max(
            min(FIRST_PAUSE * 2 ** min(claim.failures, 20), LONGEST_PAUSE),
            min(timedelta(seconds=failure.wait_seconds), LONGEST_ASKED_PAUSE),
        )
        self._warn(notice, f"will be tried again in {pause.seconds} s. {failure.cause}")
        return replace(claim, failures=failures, not_before=now + pause, attempt=None)

    def _warn(self, notice: Notice, what: str) -> None:
        log.warning("The notice %s to '%s' %s", notice.type, self._name, what)
