"""What is usual for an agent, and the anomalies that it shows up. Days and hours are UTC."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime
from statistics import fmean, median, stdev

from ..routing import Hold
from .settings import Anomalies
from .tally import Tally

Hours = Mapping[datetime, Tally]
"""A tally for each clock hour in which the agent did anything."""


@dataclass(frozen=True)
class Baseline:
    days: int
    mean: float
    deviation: float
    limit: float
    usual_hours: frozenset[int]
    hour_limit: float

    @classmethod
    def of(cls, hours: Hours, today: date, settings: Anomalies) -> "Baseline | None":
        """Uses only past days with work, so that days off do not lower the mean."""
        worked = [hour for hour, tally in hours.items() if tally.items and hour.date() < today]
        volumes = Counter[date]()
        for hour in worked:
            volumes[hour.date()] += hours[hour].items
        if not settings.enabled or len(volumes) < settings.min_days:
            return None
        mean, deviation = fmean(volumes.values()), stdev(volumes.values())
        days_at = Counter(hour.hour for hour in worked)
        return cls(
            days=len(volumes),
            mean=mean,
            deviation=deviation,
            # With the same volume every day, a single item more would otherwise be an anomaly.
            limit=mean + settings.deviations * max(deviation, 1),
            usual_hours=frozenset(
                hour for hour, n in days_at.items() if n / len(volumes) >= settings.usual_hour_share
            ),
            hour_limit=mean * settings.odd_hour_share,
        )

    def hold_for_day(self, volume: int) -> Hold | None:
        if volume <= self.limit:
            return None
        return Hold(
            "anomaly",
            f"This takes today's unattended volume to {volume:,} items, above "
            f"{self.limit:,.1f}. Over {self.days} working days the agent's mean is "
            f"{self.mean:,.1f}, with a standard deviation of {self.deviation:,.1f}.",
        )

    def hold_for_hour(self, hour: int, volume: int) -> Hold | None:
        if hour in self.usual_hours or volume <= self.hour_limit:
            return None
        return Hold(
            "anomaly",
            f"The agent does not usually work in the hour from {hour:02}:00 UTC. This takes that "
            f"hour's unattended volume to {volume:,} items, above {self.hour_limit:,.1f}. Its "
            f"mean for a whole day is {self.mean:,.1f}.",
        )


@dataclass(frozen=True)
class Habits:
    """What the triggers compare with."""

    deleting_hours: int
    deletions_an_hour: float
    """The median of the hours with any, so that one approved clear-out excuses nothing."""
    timed: int
    seconds: float

    @classmethod
    def of(cls, hours: Hours) -> "Habits":
        deletions = [tally.destroyed for tally in hours.values() if tally.destroyed]
        whole = Tally().plus(*hours.values())
        return cls(len(deletions), median(deletions or [0]), whole.timed, whole.typical_seconds)
