"""Tells a group that gives its members rights from one that is only a list of them."""

from dataclasses import replace

from .....domain.effect import Effect
from .....domain.facts import Finding
from ..keys import key_text
from .access import gives_rights_to_groups, names_a_power
from .links import referring_counts, referring_rows
from .statement_target import StatementTarget

_MOST_ROWS = 1_000


def without_plain_groups(
    target: StatementTarget, finding: Finding, name: str, effect: Effect
) -> Finding:
    """Joining is no privilege where groups have permissions, and this one has none.

    Code can still test for a group by its name, so one that is named as a power counts.
    """
    if (finding.kind, finding.source) != ("privilege", name) or name not in target.schema.tables:
        return finding
    schema, batch = target.schema, next(effect.batches(name))
    changed = {it.collection for it in effect.counts}
    for link in schema.tables[name].foreign_keys:
        rights = [it for it in schema.referring_to(link.parent) if gives_rights_to_groups(it.child)]
        groups = schema.tables.get(link.parent)
        if not (rights and groups and len(link.columns) == 1) or not changed.isdisjoint(
            (link.parent, *(it.child for it in rights))
        ):
            continue
        at, changes = batch.columns.index(link.columns[0]), batch.changes[:_MOST_ROWS]
        joined = {key: new[at] for key, old, new in changes if new and not old}
        by_key, place = replace(link, columns=link.parent_columns), groups.stored.index
        wanted = ([it] for it in joined.values())
        rows = referring_rows(target.db, groups, by_key, wanted, groups.stored, len(joined))
        plain = {
            key_text([row[place(link.parent_columns[0])]])
            for row in rows
            if not any(map(names_a_power, row))
        }
        for it in rights:
            plain -= referring_counts(target.db, schema.tables[it.child], it, [*plain]).keys()
        cleared = {key for key, group in joined.items() if key_text([group]) in plain}
        return replace(finding, keys=finding.keys - cleared)
    return finding
