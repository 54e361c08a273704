"""Gathers the checker's facts about an operation on a database, from its effect and the schema."""

from collections.abc import Callable, Collection, Iterable, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import islice

from .....domain.effect import Batch, Change, ChangeCount, Effect
from .....domain.errors import InvalidOperation, TooLarge
from .....domain.facts import Facts, Finding
from ..schema import ForeignKey, Table
from .access import access_in
from .archiving import archive_column
from .comparisons import last_loaded, outliers
from .dangling import left_dangling, left_without_a_page, old_keys
from .evidence import Reader, columns_set_to_one_value
from .forecast import forecast
from .links import likely_links
from .memberships import without_plain_groups
from .references import misdirected
from .statement_target import StatementTarget
from .tracing import MAX_TARGETS, Trace

_FEWEST_FOR_A_WHOLE = 3
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Subject:
    """A table that an operation names, and the other tables whose changes it has caused."""

    count: ChangeCount
    related: Set[str]
    named_children: Set[str] = frozenset()
    """Their rows have facts of their own. Here it only matters whether they lose a link."""
    assigned: Set[str] = frozenset()
    """The columns that a transaction's statements set, in lower case."""


def facts_of_effect(target: StatementTarget, effect: Effect, now: datetime) -> Facts:
    counts = {count.collection: count for count in effect.counts}
    if not counts:
        name = target.table.name if target.table else "rows"
        return Facts(noun=name, unfiltered=target.is_unfiltered(name, 0))
    named = target.table_among(counts)
    main = counts[named] if named else max(counts.values(), key=_weight)
    name, only_deletes = main.collection, target.verb == "DELETE" and main.deleted > 0
    subject = Subject(main, counts.keys() - {name})
    facts = facts_of_table(target, subject, effect, now, target.named_among if named else None)
    facts = replace(facts, unfiltered=target.is_unfiltered(name, main.updated + main.deleted))
    # Behind a view or a search path, the rows may be in another table than the one named.
    is_elsewhere = not target.table or target.table.name != name
    if is_elsewhere or facts.unlisted or (len(facts.targets) == 1 and not only_deletes):
        return facts
    facts = replace(facts, can_narrow=target.can_narrow)
    return _with_archiving(target, facts) if only_deletes else facts


def facts_of_table(
    target: StatementTarget,
    subject: Subject,
    effect: Effect,
    now: datetime,
    named_among: Callable[[Sequence[str]], list[str]] | None = None,
) -> Facts:
    main, name = subject.count, subject.count.collection
    only_deletes = target.verb == "DELETE" and main.deleted > 0

    def could_be_target(change: Change) -> bool:
        return change[2] is None or not only_deletes

    changes = (change for batch in effect.batches(name) for change in batch.changes)
    keys = [change[0] for change in islice(filter(could_be_target, changes), MAX_TARGETS)]
    unlisted = (main.deleted if only_deletes else main.total) - len(keys)
    if named_among and not unlisted:
        keys = named_among(keys) or keys
    listed = frozenset(keys)

    def is_target(change: Change) -> bool | None:
        if could_be_target(change) and change[0] in listed:
            return True
        return None if unlisted and could_be_target(change) else False

    family = {name, *subject.related, *subject.named_children}
    counts = [count for count in effect.counts if count.collection in family]
    losing_rows = [count.collection for count in counts if count.deleted]
    # One updated row, with at most a trigger's inserts beside it, is read without the schema.
    is_simple = not losing_rows and sum(it.updated for it in counts) <= len(keys)
    links = [] if is_simple else _links(target, name, family)
    batches = (batch for count in counts for batch in effect.batches(count.collection))
    findings = _findings(target, batches, subject, is_target, links, losing_rows, now)
    if main.deleted and name in target.schema.tables and target.verb in ("DELETE", "TRANSACTION"):
        gone = keys if only_deletes else _deleted_among(effect.batches(name), listed)
        findings += left_dangling(target, target.schema.tables[name], gone, effect.batches)
    if main.updated and not only_deletes and not unlisted:
        table = partial(_table_named, target, name)
        if (rekeyed := old_keys(effect.batches(name), table)) and (shape := table()):
            findings += left_dangling(target, shape, rekeyed, effect.batches)
    if main.updated or main.deleted:
        findings += left_without_a_page(target, name, effect.batches)
    if main.updated or main.inserted:
        findings += misdirected(target, name, effect.batches)
        findings += outliers(target, next(effect.batches(name)))
    if main.inserted:
        findings = [without_plain_groups(target, it, name, effect) for it in findings]
    if main.updated > 1 and not only_deletes:
        emptied = {it.source for it in findings if it.kind == "blanked"}
        sources = {
            f"{name}.{it}" for it in columns_set_to_one_value(next(effect.batches(name)))
        } - emptied
        findings += [Finding("blanked", listed, it, unlisted) for it in sorted(sources)]
    return Facts(
        noun=name,
        targets=tuple(keys),
        unlisted=unlisted,
        findings=tuple(findings),
        unit="row",
        out_of=_size_if_wholly_hit(target, main),
    )


