"""The checker's facts about a transaction: each table that it names, by its net changes."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from datetime import datetime

from .....domain.effect import ChangeCount, Effect
from .....domain.facts import Facts
from ..dialect import Dialect
from .inspection import Subject, facts_of_table
from .statement_target import StatementTarget

_DIRECT = ("INSERT", "REPLACE", "UPDATE", "DELETE", "MERGE")
_FILTERS_TRIED = 20
"""For each table, how many filters that look trivial are tried. After that its rows are counted."""


def facts_of_transaction(
    target: StatementTarget, texts: Sequence[str], effect: Effect, now: datetime
) -> Facts:
    counts = {count.collection: count for count in effect.counts}
    if not counts:
        return Facts(noun="rows")
    statements = [target.for_statement(text) for text in dict.fromkeys(texts)]
    direct = {it.table.name for it in statements if it.verb in _DIRECT and it.table} & counts.keys()
    indirect = _written_indirectly(target, statements, direct, effect)
    names = direct | indirect or set(counts)
    families = {name: _descendants(target, name, counts) for name in names}
    # A parent that loses rows comes before its children, however many more they lose.
    named = sorted(
        (counts[name] for name in counts if name in names),
        key=lambda it: (len(families[it.collection]) if it.deleted else -1, it.deleted, it.updated),
        reverse=True,
    )
    unclaimed = counts.keys() - names
    families[named[0].collection] |= unclaimed - set().union(*families.values())
    assigned = {
        name for text in dict.fromkeys(texts) for name in _assigned_in(text, target.dialect)
    }
    every = []
    for count in named:
        name, family = count.collection, families[count.collection]
        subject = Subject(count, family & unclaimed, family & names - {name}, assigned)
        unclaimed -= family
        unfiltered = _is_unfiltered(target, statements, count, is_indirect=name in indirect)
        every.append(replace(facts_of_table(target, subject, effect, now), unfiltered=unfiltered))
    return replace(every[0], others=tuple(every[1:]))


def _written_indirectly(
    target: StatementTarget, statements: Sequence[StatementTarget], direct: Set[str], effect: Effect
) -> set[str]:
    """Tables that a view, a function, a block or a CTE may have written for the statements."""
    counts = {count.collection: count for count in effect.counts}
    if any(it.may_write_elsewhere for it in statements):
        return set(counts)
    reached = set(direct).union(*(_descendants(target, name, counts) for name in direct))
    return {
        name
        for name in counts.keys() - reached
        if any(len(it.by_trigger) < len(it.changes) for it in effect.batches(name))
    }


def _assigned_in(text: str, dialect: Dialect) -> Iterator[str]:
    """The columns in its SET clauses, and perhaps others."""
    before, name = "", ""
    for token in dialect.tokens(text) if "=" in text else ():
        if token.keyword == "=" and before in ("set", ","):
            yield name.lower()
        before, name = name.lower(), token.value


def _descendants(target: StatementTarget, name: str, counts: dict[str, ChangeCount]) -> set[str]:
    """Among the tables that change."""
    reached, waiting = set[str](), [name]
    while waiting:
        children = {link.child for link in target.schema.referring_to(waiting.pop())}
        waiting += (found := children & counts.keys() - reached)
        reached |= found
    return reached


def _is_unfiltered(
    target: StatementTarget,
    statements: Sequence[StatementTarget],
    count: ChangeCount,
    *,
    is_indirect: bool,
) -> bool:
    name, hit = count.collection, count.updated + count.deleted
    table = target.schema.tables.get(name)
    suspects = [it for it in statements if it.may_be_unfiltered and it.table is table]
    if table is None:
        return False
    if (
        (is_indirect or len(suspects) > _FILTERS_TRIED)
        and hit
        and target.count_rows(table, hit + 1) <= hit
    ):
        return True
    return any(it.is_unfiltered(name, hit) for it in suspects[:_FILTERS_TRIED])
