"""Traces each piece of evidence up the foreign keys, to the targets that brought it about."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from .....domain.effect import Image
from .....domain.facts import Finding, FindingKind

MAX_TARGETS = 50_000
MAX_RELATED = 100_000
"""Beyond these, rows are still read and their evidence counted, but nothing is kept of them."""

Mark = tuple[FindingKind, str]
"""A kind of finding and its source."""
Address = tuple[object, ...]
"""A table, some of its columns, and a row's values in them."""


def address(table: str, columns: Sequence[str], image: Image, places: Sequence[int]) -> Address:
    # As text, since SQLite lets a child hold '7' for a parent's 7.
    return (table, columns, *[None if image[at] is None else str(image[at]) for at in places])


class Trace:
    def __init__(self) -> None:
        self._keys: dict[int, str] = {}
        self._refers_to: list[Sequence[Sequence[Address]]] = []
        self._found_at: dict[Address, int] = {}
        self._marked: defaultdict[Mark, list[int]] = defaultdict(list)
        self._untraced = Counter[Mark]()

    def has_room(self, *, for_target: bool) -> bool:
        return for_target or len(self._refers_to) - len(self._keys) < MAX_RELATED

    def add(
        self,
        target: str | None,
        marks: Iterable[Mark],
        known_as: Iterable[Address],
        refers_to: Sequence[Sequence[Address]],
    ) -> None:
        """`refers_to` has the likeliest causes first. Only the first that leads anywhere counts."""
        row = len(self._refers_to)
        self._refers_to.append(refers_to)
        if target is not None:
            self._keys[row] = target
        for mark in marks:
            self._marked[mark].append(row)
        for known in known_as:
            if None not in known:
                self._found_at[known] = row

    def count(self, marks: Iterable[Mark]) -> None:
        for mark in marks:
            self._untraced[mark] += 1

    def findings(self) -> list[Finding]:
        found = [self._followed(mark) for mark in {**self._marked, **self._untraced}]
        # Dependants are reported only for targets with no recent or scheduled finding.
        active = set[str]().union(*(it.keys for it in found if it.kind in ("recent", "scheduled")))
        found = [
            Finding(it.kind, it.keys - active, it.source, it.untraced)
            if it.kind == "dependants"
            else it
            for it in found
        ]
        return [it for it in found if it.keys or it.untraced]

    def _followed(self, mark: Mark) -> Finding:
        seen = set(self._marked.get(mark, ()))
        waiting, untraced = list(seen), self._untraced[mark]
        while waiting:
            row = waiting.pop()
            parents = self._parents(row)
            untraced += not parents and row not in self._keys
            waiting += parents - seen
            seen |= parents
        keys = frozenset(self._keys[row] for row in seen if row in self._keys)
        return Finding(mark[0], keys, mark[1], untraced if keys else max(untraced, 1))

    def _parents(self, row: int) -> set[int]:
        for addresses in self._refers_to[row]:
            if parents := {self._found_at[it] for it in addresses if it in self._found_at} - {row}:
                return parents
        return set()
