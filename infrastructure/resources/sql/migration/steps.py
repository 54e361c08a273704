"""A migration as a series of steps, and how those are kept in one effect.

A step changes the schema, or is the row changes between two that do. Each batch has its step's
number in its layout. Undo reverses the steps one at a time, last first.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, groupby, islice
from typing import Any, NamedTuple, Self, TypeVar

from .....application.ports.resource import UndoConflict
from .....application.ports.rewrite import Rewrite, Rewritten, Written
from .....domain.action_events import UndoCheck
from .....domain.effect import HOLDS, SCHEMA, Batch, Change, Effect, summed
from .....domain.merge import Conflict
from ....journal.packing import PackedEffect
from ...common.effects import as_made, inverted

STEP = "step"
_MOST_CONFLICTS = 1_000
_WITHOUT_ERASED = "Values that triggers keep may still count the rows that were erased."


class Touched(NamedTuple):
    """An object that was there before the migration, which alters or drops it."""

    kind: str
    name: str
    table: str


class DdlStep(ABC):
    data: Effect
    """The rows and the values that it lost, changed or made."""

    @abstractmethod
    def as_batch(self) -> Batch:
        """See `schema_batch`."""

    @abstractmethod
    def inverse(self) -> Self: ...


S = TypeVar("S", bound=DdlStep)
StepReader = Callable[[Mapping[str, Any], Effect], S]
"""Makes a step again, from its batch's layout and its data."""
TakeBack = Callable[[S], tuple[S | None, str | None]]


def schema_batch(changes: Sequence[Change], layout: Mapping[str, Any]) -> Batch:
    """An image is an object's kind, name, table and definition. The layout is for undo."""
    columns = ("object", "name", "table", "definition")
    return Batch(SCHEMA, columns, changes, layout, scope_column="table")


def effect_of(steps: Sequence[DdlStep | Effect]) -> PackedEffect:
    def batches(step: DdlStep | Effect) -> Iterator[Batch]:
        if isinstance(step, DdlStep):
            return chain([step.as_batch()], step.data.batches())
        return step.batches()

    return PackedEffect.of(
        replace(batch, layout={**batch.layout, STEP: number})
        for number, step in enumerate(steps)
        for batch in batches(step)
    )


def is_migration(effect: Effect) -> bool:
    """Its DDL may have changed nothing, and still stand between two steps on the same rows."""
    return any(STEP in batch.layout for batch in islice(effect.batches(), 1))


def steps_of(written: Written, read: StepReader[S]) -> list[S | Effect]:
    """In the order in which they were made."""
    steps: list[S | Effect] = []
    for _, group in groupby(written.effect.batches(), lambda it: it.layout.get(STEP)):
        first = next(rest := iter(group))
        if first.collection == SCHEMA:
            steps.append(read(first.layout, PackedEffect.of(rest)))
        else:
            steps.append(PackedEffect.of(chain([first], rest)))
    return [inverse_of(it) for it in reversed(steps)] if written.inverted else steps


def inverse_of(step: S | Effect) -> S | Effect:
    return inverted(step) if isinstance(step, Effect) else step.inverse()


def is_lost(batch: Batch) -> bool:
    """Of a DDL step's data. What is not lost is new, or can be had back from what is there."""
    return batch.destructive or batch.changes[0][2] is None


def is_of_rows(batch: Batch) -> bool:
    """Whether statements on rows wrote it."""
    return batch.collection != SCHEMA and HOLDS not in batch.layout


def converted_since(column: str) -> str:
    return (
        f"The migration converted the values of '{column}', and they have changed since. "
        "A later value is kept as it is, and is not converted."
    )


def emptied_since(column: str) -> str:
    return (
        f"Some rows had NULL in '{column}', in the place of its default. That is not kept, and a "
        "redo would give them the default."
    )


def reverse_steps(
    rewrite: Rewrite,
    steps: Sequence[S | Effect],
    take_back: TakeBack[S],
    write_rows: Callable[[Rewrite], Rewritten],
) -> Rewritten:
    """All of them or none, so their conflicts offer no choices.

    `take_back` gives what it wrote, unless that is the step's inverse, and any doubt.
    """
    try:
        return _reversed(rewrite, steps, take_back, write_rows)
    except UndoConflict as refusal:
        some = islice(refusal.conflicts, _MOST_CONFLICTS)
        raise UndoConflict([replace(it, choices=()) for it in some]) from None


def _reversed(
    rewrite: Rewrite,
    steps: Sequence[S | Effect],
    take_back: TakeBack[S],
    write_rows: Callable[[Rewrite], Rewritten],
) -> Rewritten:
    def about_rows() -> Iterator[Conflict]:
        return (it for it in rewrite.known_conflicts() if it.collection != SCHEMA)

    written: list[S | Effect | None] = []
    checks: list[UndoCheck] = ["items"]
    doubts: list[str | None] = []
    for step in reversed(steps):
        if isinstance(step, Effect):
            one = Rewrite([Written(step)], rewrite.is_redo, known_conflicts=about_rows)
            rows = write_rows(one)
            written.append(rows.effect)
            doubts.append(rows.unverified)
            checks += rows.checks
        else:
            real, doubt = take_back(step)
            written.append(real)
            doubts.append(doubt)
    if known := list(islice(rewrite.known_conflicts(), _MOST_CONFLICTS)):
        raise UndoConflict(known)
    effect = None
    if any(written) or len(rewrite.reverses) > 1 or rewrite.erased:
        pairs = zip(written, reversed(steps), strict=True)
        effect = effect_of([real or inverse_of(step) for real, step in pairs])
    done = Rewritten(effect, tuple(dict.fromkeys(checks)), next(filter(None, doubts), None))
    if not rewrite.erased:
        return done
    return replace(
        done,
        unverified=done.unverified or _WITHOUT_ERASED,
        restored=summed(count for it in rewrite.reverses for count in as_made(it).counts),
        left=PackedEffect.of(()),
        conflicts=rewrite.erased,
    )
