"""The checker's facts about a transaction: each table that it names, by its net changes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import pairwise

from .....domain.effect import ChangeCount, Effect
from .....domain.facts import Facts
from .....domain.operation import Operation
from ..dialect import Dialect, Token
from ..transactions.script import Script
from .inspection import Subject, facts_of_table
from .statement_target import StatementTarget

_BEFORE_A_TARGET = ("update", "into", "from", "only", ".", "ignore", "replace", "abort", "fail")
_FILTERS_TRIED = 20
"""For each table, how many filters that look trivial are tried. After that its rows are counted."""


def facts_of_transaction(
    target: StatementTarget, script: Script, effect: Effect, now: datetime
) -> Facts:
    counts = {count.collection: count for count in effect.counts}
    if not counts:
        return Facts(noun="rows")
    texts = list(dict.fromkeys(step.statement.text for step in script.steps if step.kind == "rows"))
    written, assigned = set[str](), set[str]()
    for text in texts:
        _note_names(_tokens_of(text, target.dialect), written, assigned)
    named = [it for it in counts.values() if it.collection.rpartition(".")[2].lower() in written]
    named = sorted(
        named or counts.values(), key=lambda it: _importance(target, it, counts), reverse=True
    )
    names = {it.collection for it in named}
    unclaimed = counts.keys() - names
    families = {name: _descendants(target, name, counts) for name in names}
    families[named[0].collection] |= unclaimed - set().union(*families.values())
    statements = [target.for_operation(Operation("sql", {"statement": text})) for text in texts]
    every = []
    for count in named:
        name, family = count.collection, families[count.collection]
        subject = Subject(count, family & unclaimed, family & names - {name}, assigned)
        unclaimed -= family
        facts = facts_of_table(target, subject, effect, now)
        every.append(replace(facts, unfiltered=_is_unfiltered(statements, count)))
    return replace(every[0], others=tuple(every[1:]))


def _tokens_of(text: str, dialect: Dialect) -> Iterator[Token]:
    tokens = dialect.tokens(text)
    first = next(tokens)
    yield first
    for token in tokens:
        is_block = first.keyword == "do" and token.kind == "literal"
        yield from dialect.tokens(token.strings()[0]) if is_block else [token]


def _note_names(tokens: Iterator[Token], written: set[str], assigned: set[str]) -> None:
    """Finding a table too many does no harm: only those that change are looked for."""
    may_be_set = None
    for before, token in pairwise(tokens):
        if token.keyword == "=" and may_be_set:
            assigned.add(may_be_set)
        may_be_set = token.value.lower() if before.keyword in ("set", ",") else None
        if before.keyword in _BEFORE_A_TARGET:
            written.add(token.value.lower())


def _importance(
    target: StatementTarget, count: ChangeCount, counts: dict[str, ChangeCount]
) -> tuple[int, ...]:
    """A parent that loses rows comes before its children, however many more they lose."""
    family = len(_descendants(target, count.collection, counts)) if count.deleted else -1
    return family, count.deleted, count.updated


def _descendants(target: StatementTarget, name: str, counts: dict[str, ChangeCount]) -> set[str]:
    """Among the tables that change."""
    reached, waiting = set[str](), [name]
    while waiting:
        children = {link.child for link in target.schema.referring_to(waiting.pop())}
        waiting += (found := children & counts.keys() - reached)
        reached |= found
    return reached


def _is_unfiltered(statements: Sequence[StatementTarget], count: ChangeCount) -> bool:
    name, hit = count.collection, count.updated + count.deleted
    suspects = [
        it for it in statements if it.may_be_unfiltered and it.table and it.table.name == name
    ]
    if len(suspects) > _FILTERS_TRIED and hit and (table := suspects[0].table):
        return suspects[0].count_rows(table, hit + 1) <= hit
    return any(it.is_unfiltered(name, hit) for it in suspects)
