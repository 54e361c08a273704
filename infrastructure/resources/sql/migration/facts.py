"""The checker's facts about a migration. What it loses is looked at as a delete's rows are."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from .....domain.effect import Batch, Effect
from .....domain.facts import Facts, Finding
from .....domain.operation import Operation
from .....domain.schema_change import SchemaFacts
from ....journal.packing import PackedEffect
from ..facts.naming import is_named_by
from ..facts.net_effect import facts_of_transaction
from ..facts.statement_target import StatementTarget
from ..resource import RelationalResource
from ..schema import Schema, Table
from .access import about_access
from .steps import DdlStep, Touched, is_lost


def facts_of_steps(
    resource: RelationalResource,
    texts: Sequence[str],
    steps: Sequence[DdlStep | Effect],
    schema: SchemaFacts,
    touched: Sequence[Touched],
    now: datetime,
    filled: Iterable[Batch] = (),
) -> Facts:
    """`texts` are its statements on rows, and `filled` what its DDL wrote in old columns.

    The database must be as it was before.
    """
    target = StatementTarget(resource, resource.DIALECT, Operation("transaction", {}))
    data = (it for step in steps if isinstance(step, DdlStep) for it in step.data.batches())
    rows = (it for step in steps if isinstance(step, Effect) for it in step.batches())

    def facts_of(said: Sequence[str], batches: Iterable[Batch]) -> Sequence[Facts]:
        part = PackedEffect.of(_as_they_were(batches, target.schema))
        facts = facts_of_transaction(target, said, part, now)
        return facts.of_each_collection if part.counts else ()

    lost = map(_without_findings_of_loss, facts_of([], filter(is_lost, data)))
    every = [*facts_of(texts, rows), *lost, *facts_of([], filled)]
    # A dropped column's own rows already say that it was an audit trail's.
    told = {(it.kind, it.source) for facts in every for it in facts.findings}
    unsaid = [it for it in touched if ("trail", it.table) not in told]
    every += about_access(steps, unsaid, target.schema)
    every += _protected(touched, resource.config.hints.protected, target.schema)
    main, *others = every or [Facts(noun="schema objects")]
    return replace(main, others=tuple(others), schema=schema)


def _without_findings_of_loss(facts: Facts) -> Facts:
    """The verdict names a loss once, from the schema's facts. DDL has no filter to judge."""
    findings = tuple(it for it in facts.findings if it.kind not in ("blanked", "shrunk"))
    return replace(facts, findings=findings, unfiltered=False, out_of=None)


def _as_they_were(batches: Iterable[Batch], schema: Schema[Table]) -> Iterator[Batch]:
    """The rows of tables that were there before, in the columns that they had."""
    for batch in batches:
        if (table := schema.tables.get(batch.collection)) is None:
            continue
        names = {it.name for it in table.columns}
        kept = [at for at, name in enumerate(batch.columns) if name in names]
        if len(kept) < len(batch.columns):
            changes = [
                (key, old and [old[at] for at in kept], new and [new[at] for at in kept])
                for key, old, new in batch.changes
            ]
            batch = replace(batch, columns=[batch.columns[at] for at in kept], changes=changes)
        yield batch


def _protected(
    touched: Sequence[Touched], globs: Sequence[str], schema: Schema[Table]
) -> list[Facts]:
    """Renaming a protected table or column would take it out of the settings' reach."""

    def names_of(it: Touched) -> list[str]:
        table = schema.tables.get(it.table) if it.kind == "table" else None
        columns = [f"{it.table}.{column.name}" for column in table.columns] if table else []
        return [it.name, it.table, *columns]

    names = {it.name for it in touched if any(is_named_by(globs, name) for name in names_of(it))}
    findings = tuple(Finding("protected", frozenset([name]), name) for name in sorted(names))
    return [Facts("schema objects", tuple(sorted(names)), findings)] if names else []