def facts_without_effect(target: StatementTarget, now: datetime) -> Facts:
    """The action is blocked whatever these say, so a read that fails only costs detail."""
    table, outline = target.table, target.outline
    if table is None:
        return Facts(noun="rows")
    facts = Facts(noun=table.name, reads=(table.name,))
    with suppress(InvalidOperation, TooLarge):
        if target.verb == "DELETE" and table.key:
            return _of_stopped_delete(target, table, now)
        if outline and outline.one_table and target.verb in ("TRUNCATE", "DROP"):
            facts = replace(facts, gentler="delete_rows" if target.verb == "TRUNCATE" else None)
            facts = replace(facts, unfiltered=True, unlisted=target.count_rows(table, 2**62))
    return facts


def _of_stopped_delete(target: StatementTarget, table: Table, now: datetime) -> Facts:
    seen = forecast(
        target.db, target.schema, table, lambda c: target.named_rows(table, c, MAX_TARGETS + 1)
    )
    if len(seen.targets) > MAX_TARGETS:
        return Facts(noun=table.name, unlisted=len(seen.targets), reads=("*",))
    listed, names = set(seen.targets), {batch.collection for batch in seen.batches}
    losing_rows = {b.collection for b in seen.batches if b.changes and b.changes[0][2] is None}

    def is_target(change: Change) -> bool:
        return change[2] is None and change[0] in listed

    links = _links(target, table.name, names)
    subject = Subject(ChangeCount(collection=table.name), names - {table.name})
    findings = _findings(target, seen.batches, subject, is_target, links, losing_rows, now)
    findings += left_dangling(target, table, seen.targets, lambda _: (), spared=losing_rows)
    facts = Facts(
        noun=table.name,
        targets=seen.targets,
        findings=tuple(findings),
        unfiltered=target.is_unfiltered(table.name, len(listed)),
        can_narrow=seen.is_whole and target.can_narrow,
        reads=("*",) if target.outline and target.outline.reads_elsewhere else (table.name,),
    )
    return _with_archiving(target, facts)


def _table_named(target: StatementTarget, name: str) -> Table | None:
    return target.schema.tables.get(name)


def _last_loaded(target: StatementTarget, name: str, column: str) -> datetime | None:
    return last_loaded(target, target.schema.tables[name], column)


def _size_if_wholly_hit(target: StatementTarget, count: ChangeCount) -> int | None:
    """Archiving loses nothing. The count stops just past the rows that are hit, so it is cheap."""
    hit = count.updated + count.deleted
    if hit < 2 or target.operation.name == "archive":
        return None
    if (table := _table_named(target, count.collection)) is None:
        return None
    # Two rows out of two is often chance. If they are logins, it can lock everyone out.
    access = access_in(table.name, tuple(table.stored))
    if hit < _FEWEST_FOR_A_WHOLE and not (access and access.credentials and access.sign_ins):
        return None
    most = int(hit / _NEARLY_ALL)
    size = target.count_rows(table, most + 1)
    return size if hit <= size <= most else None


def _weight(count: ChangeCount) -> tuple[int, int]:
    return count.deleted, count.updated


def _links(target: StatementTarget, main: str, names: Collection[str]) -> list[ForeignKey]:
    tables = target.schema.tables
    links = [link for name in names if name in tables for link in tables[name].foreign_keys]
    if main in tables and len(names) > 1:
        links += likely_links(target.schema, tables[main])
    return [link for link in links if link.parent in names and link.child in names]


def _findings(
    target: StatementTarget,
    batches: Iterable[Batch],
    subject: Subject,
    is_target: Callable[[Change], bool | None],
    links: Sequence[ForeignKey],
    losing_rows: Collection[str],
    now: datetime,
) -> list[Finding]:
    trace, readers = Trace(), dict[tuple[str, ...], Reader]()
    for batch in batches:
        name, shape = batch.collection, (batch.collection, *batch.columns)
        if shape not in readers:
            readers[shape] = Reader(
                name,
                batch.columns,
                partial(_table_named, target, name),
                links,
                losing_rows,
                target.db.config,
                now,
                subject.assigned,
                partial(_last_loaded, target, name),
            )
        if name in subject.named_children:
            readers[shape].read_links(batch, trace)
        else:
            is_main = name == subject.count.collection
            readers[shape].read(batch, trace, is_target if is_main else lambda _: False)
    details = {mark: words for it in readers.values() for mark, words in it.details.items()}
    # A named child's link that leads to none of these targets is that table's own affair.
    return [
        replace(it, detail=details.get((it.kind, it.source), ""))
        for it in trace.findings()
        if it.keys
        or it.source not in subject.named_children
        or not trace.has_room(for_target=False)
    ]


def _deleted_among(batches: Iterable[Batch], keys: Set[str]) -> list[str]:
    changes = (change for batch in batches for change in batch.changes)
    return [key for key, _, after in changes if after is None and key in keys]


def _with_archiving(target: StatementTarget, facts: Facts) -> Facts:
    table, config = target.keyed_table, target.db.config
    if table is None or facts.unlisted or not facts.targets:
        return facts
    try:
        column = archive_column(table, config.hints)
    except InvalidOperation as error:
        return replace(facts, advice=f"archive_columns in the settings is wrong: {error.detail}")
    return replace(facts, gentler="archive") if column else facts
