"""What a migration does to access and to audit trails, which its rows' old columns don't show."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from .....domain.effect import Batch, Effect
from .....domain.facts import Facts, Finding, FindingKind
from ..facts.access import access_in
from ..facts.naming import is_audit_trail
from ..schema import Schema, Table
from .steps import DdlStep, Touched

_DEFAULT = re.compile(r"\bDEFAULT[\s('\"]+([^\s)'\":]+)", re.IGNORECASE)

Found = Iterator[tuple[FindingKind, str]]
"""Kinds of finding, each with the name of a table or a column."""


def about_access(
    steps: Sequence[DdlStep | Effect], touched: Sequence[Touched], schema: Schema[Table]
) -> list[Facts]:
    found = [*_redefined(touched, schema)]
    for step in steps:
        if isinstance(step, DdlStep):
            found += _granted_by_default(step.as_batch(), schema)
        else:
            found += (it for batch in step.batches() for it in _granted_in_rows(batch, schema))
    names = defaultdict[str, set[FindingKind]](set)
    for kind, name in found:
        names[name].add(kind)
    findings = (Finding(kind, frozenset([it]), it) for it in names for kind in sorted(names[it]))
    return [Facts("schema objects", tuple(names), tuple(findings))] if names else []


def _redefined(touched: Sequence[Touched], schema: Schema[Table]) -> Found:
    """Under another name no rule would know it, and a new default applies to every new row."""
    for it in touched:
        if it.kind not in ("table", "column") or not (table := schema.tables.get(it.table)):
            continue
        columns = tuple(table.stored)
        if it.kind == "column" and it.name.removeprefix(f"{table.name}.") not in columns:
            continue
        if is_audit_trail(table.name, columns):
            yield "trail", it.name
        elif access := access_in(table.name, columns):
            roles = access.roles if access.of_people else ()
            decisive = {source for _, source in (*access.flags, *roles, *access.credentials)}
            if it.name in decisive or (it.kind == "table" and access.rows_are):
                yield "access", it.name


def _granted_by_default(objects: Batch, schema: Schema[Table]) -> Found:
    """A new column gives its default to everyone who is in the table."""
    for _, old, new in objects.changes:
        if old or not new or new[0] != "column" or not (table := schema.tables.get(str(new[2]))):
            continue
        column = str(new[1]).removeprefix(f"{table.name}.")
        default, access = _DEFAULT.search(str(new[3])), access_in(table.name, (column,))
        if default and access:
            yield from (it for it in access.marks(None, [default[1]]) if it[1] == new[1])


def _granted_in_rows(batch: Batch, schema: Schema[Table]) -> Found:
    """Through columns that the same migration adds or renames."""
    table = schema.tables.get(batch.collection)
    if table and (access := access_in(table.name, tuple(batch.columns))):
        added = {f"{table.name}.{it}" for it in batch.columns if it not in table.stored}
        marks = (it for _, old, new in batch.changes if added for it in access.marks(old, new))
        yield from {it for it in marks if it[0] == "privilege" and it[1] in added}
