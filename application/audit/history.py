"""A run's timeline, things as they were at a past moment, and what is new. Agents see their own."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from typing import TypeVar

from ...domain.action import Action, Status
from ...domain.aggregate import Aggregate
from ...domain.errors import InvalidRequest, NotFound
from ...domain.principal import Caller
from ...domain.run import Run
from ..actions.presenting import present
from ..actions.queries import event_answer, events_for, searchable
from ..common.lookups import load_action, load_run
from ..common.paging import page, window
from ..common.secrets import Secrets
from ..common.visibility import VisibleTo
from ..messages.answers import ActionAnswer, EventAnswer, Page
from ..messages.requests import Order
from ..ports.store import ActionFilter, EventFilter, LoggedEvent, Store, Window
from .answers import PastRunAnswer, TimelineAnswer
from .narration import refs_of_words, summary, words
from .ports import AuditViews

A = TypeVar("A", bound=Aggregate)

AT_ONCE = 500


@dataclass(frozen=True)
class History:
    store: Store
    views: AuditViews
    secrets: Secrets

    def timeline(
        self, caller: Caller, run_id: str, cursor: str | None = None, limit: int = 100
    ) -> Page[TimelineAnswer]:
        load_run(self.store, run_id, caller)
        return self.in_words(caller, EventFilter(run_id), cursor, limit, "oldest")

    def in_words(
        self, caller: Caller, where: EventFilter, cursor: str | None, limit: int, order: Order
    ) -> Page[TimelineAnswer]:
        rows = events_for(self.store, caller, where, window(cursor, limit, order))
        journal = self.store.read_ahead(refs_of_words(row.event for row in rows))

        def answer(row: LoggedEvent) -> TimelineAnswer:
            told = {
                "summary": summary(row.event),
                "words": self.secrets.in_words(row, words(journal, row.event)),
            }
            return TimelineAnswer.model_validate({**dict(event_answer(row)), **told})

        return page(rows, limit, lambda row: row.position, answer)

    def action_at(self, caller: Caller, action_id: str, at: datetime) -> ActionAnswer:
        load_action(self.store, action_id, caller)
        [history] = self.views.histories([Action.stream(action_id)]).values()
        action = _as_of(Action(action_id), history, at)
        if action is None:
            raise _not_yet("action", history)
        return self.secrets.in_action(action, present(self.store.journal, action))

    def run_at(self, caller: Caller, run_id: str, at: datetime) -> PastRunAnswer:
        load_run(self.store, run_id, caller)
        [history] = self.views.histories([Run.stream(run_id)]).values()
        run = _as_of(Run(run_id), history, at)
        if run is None:
            raise _not_yet("run", history)
        statuses: dict[str, Status] = {}
        after, visible = None, VisibleTo(self.store, caller)
        while rows := self.store.views.actions(ActionFilter(run_id), Window(after, AT_ONCE)):
            histories = self.views.histories([Action.stream(id) for _, id in rows])
            for _, id in rows:
                action = _as_of(Action(id), histories[Action.stream(id)], at)
                if action and visible.action_id(id):
                    statuses[id] = action.status
            after = rows[-1][0]
        return PastRunAnswer(
            run_id=run_id,
            at=at,
            owner=run.opened.owner,
            status=run.status,
            opened_at=run.opened.timestamp,
            action_count=len(statuses),
            counts=dict(sorted(Counter[str](statuses.values()).items())),
            actions=statuses,
        )

    def start_of_stream(self, caller: Caller, where: EventFilter, after: int | None) -> int:
        """The position after which to follow. With none given, that is the end of the log."""
        searchable(self.store, caller, where)
        size = self.views.size()
        if after is not None and after > size:
            raise InvalidRequest(
                f"The log ends at event {size}, before {after}. Was it restored from a backup?"
            )
        return size if after is None else after

    def news(self, caller: Caller, where: EventFilter, after: int) -> tuple[list[EventAnswer], int]:
        """The next batch of matching events, and the position to continue from."""
        size = self.views.size()
        if size <= after:
            return [], after
        rows = self.store.views.events(
            searchable(self.store, caller, where), Window(after, AT_ONCE)
        )
        last = rows[-1].position if rows else 0
        shown = map(event_answer, filter(VisibleTo(self.store, caller).event, rows))
        return list(shown), last if len(rows) == AT_ONCE else max(last, size)


def _as_of(aggregate: A, history: Sequence[LoggedEvent], at: datetime) -> A | None:
    happened = len(list(takewhile(lambda logged: logged.event.timestamp <= at, history)))
    if not happened:
        return None
    # An action is saved together with its first verdict, so it never existed without one.
    for logged in history[: max(happened, 2 if isinstance(aggregate, Action) else 1)]:
        aggregate.replay(logged.event)
    return aggregate


def _not_yet(what: str, history: Sequence[LoggedEvent]) -> NotFound:
    began = history[0].event.timestamp
    return NotFound(f"That {what} did not exist yet. It began at {began:%FT%T.%fZ}.")
