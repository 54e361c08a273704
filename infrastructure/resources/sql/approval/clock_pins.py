"""Works out each time column's `ClockPin` from two dry runs."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import zip_longest

from .....domain.effect import Batch, Cell
from .....domain.merge import same
from .clocks import (
    GRAINS,
    MINUTE,
    SECOND,
    ClockColumn,
    ClockPin,
    Place,
    RunTime,
    cells_in,
    earliest_times,
    label,
    time_of,
)
from .digest import Mask

MOST_LISTED = 1000
"""How many rows, or else distinct times, a pin lists for one column."""

Row = tuple[Place, str | int]
"""A column, with an updated row's key or an inserted row's number."""


@dataclass
class _Seen:
    """One column's cells. Each collection stops growing just past `MOST_LISTED`."""

    steady_rows: set[str] = field(default_factory=set)
    steady_times: set[int] = field(default_factory=set)
    just_stamped: list[str] = field(default_factory=list)
    moves: bool = False
    has_inserts: bool = False
    has_deadlines: bool = False
    whole_minutes: bool = True

    def note_steady(self, key: str | None, time: int) -> None:
        self.has_inserts |= key is None
        self.whole_minutes &= time % MINUTE == 0
        if len(self.steady_rows) <= MOST_LISTED:
            self.steady_rows.add(label(time, key))
        if len(self.steady_times) <= MOST_LISTED:
            self.steady_times.add(time)

    def steady(self) -> list[str] | None:
        """None if there are too many to list."""
        times = self.steady_times
        if len(self.steady_rows) <= MOST_LISTED and not self.has_inserts:
            return sorted(self.steady_rows)
        # In a series of dates, tomorrow's first could not be told from today's second.
        is_series = any(time + grain in times for time in times for grain in GRAINS)
        if not self.moves and self.whole_minutes and (is_series or len(times) > MOST_LISTED):
            return []  # They must then all move together, or all stay.
        return [label(time) for time in sorted(times)] if len(times) <= MOST_LISTED else None


def pin_clocks(
    mask: Mask,
    places: Collection[Place],
    runs: tuple[Iterable[Batch], Iterable[Batch]],
    ran: RunTime,
    *,
    a_second_apart: bool,
) -> None:
    """Add a pin for each of these columns, whether or not `mask.clocks` has it.

    `ran` is the first run's time. Unless the runs are `a_second_apart`, a cell that holds that
    second counts as a clock although both wrote it.
    """
    if not places:
        return
    seen = {place: _Seen() for place in places}
    clocks = {place for place in places if place[1] in mask.clocks.get(place[0], ())}
    for place, key, before, after, alike in _compared(*runs, places):
        column = seen[place]
        column.has_deadlines = column.has_deadlines or ran.is_deadline(before)
        if key is not None and same(before, after):
            if place in clocks and len(column.just_stamped) <= MOST_LISTED:
                column.just_stamped += [key] if ran.is_present(after) else []
        elif not alike:
            column.moves = True
        elif (time := time_of(after)) is not None:
            if not a_second_apart and time % SECOND == 0 and ran.is_this_second(time):
                column.moves = True
            else:
                column.note_steady(key, time)
    pins: dict[Place, ClockPin] = {}
    for place, column in seen.items():
        if (steady := column.steady()) is not None:
            stamped = column.just_stamped if len(column.just_stamped) <= MOST_LISTED else None
            pins[place] = ClockPin(
                steady=steady, just_stamped=stamped, has_deadlines=column.has_deadlines
            )
        elif place in clocks:
            mask.unpinned.setdefault(place[0], []).append(place[1])
    columns = {at: ClockColumn(pin, ran, ran, stamps=at in clocks) for at, pin in pins.items()}
    earliest = earliest_times(runs[0], columns)
    for (table, name), pin in pins.items():
        pin.earliest = earliest.get((table, name))
        mask.times.setdefault(table, {})[name] = pin
    mask.previewed_at = ran.began.isoformat()


def _compared(
    one: Iterable[Batch], other: Iterable[Batch], places: Collection[Place]
) -> Iterator[tuple[Place, str | None, Cell, Cell, bool]]:
    """Each cell of the first run, and whether the other wrote the same.

    Runs mostly give their rows in the same order, so few wait here for their twin.
    """

    def numbered(batches: Iterable[Batch]) -> Iterator[tuple[Row, str | None, Cell, Cell]]:
        inserts = Counter[Place]()
        for place, key, before, after in cells_in(batches, places):
            inserts[place] += key is None
            yield (place, inserts[place] if key is None else key), key, before, after

    firsts: dict[Row, tuple[str | None, Cell, Cell]] = {}
    seconds: dict[Row, Cell] = {}
    for first, second in zip_longest(numbered(one), numbered(other)):
        if first:
            firsts[first[0]] = first[1:]
        if second:
            seconds[second[0]] = second[3]
        for row, *_ in filter(None, (first, second)):
            if row in firsts and row in seconds:
                key, before, after = firsts.pop(row)
                yield row[0], key, before, after, same(after, seconds.pop(row))
    for row, (key, before, after) in firsts.items():
        yield row[0], key, before, after, False
