"""Finds the rows that would be left referring to nothing, with no foreign key to say so."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress

from .....domain.effect import Batch
from .....domain.errors import InvalidOperation
from .....domain.facts import Finding
from ..keys import key_text
from ..schema import Table
from .links import address_links, is_an_address, likely_links, referring_counts, typed_links
from .statement_target import StatementTarget


def left_dangling(
    target: StatementTarget,
    table: Table,
    keys: Sequence[str],
    changes_in: Callable[[str], Iterable[Batch]],
    spared: Collection[str] = (),
) -> list[Finding]:
    """Those that refer to these keys now, less the ones that the action moves or deletes."""
    findings, schema = [], target.schema
    unenforced = (
        it
        for it in schema.referring_to(table.name)
        if not schema.tables[it.child].enforces_references
        and it.parent_columns == table.key
        and len(table.key) == 1
    )
    plain = [(link, "TRUE") for link in (*likely_links(schema, table), *unenforced)]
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


def left_without_a_page(
    target: StatementTarget, name: str, changes_in: Callable[[str], Iterable[Batch]]
) -> list[Finding]:
    """Pages that lose their address while a redirect or a menu still leads there."""
    batch, findings = next(iter(changes_in(name))), []
    if not any(map(is_an_address, batch.columns)) or name not in target.schema.tables:
        return []
    tables = target.schema.tables
    for link in address_links(tables[name], tables.values()):
        at = batch.columns.index(link.parent_columns[0])
        given_up = {
            str(old[at]): key
            for key, old, new in batch.changes
            if old and old[at] and not (new and new[at] == old[at])
        }
        with suppress(InvalidOperation):
            left = referring_counts(target.db, tables[link.child], link, [*given_up])
            left.update(_gained(changes_in(link.child), link.columns[0], set(given_up)))
            # A new redirect from the old address keeps the links to it working.
            added = (new for it in changes_in(link.child) for _, old, new in it.changes if not old)
            kept = given_up.keys() & (cell for row in added for cell in row or ())
            keys = frozenset(key for it, key in given_up.items() if left[it] > 0 and it not in kept)
            findings += [Finding("linked", keys, link.child)] if keys else []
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
