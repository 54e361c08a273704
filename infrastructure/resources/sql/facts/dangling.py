"""Finds the rows that would be left referring to nothing, with no foreign key to say so."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress

from .....domain.effect import Batch
from .....domain.errors import InvalidOperation
from .....domain.facts import Finding
from ..keys import key_text
from ..schema import ForeignKey, Table
from .links import UNDECLARED, likely_links, referring_counts, typed_links
from .naming import words_in
from .statement_target import StatementTarget

_MOST_REPOINTED = 1_000
"""An update of more rows needs review for its size alone."""
_STANDS_FOR_NONE = ("0", "-1", "")


def left_dangling(
    target: StatementTarget,
    table: Table,
    keys: Sequence[str],
    changes_in: Callable[[str], Iterable[Batch]],
    spared: Collection[str] = (),
) -> list[Finding]:
    """Those that refer to these keys now, less the ones that the action moves or deletes."""
    findings, schema = [], target.schema
    plain = [(link, "TRUE") for link in likely_links(schema, table)]
    for link, only in (*plain, *typed_links(schema, table)) if keys else ():
        if link.child in spared:
            continue
        with suppress(InvalidOperation):  # The two columns' types have nothing in common.
            left = referring_counts(target.db, schema.tables[link.child], link, keys, only)
            left.update(_gained(changes_in(link.child), link.columns[0], set(keys)))
            if linked := frozenset(key for key in keys if left[key] > 0):
                findings.append(Finding("linked", linked, link.child))
    return findings


def old_keys(batches: Iterable[Batch], table: Callable[[], Table | None]) -> list[str]:
    """The keys that updates give up for others. A change is listed under its old key."""
    found = []
    for batch in batches:
        for key, before, after in batch.changes:
            if not (before and after):
                continue
            # Most rows are cleared without the schema: no changed cell held the key.
            cells = zip(batch.columns, before, after, strict=True)
            moved = tuple(it for it, old, new in cells if old != new and key_text([old]) == key)
            if moved and (shape := table()) and len(shape.key) == 1 and shape.key[0] in moved:
                found.append(key)
    return found


def misdirected(
    target: StatementTarget, name: str, changes_in: Callable[[str], Iterable[Batch]]
) -> list[Finding]:
    """Updated rows that referred to a row of another table, and now name one that is not there."""
    batch, findings = next(iter(changes_in(name))), []
    updates = [(key, old, new) for key, old, new in batch.changes[:_MOST_REPOINTED] if old and new]
    for at, column in enumerate(batch.columns):
        if not words_in(column).endswith(("id", "parent")):
            continue
        moves = {
            key: (key_text([old[at]]), key_text([new[at]]))
            for key, old, new in updates
            if old[at] != new[at] and None not in (old[at], new[at])
        }
        if not moves or not (parents := _parents_of(target, name, column)):
            continue
        there: set[str] = set()
        for parent in parents:
            itself = ForeignKey(parent.name, parent.key, parent.name, parent.key, UNDECLARED)
            with suppress(InvalidOperation):
                keys = sorted({key for pair in moves.values() for key in pair})
                there |= referring_counts(target.db, parent, itself, keys).keys()
            there |= _gained(changes_in(parent.name), parent.key[0], set(keys)).keys()
        lost = frozenset(
            key
            for key, (old, new) in moves.items()
            if old in there and new not in there and new not in _STANDS_FOR_NONE
        )
        if lost:
            detail = f"names no row of {parents[0].name}"
            findings.append(Finding("misdirected", lost, f"{name}.{column}", detail=detail))
    return findings


def _parents_of(target: StatementTarget, name: str, column: str) -> list[Table]:
    schema = target.schema
    child = schema.tables.get(name)
    if child is None or any(column in link.columns for link in child.foreign_keys):
        return []
    return [
        parent
        for parent in schema.tables.values()
        if any(it.columns == (column,) for it in likely_links(schema, parent, [child]))
    ]


def _gained(batches: Iterable[Batch], column: str, keys: set[str]) -> Counter[str]:
    """For each key, the references that the changes add, less those that they remove."""
    gained = Counter[str]()
    for batch in (it for it in batches if column in it.columns):
        at = batch.columns.index(column)
        for _, before, after in batch.changes:
            for image, by in ((before, -1), (after, 1)):
                if image and image[at] is not None and (key := key_text([image[at]])) in keys:
                    gained[key] += by
    return gained
