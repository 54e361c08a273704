"""Finds the rows that would be left referring to a deleted one, with no foreign key to say so."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress

from .....domain.effect import Batch
from .....domain.errors import InvalidOperation
from .....domain.facts import Finding
from ..keys import key_text
from ..schema import Table
from .links import referring_counts, undeclared_links
from .statement_target import StatementTarget


def left_dangling(
    target: StatementTarget,
    table: Table,
    keys: Sequence[str],
    changes_in: Callable[[str], Iterable[Batch]],
    spared: Collection[str] = (),
) -> list[Finding]:
    """Those that refer to these keys now, less the ones that the action moves or deletes."""
    findings = []
    for link in undeclared_links(target.schema, table):
        if link.child in spared:
            continue
        with suppress(InvalidOperation):  # The two columns' types have nothing in common.
            left = referring_counts(target.db, target.schema.tables[link.child], link, keys)
            left.update(_gained(changes_in(link.child), link.columns[0], set(keys)))
            if linked := frozenset(key for key in keys if left[key] > 0):
                findings.append(Finding("linked", linked, link.child))
    return findings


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
