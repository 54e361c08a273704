"""What an update does to each column, over all of its rows."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ...domain.effect import Cell, Effect, shown

MOST_LISTED = 4
_MOST_COUNTED, _LONGEST_COUNTED = 1_000, 80

_Key = tuple[type, Cell]
"""With its type, since 1 and 1.0 are equal in Python."""


@dataclass(frozen=True)
class Transition:
    count: int
    new: Any
    old: Any = None
    is_from_several: bool = False
    """The rows had different values, and `old` says nothing."""


@dataclass(frozen=True)
class ColumnSummary:
    column: str
    count: int
    """Of the rows in which it changes."""
    commonest: list[Transition]

    @property
    def others(self) -> int:
        return self.count - sum(it.count for it in self.commonest)


@dataclass
class _Tally:
    """Counts are exact. Once it is full, further values are only counted in the total."""

    count: int = 0
    pairs: Counter[tuple[_Key, _Key]] = field(default_factory=Counter)
    news: Counter[_Key] = field(default_factory=Counter)

    def add(self, old: Cell, new: Cell) -> None:
        self.count += 1
        to, pairs, news = (type(new), new), self.pairs, self.news
        if _is_short(new) and (len(news) < _MOST_COUNTED or to in news):
            news[to] += 1
            pair = (type(old), old), to
            if _is_short(old) and (len(pairs) < _MOST_COUNTED or pair in pairs):
                pairs[pair] += 1

    def commonest(self) -> list[Transition]:
        if len(self.pairs) <= MOST_LISTED and self.pairs.total() == self.count:
            return [self._of(pair) for pair, _ in self.pairs.most_common()]
        sources = {to: (old, to) for (old, to), n in self.pairs.items() if n == self.news[to]}
        return [
            self._of(sources[to]) if to in sources else Transition(n, shown(to[1]), None, True)
            for to, n in self.news.most_common(MOST_LISTED)
            if n > 1 or len(self.news) <= MOST_LISTED
        ]

    def _of(self, pair: tuple[_Key, _Key]) -> Transition:
        return Transition(self.pairs[pair], shown(pair[1][1]), shown(pair[0][1]))


def by_column(effect: Effect, collection: str) -> list[ColumnSummary]:
    tallies: dict[str, _Tally] = {}
    for batch in effect.batches(collection):
        for _, before, after in batch.changes:
            for column, old, new in zip(batch.columns, before or (), after or (), strict=False):
                if (old != new or type(old) is not type(new)) and repr(old) != repr(new):
                    (tallies.get(column) or tallies.setdefault(column, _Tally())).add(old, new)
    return [ColumnSummary(name, it.count, it.commonest()) for name, it in tallies.items()]


def _is_short(cell: Cell) -> bool:
    return not isinstance(cell, str | bytes) or len(cell) <= _LONGEST_COUNTED
