"""Each agent's report card. An agent sees only its own."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from datetime import date, datetime, timedelta

from ...domain.oversight.budgets import budgets_in
from ...domain.oversight.settings import OversightSettings
from ...domain.oversight.standing import ComplaintMade
from ...domain.oversight.tally import Tally
from ...domain.principal import Caller, Principal, StageChanged
from ..common.lookups import read_if_kept
from ..common.visibility import VisibleTo
from ..limits.baselines import Baselines, day_of
from ..ports.clock import Clock
from ..ports.oversight_views import OversightViews
from ..ports.store import Store
from . import messages as answers
from .agent_state import AgentState
from .alarms import Alarms
from .freezes import Freezes
from .messages import ReportCard
from .records import AgentRecords, Record, agent_named

LATEST = 20


@dataclass(frozen=True)
class ReportCards:
    store: Store
    clock: Clock
    settings: OversightSettings
    oversight_views: OversightViews
    freezes: Freezes
    baselines: Baselines
    records: AgentRecords
    alarms: Alarms

    def get(self, caller: Caller, name: str) -> ReportCard:
        return self._card(caller, agent_named(self.store, name, caller))

    def all(self, caller: Caller) -> list[ReportCard]:
        names = [caller.name] if caller.is_agent else self.store.views.principals()
        names = list(filter(VisibleTo(self.store, caller).principal, names))
        agents = (it for it in self.store.load_many(Principal, names) if it.role == "agent")
        return [self._card(caller, agent) for agent in agents]

    def _card(self, caller: Caller, agent: Principal) -> ReportCard:
        name, now, record = agent.id, self.clock.now(), self.records.of(agent)
        declared, reviewed = record.standing.declared, record.standing.reviewed
        every = timedelta(days=self.settings.of(name).autonomy.review_days)
        pauses = self.freezes.pauses_of(name)
        return ReportCard(
            name=name,
            stage=agent.stage,
            pauses=pauses,
            model=declared.model if declared else None,
            version=declared.model_version if declared else None,
            next_stage=record.next_stage,
            eligible=record.eligible,
            criteria=[answers.CriterionAnswer(**asdict(it)) for it in record.requirements],
            record=_record(record),
            reviewed_at=reviewed.timestamp if reviewed else None,
            review_due=((reviewed.timestamp if reviewed else agent.created_at) + every).date(),
            waiting=self.oversight_views.waiting(name),
            budgets=self._budgets(name, now),
            volume=self._volume(name, now),
            baseline=self._baseline(name, now),
            stage_changes=[self._stage_change(it) for it in agent.stage_changes[::-1][:LATEST]],
            complaints=[self._complaint(it) for it in record.standing.complaints[::-1][:LATEST]],
            triggers=self.alarms.list(caller, name, None, LATEST).items,
            state=str(AgentState(agent, record.standing, pauses)),
        )

    def _budgets(self, name: str, now: datetime) -> list[answers.BudgetAnswer]:
        """Leaves out the per-run budgets."""
        return [
            answers.BudgetAnswer(
                name=budget.name,
                limit=budget.limit,
                spent=budget.count_in(self.oversight_views.since(name, now - budget.span)),
            )
            for budget in reversed(budgets_in(self.settings.of(name).budgets))
            if budget.span
        ]

    def _volume(self, name: str, now: datetime) -> list[answers.DayAnswer]:
        days = self.settings.of(name).baseline_days
        start, by_day = day_of(now) - timedelta(days=days), defaultdict[date, Tally](Tally)
        for hour, tally in self.oversight_views.hours(
            name, start, now + timedelta(hours=1)
        ).items():
            by_day[hour.date()] = by_day[hour.date()].plus(tally)
        return [
            answers.DayAnswer(day=day, items=by_day[day].items, unattended=by_day[day].unattended)
            for day in (start.date() + timedelta(days=n) for n in range(days + 1))
        ]

    def _baseline(self, name: str, now: datetime) -> answers.BaselineAnswer | None:
        if (it := self.baselines.baseline(name, now)) is None:
            return None
        return answers.BaselineAnswer(
            days=it.days,
            mean=it.mean,
            deviation=it.deviation,
            limit=it.limit,
            usual_hours=sorted(it.usual_hours),
        )

    def _stage_change(self, it: StageChanged) -> answers.StageChangeAnswer:
        return answers.StageChangeAnswer(
            at=it.timestamp,
            by=it.actor,
            previous=it.previous,
            stage=it.stage,
            cause=it.cause,
            reason=read_if_kept(self.store.journal, it.reason) or it.detail,
        )

    def _complaint(self, it: ComplaintMade) -> answers.ComplaintAnswer:
        return answers.ComplaintAnswer(
            at=it.timestamp,
            by=it.actor,
            severe=it.severe,
            reason=read_if_kept(self.store.journal, it.reason),
            action_id=it.action_id,
        )


def _record(record: Record) -> answers.RecordAnswer:
    tally = record.tally
    return answers.RecordAnswer(
        since=record.since,
        proposed=tally.proposed,
        executed=tally.executed,
        failed=tally.failed,
        error_rate=tally.error_rate,
        rejected=tally.rejected,
        undone=tally.undone,
        violations=tally.violations,
        ratings=tally.ratings,
        mean_rating=tally.mean_rating,
        severe_incidents=record.lately.incidents,
        evasions=record.lately.evasions,
    )
