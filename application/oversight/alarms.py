"""What happens when a trigger fires: the record, the pause, and then the rollback."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import cast
from uuid import uuid4

from ...domain.action import IN_FLIGHT
from ...domain.aggregate import LEDGER, Aggregate
from ...domain.effect import ChangeCount, affected_count
from ...domain.errors import LedgerError
from ...domain.freeze import Freeze
from ...domain.oversight.alarm import Alarm, RunUndone
from ...domain.oversight.settings import Response, TriggerName
from ...domain.principal import Caller
from ...domain.run import Selection
from ..common.lookups import action_ids, load_action, load_caller, load_existing, load_run
from ..common.paging import page_of_ids, window
from ..common.retries import retried_next_round
from ..common.visibility import VisibleTo
from ..limits.demotion import demoted
from ..limits.shares import Holder, working_for
from ..messages.answers import Page, RollbackReport
from ..ports.clock import Clock
from ..ports.oversight_views import OversightViews, RunMeasure
from ..ports.store import Store, VersionConflict
from ..rollback.job import Job
from ..rollback.runner import RollbackRunner
from .messages import RunOutcome, TriggerAnswer

_AT_FAULT: dict[TriggerName, RunMeasure] = {"failures": "failed", "deletion_rate": "deleted"}
"""What marks a run as one to roll back. For the other triggers it is any unattended work."""

_MAX_PAUSE_DELAY = timedelta(minutes=1)
"""The longest that saving a pause can take. Actions may still start until then."""


@dataclass(frozen=True)
class Alarms:
    store: Store
    clock: Clock
    oversight_views: OversightViews
    rollback_runner: RollbackRunner

    def fire(
        self,
        agent: str,
        trigger: TriggerName,
        response: Response,
        detail: str,
        since: datetime,
        last: tuple[str, datetime] | None,
    ) -> None:
        """Raises `VersionConflict` if it has fired since `last`, so racing calls fire it once."""

        def first_to_fire() -> None:
            if self.oversight_views.last_fired(agent, trigger) != last:
                raise VersionConflict(trigger)

        stamp, contents = self.clock.stamp(), self.store.journal.contents(None)
        undoes = response == "roll_back"
        alarm, runs = Alarm(str(uuid4())), self._runs(agent, trigger, since, stamp.at)
        alarm.fire(stamp, agent, trigger, response, detail, since, runs if undoes else ())
        alongside: list[Aggregate] = []
        words = f"The trigger {trigger} fired. {detail}"
        if response != "notify":
            alongside.append(pause := Freeze(str(uuid4())))
            pause.declare(stamp, contents.note(words), principal=agent)
        if undoes:
            alongside += demoted(self.store, self.clock, agent, "trigger", words, severe=True)
        self.store.save(alarm, *alongside, contents=contents, guard=first_to_fire)

    def respond(self, agent: str | None = None) -> None:
        """Run the rollbacks that fired triggers still need: all of them, or only `agent`'s."""
        for id, principal in self.oversight_views.alarms_due(self.clock.now()):
            alarm = self.store.load(Alarm, id) if agent in (None, principal) else None
            if alarm is None or alarm.due_at is None:
                continue
            taken = alarm.attempt is not None and self.store.leases.is_live(alarm.attempt)
            if not taken and not (agent and self._has_tool_call_in_flight(agent)):
                with retried_next_round(f"The response to trigger {id}"):
                    self._respond(alarm)

    def list(
        self, caller: Caller, agent: str | None, cursor: str | None, limit: int
    ) -> Page[TriggerAnswer]:
        if not caller.may_see(agent):
            return Page(items=[])
        visible = VisibleTo(self.store, caller)
        rows = visible.ids(
            partial(self.oversight_views.alarms, caller.agent_name or agent),
            window(cursor, limit, "newest"),
            lambda id: visible.principal(load_existing(self.store, Alarm, id).fired.principal),
        )
        found = page_of_ids(rows, limit, str)
        alarms = self.store.load_many(Alarm, found.items)
        return Page(items=[_answer(alarm) for alarm in alarms], next_cursor=found.next_cursor)

    def _respond(self, alarm: Alarm) -> None:
        fired = alarm.fired
        runs: Sequence[str] = alarm.run_ids
        if not alarm.attempts:
            end = fired.timestamp + _MAX_PAUSE_DELAY
            runs = self._runs(fired.principal, fired.trigger, fired.since, end)
        with self.store.leases.attempt() as attempt:
            alarm.begin(self.clock.stamp(), attempt, runs)
            self.store.save(alarm)
            try:
                rollbacks = self._undo(alarm, runs)
                alarm.finish(self.clock.stamp(), rollbacks)
            except Exception as error:
                alarm.defer(self.clock.stamp(), getattr(error, "code", LedgerError.code))
                raise
            finally:
                self.store.save(alarm)

    def _undo(self, alarm: Alarm, runs: Sequence[str]) -> Sequence[RunUndone]:
        """One run's changes can block another's undo, so repeat while that restores more."""
        fired = alarm.fired
        # A run can last for weeks, and only the deletions that the trigger judged are runaway.
        since = fired.since.replace(microsecond=0) if fired.trigger == "deletion_rate" else None
        selection = Selection(unattended_only=True, since=since)
        done: dict[str, RunUndone] = {}
        due = [*runs]
        while due:
            restored, in_the_way = _total(done), set[str]()
            done |= {run_id: self._undo_run(run_id, selection, in_the_way) for run_id in due}
            others = sorted(in_the_way - done.keys())
            own = [it for it in others if load_run(self.store, it).opened.owner == fired.principal]
            stuck = [it.run_id for it in done.values() if it.status != "rolled_back"]
            helped = len(done) > 1 and _total(done) > restored
            due = own + stuck if own or helped else []
        return [*done.values()]

    def _undo_run(self, run_id: str, selection: Selection, in_the_way: set[str]) -> RunUndone:
        ledger = load_caller(self.store, LEDGER)
        with working_for(Holder.of(ledger, "rollback")):  # Not for the agent that set it off.
            report = cast(
                RollbackReport, self.rollback_runner.carry_out(ledger, Job({run_id: selection}))
            )
        in_the_way.update(it.other_run_id for it in report.conflicts if it.other_run_id)
        # Include what an earlier attempt restored, since it may have died before counting.
        undone = (it for it in report.actions if it.outcome.endswith("compensated"))
        counts = (ChangeCount(**count.model_dump()) for it in undone for count in it.changes)
        return RunUndone(run_id=run_id, status=report.status, restored_count=affected_count(counts))

    def _runs(
        self, agent: str, trigger: TriggerName, start: datetime, end: datetime
    ) -> Sequence[str]:
        return self.oversight_views.runs_with(
            agent, _AT_FAULT.get(trigger, "unattended"), start, end
        )

    def _has_tool_call_in_flight(self, agent: str) -> bool:
        """A rollback inside its call would wait for a tool report that it could not send."""
        busy = action_ids(self.store, IN_FLIGHT)
        proposals = (load_action(self.store, id).proposed for id in busy)
        return any(it.proposer == agent and it.executor == "caller" for it in proposals)


def _total(done: Mapping[str, RunUndone]) -> int:
    return sum(it.restored_count for it in done.values())


def _answer(alarm: Alarm) -> TriggerAnswer:
    fired, handled = alarm.fired, alarm.handled
    return TriggerAnswer(
        id=alarm.id,
        agent=fired.principal,
        trigger=fired.trigger,
        response=fired.response,
        fired_at=fired.timestamp,
        detail=fired.detail,
        run_ids=list(alarm.run_ids),
        rollbacks=[RunOutcome(**it.model_dump()) for it in handled.rollbacks] if handled else [],
        finished_at=None if alarm.due_at else (handled or fired).timestamp,
    )
