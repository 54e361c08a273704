"""Carries out the staged steps, and verifies the result.

One statement writes every table, so foreign keys are checked at its end and their order, cycles
included, doesn't matter. It counts as done only if the rows that it wrote read back as intended,
and PostgreSQL counts no other write, such as a cascade into someone's newer row.
"""

from collections.abc import Mapping, Sequence

from .....application.ports.resource import UndoConflict
from ...sql import conflicts
from ...sql.schema import quote
from ..capture.write_counts import Writes
from ..catalog.model import Catalog
from ..session.connection import Connection
from .stage import CHANGE, PUT_BACK, REMOVE, Stage, run_on, spelt

_OTHER_WAYS = ("enable_hashjoin", "enable_mergejoin", "enable_seqscan")


def write_steps(db: Connection, catalog: Catalog, stages: Sequence[Stage], *, afresh: bool) -> None:
    """`afresh` changes a row by removing it and putting it back. Raises `UndoConflict`."""
    parts = _parts(stages, afresh)
    writes = [f"w{n} AS ({write})" for n, (_, write, _) in enumerate(parts)]
    # Reading each write's result in turn is what makes them run in that order.
    checks = ", ".join(
        f"(SELECT {_total('image')} FROM w{n}) = ({intended})"
        for n, (_, _, intended) in enumerate(parts)
    )
    # Only a nested loop over the steps writes rows in the steps' order. It is also the way to
    # write a few, of which the planner expects a hundred.
    ordered = not afresh and any(stage.counts[CHANGE] for stage in stages)
    ways = _OTHER_WAYS if ordered or all(stage.few for stage in stages) else ()
    earlier = Writes.so_far(db, after="; ".join(f"SET LOCAL {name} = off" for name in ways))
    [verdicts] = run_on(db, stages, f"SELECT {checks}", *writes)
    later = Writes.so_far(db, after="; ".join(f"SET LOCAL {name} = on" for name in ways))
    wrong = {part[0].table.name for part, ok in zip(parts, verdicts, strict=True) if ok != "t"}
    meant = {stage.table.name: stage.versions for stage in stages}
    wrong |= miscounted(later.since(earlier), catalog, meant)
    if wrong:
        raise UndoConflict([conflicts.unverified(name) for name in sorted(wrong)])


def write_unchecked(db: Connection, stages: Sequence[Stage]) -> None:
    """For a probe, in which triggers may write anything."""
    if parts := _parts(stages, afresh=False):
        writes = [f"w{n} AS ({write})" for n, (_, write, _) in enumerate(parts)]
        counts = ", ".join(f"(SELECT count(*) FROM w{n})" for n in range(len(parts)))
        run_on(db, stages, f"SELECT {counts}", *writes)


def miscounted(writes: Writes, catalog: Catalog, meant: Mapping[str, tuple[int, int]]) -> set[str]:
    """The tables in which other numbers of row versions were added and removed than were meant."""
    surplus = {name: (-added, -removed) for name, (added, removed) in meant.items()}
    for oid, (added, removed) in writes.by_table.items():
        name = catalog.collection_of(oid) if oid in catalog.relations else "a new table"
        so_far = surplus.get(name, (0, 0))
        surplus[name] = so_far[0] + added, so_far[1] + removed
    return {name for name, rows in surplus.items() if any(rows)}


def _parts(stages: Sequence[Stage], afresh: bool) -> list[tuple[Stage, str, str]]:
    """Each write in turn, with a query for the total of the images that it should return."""
    return [
        (stage, *part)
        for make in (_removal, _change, _return, _insertion)
        for stage in stages
        if (part := make(stage, afresh))
    ]


def _total(image: str) -> str:
    return f'ARRAY[count(*), sum(hashtextextended({image} COLLATE "C", 0))]'


def _intended(stage: Stage, kinds: str, image: str) -> str:
    return f"SELECT {_total(image)} FROM {stage.name} s WHERE {stage.among(kinds)}"


def _removal(stage: Stage, afresh: bool) -> tuple[str, str] | None:
    kinds = REMOVE + CHANGE if afresh else REMOVE
    if not any(stage.counts[kind] for kind in kinds):
        return None
    steps = f"SELECT * FROM {stage.name} s WHERE {stage.among(kinds)} ORDER BY turn DESC OFFSET 0"
    return (
        f"DELETE FROM {stage.table.relation.own_rows} t USING ({steps}) s "
        f"WHERE {stage.holds('t')} RETURNING ''::text AS image",
        _intended(stage, kinds, "''::text"),
    )


def _change(stage: Stage, afresh: bool) -> tuple[str, str] | None:
    """Last changed first, which frees each unique value before it is needed, as in `n = n - 1`."""
    if afresh or not stage.counts[CHANGE]:
        return None
    table = stage.table
    values = ", ".join(f"{quote(name)} = {stage.cast(name)}" for name in sorted(stage.changed))
    steps = f"SELECT * FROM {stage.name} s WHERE {stage.among(CHANGE)} ORDER BY turn DESC OFFSET 0"
    return (
        f"UPDATE {table.relation.own_rows} t SET {values} FROM ({steps}) s "
        f"WHERE {stage.holds('t')} RETURNING {spelt(table, 't', table.stored)} AS image",
        _intended(stage, CHANGE, stage.record(table.stored)),
    )


def _return(stage: Stage, afresh: bool) -> tuple[str, str] | None:
    return _insert(stage, CHANGE, stage.table.stored) if afresh else None


def _insertion(stage: Stage, _: bool) -> tuple[str, str] | None:
    return _insert(stage, PUT_BACK, stage.recorded)


def _insert(stage: Stage, kind: str, columns: Sequence[str]) -> tuple[str, str] | None:
    if not stage.counts[kind]:
        return None
    names = f"({', '.join(map(quote, columns))})" if columns else ""
    return (
        f"INSERT INTO {stage.table.sql_name} AS t {names} OVERRIDING SYSTEM VALUE "
        f"SELECT {', '.join(map(stage.cast, columns))} FROM {stage.name} s "
        f"WHERE {stage.among(kind)} RETURNING {spelt(stage.table, 't', columns)} AS image",
        _intended(stage, kind, stage.record(columns)),
    )
