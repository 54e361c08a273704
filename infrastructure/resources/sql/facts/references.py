"""Finds the references that an action writes and that lead nowhere, or round in a circle."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from .....domain.effect import Batch, Cell, Change
from .....domain.errors import InvalidOperation
from .....domain.facts import Finding
from ..keys import key_text
from ..operations import Statement
from ..schema import ForeignKey, Table, quote
from .links import address_links, likely_links, may_refer, referring_rows
from .naming import words_in
from .statement_target import StatementTarget

ChangesIn = Callable[[str], Iterable[Batch]]
Moves = dict[str, tuple[str | None, str]]
"""For each row's key, what it referred to and what it refers to now."""

_MOST_ROWS = 1_000
"""An action on more needs review for its size alone."""
_SAMPLE = 20
_DEEPEST = 30
_STANDS_FOR_NONE = ("0", "-1", "")


def misdirected(target: StatementTarget, name: str, changes_in: ChangesIn) -> list[Finding]:
    batch, findings = next(iter(changes_in(name))), []
    for at, column in enumerate(batch.columns):
        moves = _moves(batch.changes[:_MOST_ROWS], at) if may_refer(column) else {}
        if not moves or (table := target.schema.tables.get(name)) is None:
            continue
        declared = [it for it in table.foreign_keys if column in it.columns]
        links = declared or [*_guessed(target, table, column)]
        links, source = [it for it in links if len(it.columns) == 1], f"{name}.{column}"
        with suppress(InvalidOperation):  # The two columns' types have nothing in common.
            if links and not (declared and table.enforces_references):
                lost = _leading_nowhere(target, links, moves, changes_in)
                detail = f"names no row of {links[0].parent}"
                findings.append(Finding("misdirected", lost, source, detail=detail))
            for link in (it for it in links if it.parent == name):
                circling = _circling(target, table, link, moves)
                findings.append(Finding("misdirected", circling, source, detail="goes in a circle"))
    return [it for it in findings if it.keys]


def _moves(changes: Sequence[Change], at: int) -> Moves:
    moves: Moves = {}
    for key, before, after in changes:
        old, new = _text(before[at]) if before else None, _text(after[at]) if after else None
        if new is not None and new != old and new not in _STANDS_FOR_NONE:
            moves[key] = old, new
    return moves


def _guessed(target: StatementTarget, child: Table, column: str) -> Iterator[ForeignKey]:
    schema, words = target.schema, words_in(column).replace(" ", "")
    for parent in schema.tables.values():
        links = address_links(parent, [child])
        # The full test is slow on hundreds of tables, and few of them could pass it.
        if parent is child or words_in(parent.name).rpartition(" ")[2][:3] in words:
            links += likely_links(schema, parent, [child])
        yield from (it for it in links if it.columns == (column,))


def _leading_nowhere(
    target: StatementTarget, links: Sequence[ForeignKey], moves: Moves, changes_in: ChangesIn
) -> frozenset[str]:
    """A name can mislead, so the column's earlier values must show that it is such a link."""
    there = _present(target, links, {it for pair in moves.values() for it in pair if it})
    for link in links:
        for batch in changes_in(link.parent):
            if link.parent_columns[0] in batch.columns:
                at = batch.columns.index(link.parent_columns[0])
                there.update(key_text([new[at]]) for _, _, new in batch.changes[:_MOST_ROWS] if new)
    is_an_address = links[0].parent_columns != target.schema.tables[links[0].parent].key
    lost = {
        key: old
        for key, (old, new) in moves.items()
        if new not in there and (not is_an_address or _is_local(new))
    }
    is_a_link = None in lost.values() and _others_lead_somewhere(target, links)
    return frozenset(
        key for key, old in lost.items() if (is_a_link if old is None else old in there)
    )


def _others_lead_somewhere(target: StatementTarget, links: Sequence[ForeignKey]) -> bool:
    table, column = target.schema.tables[links[0].child], quote(links[0].columns[0])
    rows = target.db.select(Statement(f"SELECT {column} FROM {table.sql_name} LIMIT {_SAMPLE}"))
    values = {_text(cell) or "" for (cell,) in rows}.difference(_STANDS_FOR_NONE)
    return bool(values) and values <= _present(target, links, values)


def _present(
    target: StatementTarget, links: Sequence[ForeignKey], keys: Collection[str]
) -> set[str]:
    found = set[str]()
    for link in links:
        parent, own = target.schema.tables[link.parent], replace(link, columns=link.parent_columns)
        rows = referring_rows(target.db, parent, own, ([it] for it in keys), own.columns, len(keys))
        found.update(map(key_text, rows))
    return found


def _circling(
    target: StatementTarget, table: Table, link: ForeignKey, moves: Moves
) -> frozenset[str]:
    """The rows that would be their own ancestors. One that is its own parent marks the top."""
    if link.parent_columns != table.key or target.verb == "INSERT":
        return frozenset()
    above: dict[str, str | None] = {key: new for key, (_, new) in moves.items()}
    reached = {key: new for key, (_, new) in moves.items() if new != key}
    by_key, circling = replace(link, columns=table.key), set[str]()
    for _ in range(_DEEPEST):
        unknown = [[it] for it in set(reached.values()) - above.keys()]
        wanted = *table.key, *link.columns
        for key, up in referring_rows(target.db, table, by_key, unknown, wanted, len(unknown)):
            above[key_text([key])] = _text(up)
        circling.update(key for key, at in reached.items() if above.get(at) == key)
        reached = {
            k: up for k, at in reached.items() if (up := above.get(at)) and up not in (k, at)
        }
    return frozenset(circling)


def _is_local(address: str) -> bool:
    return address.startswith("/") and not address.startswith("//") and not {*"?#"} & {*address}


def _text(cell: Cell) -> str | None:
    return None if cell is None else key_text([cell])
