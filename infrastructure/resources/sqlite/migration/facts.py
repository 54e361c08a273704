"""What a migration's steps show of the schema, for the checker."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import filterfalse

from .....application.ports.rewrite import Written
from .....domain.effect import Batch, Effect
from .....domain.facts import Facts
from .....domain.rules.concern import amount
from .....domain.schema_change import Loss, SchemaFacts
from ...common.effects import subset
from ...sql.migration.facts import facts_of_steps
from ...sql.migration.steps import Touched, is_lost, steps_of
from ...sql.resource import RelationalResource
from .objects import net_changes
from .rows import meaning
from .steps import Alteration, Reshaping, SchemaStep, read_step


def facts_of_migration(
    resource: RelationalResource, texts: Sequence[str], effect: Effect, now: datetime
) -> Facts:
    steps = steps_of(Written(effect), read_step)
    changes = [it for it in steps if isinstance(it, SchemaStep)]
    items = [pair for step in changes for pair in step.items]
    renamed = {new.table for old, new in items if old and new and old.table != new.table}
    losses = tuple(loss for step in changes for loss in _losses(step))
    tables = resource.schema().tables.keys()
    schema = SchemaFacts(
        tuple(net_changes(items)),
        losses,
        is_reset=bool(losses) and len(tables) > 1 and tables <= _emptied(changes),
        unchecked=tuple(it.collection for it in effect.counts if it.collection in renamed),
        untried=next((it.untried for it in changes if it.untried), None),
    )
    touched = [Touched(*old[:3]) for old, _ in items if old]
    filled = (batch for step in changes for batch in _filled(step))
    return facts_of_steps(resource, texts, steps, schema, touched, now, filled)


def _emptied(steps: Sequence[SchemaStep]) -> set[str]:
    """By the names that the tables had at the start."""
    first_names: dict[str, str] = {}
    emptied: set[str] = set()
    for step in steps:
        if isinstance(step, Alteration):
            was, now = (it.name for it in step.tables)
            first_names[now] = first_names.pop(was, was)
        elif isinstance(step, Reshaping):
            emptied.update(first_names.get(it, it) for it in step.emptied)
    return emptied


def _filled(step: SchemaStep) -> Iterator[Batch]:
    """The rows that a rebuild adds, and those where it puts a value in place of NULL."""
    if not isinstance(step, Reshaping):
        return
    for batch in filterfalse(is_lost, step.data.batches()):
        if old_columns := step.old_columns_in(batch):
            places = [
                at
                for at, (_, old, new) in enumerate(batch.changes)
                if not (old and new) or any(meaning(old[n]) != meaning(new[n]) for n in old_columns)
            ]
            if places:
                yield subset(batch, places)


def _losses(step: SchemaStep) -> Iterator[Loss]:
    counts = Counter[tuple[str, str]]()
    for batch in filter(is_lost, step.data.batches()):
        for _, old, new in batch.changes:
            if old and new:
                counts.update(
                    ("value", f"{batch.collection}.{name}")
                    for name, was, now in zip(batch.columns, old, new, strict=True)
                    if was is not None and meaning(was) != meaning(now)
                )
            else:
                counts["row", batch.collection] += 1
    return (Loss(f"{amount(n, noun)} of {name}", n) for (noun, name), n in counts.items())
