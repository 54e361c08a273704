"""Oversight's counts for each principal, by the second, minute, hour and day.

Any period is the sum of a few dozen rows: seconds up to the next whole minute, minutes up to the
next hour, and so on. That holds however many actions it covers.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cache, partial
from itertools import compress
from operator import add
from typing import TypeVar

from ....domain.oversight.tally import Entry, Tally
from ...database.base import micros
from ...database.writes import Insert, Writes
from ...eventstore.read_cache import CacheContents

GRAINS = {"second": 1, "minute": 60, "hour": 3_600, "day": 86_400}
EVER = "ever"
"""The all-time grain: the count of waiting actions or, with a `part`, a run's spending."""
BY_RUN = "run"
"""The per-second grain with the run as the `part`, to find the runs that fired a trigger."""


Key = tuple[str, str, int, str]
K = TypeVar("K")

_WAITING = Tally._fields.index("waiting")


def seconds(moment: datetime) -> int:
    return micros(moment) // 1_000_000


def part_for(run_id: str, allowance: int | None) -> str:
    return f"{allowance or ''}:{run_id}"


def sums_of(principal: str) -> str:
    """The read cache's subject for a principal's sums, which are keyed by their first second."""
    return f"tallies since:{principal}"


def total_of(principal: str, part: str) -> str:
    return f"tallies in all:{principal} {part}"


def count(writes: Writes, cached: CacheContents, entries: Iterable[Entry]) -> None:
    pools: dict[tuple[str, int, str | None, int | None], Sequence[int]] = {}
    for it in entries:
        _add(pools, (it.principal, seconds(it.at), it.run_id, it.allowance), it.tally)
    rows: dict[Key, Sequence[int]] = {}
    for (who, at, run_id, allowance), pooled in pools.items():
        counts = [*pooled]
        waiting, counts[_WAITING] = counts[_WAITING], 0
        if waiting:
            _add(rows, (who, EVER, 0, ""), Tally(waiting=waiting))
        if any(counts):
            for grain, size in GRAINS.items():
                _add(rows, (who, grain, at - at % size, ""), counts)
            if run_id is not None:
                _add(rows, (who, BY_RUN, at, run_id), counts)
                _add(rows, (who, EVER, 0, part_for(run_id, allowance)), counts)
    used = tuple(map(any, zip(*rows.values(), strict=True)))
    for key, sums in rows.items():
        if any(sums):
            writes.insert(_adding(used), key, (*key, *compress(sums, used)))
            who, grain, start, part = key
            if grain == "second":
                cached.update(sums_of(who), partial(_with_added, start, sums))
            elif grain == EVER:
                cached.update(total_of(who, part), partial(_with_added, 0, sums))


def _with_added(at: int, sums: Sequence[int], counted_from: int, so_far: Tally) -> Tally:
    return Tally._make(map(add, so_far, sums)) if counted_from <= at else so_far


def _add(sums: dict[K, Sequence[int]], key: K, counts: Sequence[int]) -> None:
    sums[key] = [*map(add, sums[key], counts)] if key in sums else counts


@cache
def _adding(used: tuple[bool, ...]) -> Insert:
    names = [*compress(Tally._fields, used)]
    return Insert(
        f"tallies (principal, grain, start, part, {', '.join(names)})",
        4 + len(names),
        "(principal, grain, start, part) DO UPDATE SET "
        + ", ".join(f"{name} = tallies.{name} + excluded.{name}" for name in names),
        lambda old, new: (*old[:4], *map(add, old[4:], new[4:])),
    )
