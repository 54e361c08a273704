"""What a sweep's analysers find, and how their findings are merged into what to delete."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Literal, NamedTuple, get_args

Analyser = Literal["stale", "duplicate", "structural"]
ANALYSERS: tuple[Analyser, ...] = get_args(Analyser)


class Item(NamedTuple):
    collection: str
    key: str


@dataclass(frozen=True, slots=True)
class SweepFinding:
    analyser: Analyser
    reason: str
    confidence: float
    keeps: str | None = None
    """For a duplicate, the key of the copy that stays."""


@dataclass(frozen=True, slots=True)
class Candidate:
    collection: str
    key: str
    confidence: float
    findings: tuple[SweepFinding, ...]
    spared_because: str | None = None


Needs = Mapping[Item, Sequence[Item]]
"""Maps an item to the items that depend on it."""


@dataclass(frozen=True)
class Settlement:
    going: list[Candidate]
    spared: list[Candidate]
    order: dict[str, list[str]]
    """Each collection that loses items, after those that must lose theirs first."""


def settle(
    found: Iterable[tuple[Item, SweepFinding]],
    needs: Needs,
    min_confidence: float,
    kept: Collection[Item] = (),
) -> Settlement:
    """`kept` are items that an earlier step of the same plan has already decided about."""
    merged: dict[Item, list[SweepFinding]] = defaultdict(list)
    for item, finding in found:
        merged[item].append(finding)
    confidence = {item: _combined(findings) for item, findings in merged.items()}
    spared = {item: "An earlier step decided about it." for item in kept if item in merged}
    for item, findings in merged.items():
        if confidence[item] < min_confidence:
            spared.setdefault(item, f"Its confidence is below {min_confidence:g}.")
        for finding in findings:
            if (
                finding.keeps is not None
                and (copy := Item(item.collection, finding.keeps)) in merged
            ):
                spared[copy] = "It is the copy that stays, and the last copy never goes."
    going = merged.keys() - spared.keys()
    order = _spare_what_is_needed(going, spared, needs)
    candidates = [
        Candidate(*item, confidence[item], tuple(merged[item]), spared.get(item))
        for item in sorted(merged)
    ]
    return Settlement(
        [it for it in candidates if it.spared_because is None],
        [it for it in candidates if it.spared_because is not None],
        order,
    )


def _combined(findings: Sequence[SweepFinding]) -> float:
    """Treats the analysers as independent evidence."""
    doubt = 1.0
    for finding in findings:
        doubt *= 1 - finding.confidence
    return round(1 - doubt, 3)


def _spare_what_is_needed(
    going: set[Item], spared: dict[Item, str], needs: Needs
) -> dict[str, list[str]]:
    """A reviewer may exclude any item. So an item that others depend on is deleted only by a later
    action than theirs, which checks it again. Items in one collection or in a cycle are spared."""
    needed_by_it: dict[Item, list[Item]] = defaultdict(list)
    for item in sorted(going & needs.keys()):
        for other in needs[item]:
            needed_by_it[other].append(item)

    def spare(pairs: list[tuple[Item, Item]]) -> None:
        while pairs:
            item, other = pairs.pop()
            if item in going:
                going.remove(item)
                spared[item] = f"{other.collection} {other.key} needs it."
                pairs += [(further, item) for further in needed_by_it.get(item, ())]

    def pairs() -> list[tuple[Item, Item]]:
        return [(it, by) for by, items in needed_by_it.items() for it in items if it in going]

    spare([(it, by) for it, by in pairs() if by not in going or by.collection == it.collection])
    while True:
        first: dict[str, set[str]] = {name: set() for name in sorted({it[0] for it in going})}
        for item, other in pairs():
            first[item.collection].add(other.collection)
        try:
            return {name: sorted(first[name]) for name in TopologicalSorter(first).static_order()}
        except CycleError as error:
            circle = set(error.args[1])
            spare([(it, by) for it, by in pairs() if {it.collection, by.collection} <= circle])
