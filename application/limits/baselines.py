"""Caches each agent's baselines. They cover only past hours, so they change at most hourly."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from ...domain.oversight.baseline import Baseline, Habits, Hours
from ...domain.oversight.settings import OversightSettings
from ..ports.oversight_views import OversightViews


def hour_of(moment: datetime) -> datetime:
    return moment.replace(minute=0, second=0, microsecond=0)


def day_of(moment: datetime) -> datetime:
    return hour_of(moment).replace(hour=0)


@dataclass(frozen=True)
class Baselines:
    settings: OversightSettings
    oversight_views: OversightViews
    _baselines: dict[str, tuple[datetime, Baseline | None]] = field(default_factory=dict)
    _habits: dict[str, tuple[datetime, Habits]] = field(default_factory=dict)

    def baseline(self, agent: str, now: datetime) -> Baseline | None:
        kept, today = self._baselines.get(agent), day_of(now)
        if kept is None or kept[0] != hour_of(now):
            settings = self.settings.of(agent).anomalies
            baseline = Baseline.of(self._before(agent, today), today.date(), settings)
            kept = self._baselines[agent] = hour_of(now), baseline
        return kept[1]

    def habits(self, agent: str, judged_from: datetime) -> Habits:
        """Excludes the period being judged, so that a runaway cannot raise its own baseline."""
        kept, end = self._habits.get(agent), hour_of(judged_from)
        if kept is None or kept[0] != end:
            kept = self._habits[agent] = end, Habits.of(self._before(agent, end))
        return kept[1]

    def _before(self, agent: str, end: datetime) -> Hours:
        days = timedelta(days=self.settings.of(agent).baseline_days)
        return self.oversight_views.hours(agent, end - days, end)
