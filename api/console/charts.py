"""The geometry of an agent's volume against its baseline. Figures are percentages of the chart."""

from dataclasses import dataclass
from itertools import count

from ...application.oversight.messages import DayAnswer, ReportCard


@dataclass(frozen=True)
class Bar:
    day: DayAnswer
    x: float
    width: float
    is_over: bool


@dataclass(frozen=True)
class Chart:
    top: int
    bars: list[Bar]

    def height(self, items: float) -> float:
        return round(100 * items / self.top, 2)

    def y(self, items: float) -> float:
        return round(100 - self.height(items), 2)


def volume_chart(card: ReportCard) -> Chart:
    limit, step = card.baseline.limit if card.baseline else None, 100 / max(len(card.volume), 1)
    bars = [
        Bar(
            day,
            x=round((at + 0.15) * step, 3),
            width=round(0.7 * step, 3),
            is_over=limit is not None and day.unattended > limit,
        )
        for at, day in enumerate(card.volume)
    ]
    return Chart(_round_above(max([limit or 0, *(day.items for day in card.volume)])), bars)


def _round_above(number: float) -> int:
    """A round, even top for the axis, so that its midpoint is a whole number too."""
    tops = (digits * 10**power for power in count() for digits in (10, 20, 30, 40, 60, 80))
    return int(next(top for top in tops if top >= number * 1.05))
