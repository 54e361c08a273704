"""Pins a value that reads the clock by its distance from now.

A column's moving times count by their distance from the earliest of them, which is the same however
the database rounds. That earliest time must have moved as a clock has since the preview. Times are
in microseconds since 1970, and one without a zone is read as UTC.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache

from pydantic import BaseModel, Field

from .....domain.effect import Batch, Cell
from .....domain.merge import same
from .....domain.moments import moment_of

SECOND = 10**6
MINUTE = 60 * SECOND
GRAINS = (MINUTE, 60 * MINUTE, 24 * 60 * MINUTE)
ANY_ZONE = timedelta(hours=39, minutes=7)
"""More than a date can be from now in any time zone, and not an offset that anyone writes."""

_DRIFT = 30 * SECOND
"""Room for rounding, and for a clock that is read some way into the statement."""
_MARGIN = 22_500_000
"""Distances count in minutes. This puts their edges where no whole number of seconds falls."""
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)

Place = tuple[str, str]
"""A table and a column."""


class ClockPin(BaseModel):
    """What the preview saw in one column."""

    earliest: int | None = None
    """Of the times that move with the clock."""
    steady: list[str] = Field(default_factory=list)
    """The `label` of each time that two dry runs wrote alike: a constant, or a coarse clock."""
    just_stamped: list[str] | None = Field(default_factory=list)
    """The keys of rows that held the present, so that a stamp could not show. None: any row."""
    has_deadlines: bool = False
    """Whether it overwrote a time in the future."""


def label(time: int, key: str | None = None) -> str:
    return str(time) if key is None else f"{time} {key}"


@lru_cache(maxsize=256)
def _parsed(cell: Cell) -> int | None:
    moment = moment_of(cell)
    return None if moment is None else (moment - _EPOCH) // _MICROSECOND


def time_of(cell: Cell) -> int | None:
    is_long = isinstance(cell, str | bytes) and len(cell) > 64  # Keep those out of the cache.
    return None if is_long else _parsed(cell)


@dataclass(frozen=True)
class RunTime:
    """When one run of a statement took place, in the database's zone."""

    began: datetime
    ended: datetime

    @cached_property
    def readings(self) -> tuple[int, int]:
        """Its start, as a clock in UTC and a local clock show it."""
        utc, local = self.began, self.began.replace(tzinfo=UTC)
        return (utc - _EPOCH) // _MICROSECOND, (local - _EPOCH) // _MICROSECOND

    @cached_property
    def floors(self) -> list[int]:
        """The start of its minute, hour and day: in UTC, as local time, and as that instant."""
        utc, local = self.readings
        return [it for g in GRAINS for it in (utc - utc % g, local - local % g, utc - local % g)]

    @cached_property
    def _length(self) -> int:
        return (self.ended - self.began) // _MICROSECOND

    def is_this_second(self, time: int) -> bool:
        """Rounded up or down."""
        return any(-SECOND <= time - it <= self._length + SECOND for it in self.readings)

    def is_present(self, cell: Cell) -> bool:
        """Whether a clock read in this run could have given this cell."""
        time = time_of(cell)
        return time is not None and (time in self.floors or self.is_this_second(time))

    def is_deadline(self, cell: Cell) -> bool:
        time = time_of(cell)
        return time is not None and time >= self.readings[0] + ANY_ZONE // _MICROSECOND


class ClockColumn:
    """Says what each of one run's cells counts as in a digest."""

    def __init__(self, pin: ClockPin, then: RunTime, now: RunTime, *, stamps: bool) -> None:
        """`then` is the preview's run. With `stamps`, the column is known to read the clock."""
        self._pin, self._then, self._now, self._stamps = pin, then, now, stamps
        self._steady, self._just_stamped = set(pin.steady), set(pin.just_stamped or ())
        steps = (new - old for old, new in zip(then.floors, now.floors, strict=True))
        self._steps = sorted({0, *steps}, key=abs)
        """How far a constant or a coarse clock can have moved."""
        self._origin = pin.earliest or 0

    def measure_from(self, earliest: int) -> None:
        """Take this run's earliest moving time as the origin, if a clock could have moved it so."""
        moved = earliest - self._origin
        passed = [b - a for a, b in zip(self._then.readings, self._now.readings, strict=True)]
        as_a_clock = moved in self._steps or any(abs(moved - it) <= _DRIFT for it in passed)
        self._origin = earliest if as_a_clock else self._origin + passed[0]

    def moving_time(self, key: str | None, before: Cell, after: Cell) -> int | None:
        """`key` is None for an inserted row, here and below."""
        if key is not None and not self._is_written(key, before, after):
            return None
        time = time_of(after)
        return time if time is not None and self._as_previewed(key, time) is None else None

    def value(self, key: str | None, cell: Cell) -> Cell | tuple[str, int]:
        time = time_of(cell)
        if time is None:
            return cell
        if (previewed := self._as_previewed(key, time)) is not None:
            return "at", previewed
        return "minutes on", (time - self._origin + _MARGIN) // MINUTE

    def update(self, key: str, before: Cell, after: Cell, *, by_trigger: bool) -> object:
        """Whether a clock cell is set, over what, and to when."""
        if not self._is_written(key, before, after):
            return None
        # Another tick of an earlier time is harmless. An empty cell or a deadline is somebody's
        # data, unless the cell is a trigger's stamp on another row.
        kept = not by_trigger if before is None else self._is_deadline(before)
        return before if kept else "earlier", self.value(key, after)

    def _is_deadline(self, cell: Cell) -> bool:
        # One that the preview saw stays a deadline as it comes near.
        return (self._then if self._pin.has_deadlines else self._now).is_deadline(cell)

    def _is_written(self, key: str, before: Cell, after: Cell) -> bool:
        """A second stamp within one second, or one day, leaves no change to see."""
        changed = not same(before, after)
        if not self._stamps:
            return changed
        if self._pin.just_stamped is None or key in self._just_stamped:
            return changed and (
                before is None or self._is_deadline(before) or not self._now.is_present(after)
            )
        return changed or self._now.is_present(after)

    def _as_previewed(self, key: str | None, time: int) -> int | None:
        for step in self._steps if self._steady else ():
            if label(time - step, key) in self._steady or label(time - step) in self._steady:
                return time - step
        return None


def cells_in(
    batches: Iterable[Batch], places: Iterable[Place]
) -> Iterator[tuple[Place, str | None, Cell, Cell]]:
    """The place, key and cell before and after, for each inserted and updated row."""
    for batch in batches:
        for place in places:
            if place[0] == batch.collection and place[1] in batch.columns:
                at = batch.columns.index(place[1])
                for key, before, after in batch.changes:
                    if before is not None and after is not None:
                        yield place, key, before[at], after[at]
                    elif after is not None:
                        yield place, None, None, after[at]


def earliest_times(
    batches: Iterable[Batch], columns: Mapping[Place, ClockColumn]
) -> dict[Place, int]:
    found: dict[Place, int] = {}
    for place, key, before, after in cells_in(batches, columns) if columns else ():
        if (time := columns[place].moving_time(key, before, after)) is not None:
            found[place] = min(time, found.get(place, time))
    return found
