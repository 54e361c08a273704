"""What a migration's steps show of the schema, for the checker."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime

from .....application.ports.rewrite import Written
from .....domain.effect import HOLDS, Effect
from .....domain.facts import Facts
from .....domain.rules.concern import amount
from .....domain.schema_change import Loss, SchemaFacts
from ...sql.migration.facts import facts_of_steps
from ...sql.migration.steps import Touched, is_lost, steps_of
from ...sql.resource import RelationalResource
from .objects import Pair
from .steps import SchemaStep, net_changes


def facts_of_migration(
    resource: RelationalResource, texts: Sequence[str], effect: Effect, now: datetime
) -> Facts:
    steps = steps_of(Written(effect), SchemaStep.read)
    changes = [it for it in steps if isinstance(it, SchemaStep)]
    pairs = [pair for step in changes for pair in step.pairs]
    renamed = {new.place for old, new in pairs if old and new and old.place != new.place}
    schema = SchemaFacts(
        tuple(net_changes(pairs)),
        tuple(loss for step in changes for loss in _losses(step)),
        is_reset=_is_reset(pairs),
        unchecked=tuple(it.collection for it in effect.counts if it.collection in renamed),
        untried=next((it.untried for it in changes if it.untried), None),
    )
    touched = [Touched(it.kind, it.name, it.place) for it, _ in pairs if it and not it.is_hidden]
    return facts_of_steps(resource, texts, steps, schema, touched, now)


def _losses(step: SchemaStep) -> Iterator[Loss]:
    counts = Counter[str]()
    for batch in filter(is_lost, step.data.batches()):
        counts[batch.layout[HOLDS]] += len(batch.changes)
    for path, count in counts.items():
        old, new = next((old, new) for old, new in step.pairs if old and old.path == path)
        if old.kind == "table":
            yield Loss(f"{amount(count, 'row')} of {old.name}", count)
        else:
            changed = f", which the type {new.type} changes" if new else ""
            yield Loss(f"{amount(count, 'value')} of {old.name}{changed}", count)


def _is_reset(pairs: Sequence[Pair]) -> bool:
    dropped = [old for old, new in pairs if old and not new]
    schemas = {it.own_name for it in dropped if it.kind == "schema"}
    return any(it.space in schemas for it in dropped)
