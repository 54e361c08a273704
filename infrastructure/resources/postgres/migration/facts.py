"""The checker's facts about a migration. What it loses is looked at as a delete's rows are."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from fnmatch import fnmatchcase

from .....application.ports.rewrite import Written
from .....domain.effect import Batch, Effect
from .....domain.facts import Facts, Finding
from .....domain.operation import Operation
from .....domain.rules.concern import amount
from .....domain.schema_change import Loss, SchemaFacts
from ....journal.packing import PackedEffect
from ...sql.dialect import POSTGRES
from ...sql.facts.net_effect import facts_of_transaction
from ...sql.facts.statement_target import StatementTarget
from ...sql.resource import RelationalResource
from ...sql.schema import Schema, Table
from .objects import Pair
from .steps import HOLDS, SchemaStep, is_lost, net_changes, steps_of


def facts_of_migration(
    resource: RelationalResource, texts: Sequence[str], effect: Effect, now: datetime
) -> Facts:
    """`texts` are its statements on rows. The database must be as it was before."""
    target = StatementTarget(resource, POSTGRES, Operation("transaction", {}))
    steps = steps_of(Written(effect))
    changes = [it for it in steps if isinstance(it, SchemaStep)]
    pairs = [pair for step in changes for pair in step.pairs]
    losses = PackedEffect.of(it for step in changes for it in step.data.batches() if is_lost(it))
    rows = (it for step in steps if isinstance(step, Effect) for it in step.batches())
    known = PackedEffect.of(_as_they_were(rows, target.schema))
    every = [
        it
        for said, part in ((texts, known), ([], losses))
        if part.counts
        for it in facts_of_transaction(target, said, part, now).of_each_collection
    ]
    renamed = {new.place for old, new in pairs if old and new and old.place != new.place}
    schema = SchemaFacts(
        tuple(net_changes(pairs)),
        tuple(
            _loss(step, batch)
            for step in changes
            for batch in _first_of_each(step)
            if is_lost(batch)
        ),
        is_reset=_is_reset(pairs),
        unchecked=tuple(it.collection for it in effect.counts if it.collection in renamed),
        untried=next((it.untried for it in changes if it.untried), None),
    )
    every += _protected(pairs, resource.config.hints.protected)
    main, *others = every or [Facts(noun="schema objects")]
    return replace(main, others=tuple(others), schema=schema)


def _first_of_each(step: SchemaStep) -> list[Batch]:
    found: dict[str, Batch] = {}
    for batch in step.data.batches():
        found.setdefault(batch.layout[HOLDS], batch)
    return list(found.values())


def _loss(step: SchemaStep, batch: Batch) -> Loss:
    path = batch.layout[HOLDS]
    count = sum(len(it.changes) for it in step.data_of(path))
    old, new = next((old, new) for old, new in step.pairs if old and old.path == path)
    if old.kind == "table":
        return Loss(f"{amount(count, 'row')} of {old.name}", count)
    changed = f", which the type {new.type} changes" if new else ""
    return Loss(f"{amount(count, 'value')} of {old.name}{changed}", count)


def _is_reset(pairs: Sequence[Pair]) -> bool:
    dropped = [old for old, new in pairs if old and not new]
    schemas = {it.own_name for it in dropped if it.kind == "schema"}
    return any(it.space in schemas for it in dropped)


def _as_they_were(batches: Iterator[Batch], schema: Schema[Table]) -> Iterator[Batch]:
    """The rows of tables that were there before, in the columns that they had."""
    for batch in batches:
        if table := schema.tables.get(batch.collection):
            names = {it.name for it in table.columns}
            kept = [at for at, name in enumerate(batch.columns) if name in names]
            changes = [
                (key, old and [old[at] for at in kept], new and [new[at] for at in kept])
                for key, old, new in batch.changes
            ]
            yield replace(batch, columns=[batch.columns[at] for at in kept], changes=changes)


def _protected(pairs: Sequence[Pair], globs: Sequence[str]) -> list[Facts]:
    """Renaming a protected table or column would take it out of the settings' reach."""
    names = {
        old.name
        for old, _ in pairs
        if old and not old.is_hidden
        for glob in map(str.lower, globs)
        if fnmatchcase(old.name.lower(), glob)
        or fnmatchcase(old.place.lower(), glob)
        or (old.kind == "table" and glob.startswith(f"{old.name.lower()}."))
    }
    findings = tuple(Finding("protected", frozenset([name]), name) for name in sorted(names))
    return [Facts("schema objects", tuple(sorted(names)), findings)] if names else []
