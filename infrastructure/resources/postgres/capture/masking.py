"""Compares two dry runs, and says what each value that differs between them is."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

from .....domain.effect import Cell
from .....domain.moments import moment_of
from ...sql.approval import volatility
from ...sql.approval.digest import Mask
from ...sql.approval.touched import touched
from ...sql.approval.volatility import Pairs, Sample
from ..catalog.model import Catalog
from .runner import Outcome, StatementRunner

Samples = dict[str, Sample]
_SECOND = timedelta(seconds=1)
_COUNTER = re.compile(r"nextval\(|GENERATED .* IDENTITY$")
_RANDOM_ID = re.compile(r"\b(gen_random_uuid|uuid_generate_v\w+|uuidv\d)\(")


def makes_up_values(default: str | None) -> bool:
    return bool(default and (_COUNTER.search(default) or _RANDOM_ID.search(default)))


def samples_of(runner: StatementRunner, outcome: Outcome) -> Samples:
    return volatility.sample(touched(outcome.effect, outcome.idle, runner.catalog))


def needs_a_tick(runner: StatementRunner, outcome: Outcome, samples: Samples) -> bool:
    """Whether it wrote a time such as now() + 1 hour to the second, as a quick rerun would too."""
    if not runner.reach.reads_clock:
        return False
    if "to_char" in runner.reach.calls or "(0)" in runner.statement.text:
        return True
    rounds = not runner.reach.names.isdisjoint(("date_trunc", "epoch"))
    for table, taken in samples.items():
        for name, column in runner.catalog.tables[table].typed.items():
            if rounds or "(0)" in column.type:
                cells = [cell for cell in taken.written(name) if cell is not None]
                moments = [moment_of(cell) for cell in cells]
                whole = cells and all(moment and not moment.microsecond for moment in moments)
                if whole and not _is_the_present(cells, outcome):
                    return True
    return False


def mask_of(
    runner: StatementRunner, one: Outcome, first: Samples, two: Outcome, *, same_data: bool
) -> Mask:
    """Without `same_data`, other writers may have come between the two runs."""
    again = samples_of(runner, two)
    if same_data:
        volatility.require_same_rows(first, again)
    varying = volatility.differences(first, again)
    if not same_data:
        varying = {at: pairs for at, pairs in varying.items() if not _moved(at, first, again)}
    made_up = {
        at for at, pairs in varying.items() if _is_made_up(at, pairs, varying, runner.catalog)
    }
    drawn = {pair for at in made_up for pair in varying[at]}
    mask, apart = Mask(), two.ended - one.began + _SECOND
    for table, taken in first.items():
        for column in taken.columns:
            pairs = varying.get((table, column))
            type_name = runner.catalog.tables[table].typed[column].base_type
            # An audit trigger copies a new key without declaring a foreign key.
            if (table, column) in made_up or (pairs and drawn.issuperset(pairs)):
                fixed = taken.is_partly_fixed(column, pairs or [])
                kind = mask.unpinned if fixed else mask.generated
            elif pairs:
                ticks = runner.reach.reads_clock and volatility.moves_with_clock(pairs, apart)
                kind = mask.clocks if ticks else mask.unpinned
            elif runner.reach.reads_clock and _is_the_present(
                _stamps(taken, column, type_name), one
            ):
                kind = mask.clocks
            else:
                continue
            kind.setdefault(table, []).append(column)
    return mask


def _moved(at: tuple[str, str], first: Samples, again: Samples) -> bool:
    """Whether someone else changed this column between the runs. A clock varies regardless."""
    one, other = first[at[0]], again[at[0]]
    place = one.columns.index(at[1])
    rows = [(one.updated[key], other.updated[key]) for key in one.updated if key in other.updated]
    return any(
        a[0][place] != b[0][place] and (a[0][place] == a[1][place] or not moment_of(a[1][place]))
        for a, b in rows
    )


def _is_made_up(
    at: tuple[str, str], pairs: Pairs, varying: Iterable[tuple[str, str]], catalog: Catalog
) -> bool:
    column = catalog.tables[at[0]].typed[at[1]]
    if _COUNTER.search(column.default or "") and "int" in column.base_type:
        # Not a key that the statement itself fills with random numbers.
        steps = [int(y) - int(x) for x, y in pairs if x is not None and y is not None]
        return len(steps) == len(pairs) and (min(steps) > 0 or max(steps) < 0)
    if column.base_type.startswith(("timestamp", "date")):
        return False  # A time in a key, as partitioned tables have, is a clock.
    return makes_up_values(column.default) or volatility.is_made_up_key(*at, varying, catalog)


def _stamps(taken: Sample, column: str, kind: str) -> list[Cell]:
    """A trigger that stamps a row twice in one second leaves no change to see."""
    at = taken.columns.index(column)
    kept = [new[at] for _, new in taken.updated.values()]
    return list(taken.written(column)) or (kept if "time" in kind or "int" in kind else [])


def _is_the_present(cells: Sequence[Cell], outcome: Outcome) -> bool:
    """Whether all these are the second, the minute or the day of the run, in UTC or locally."""
    spans = [
        (outcome.began.astimezone(UTC), outcome.ended.astimezone(UTC)),
        (outcome.began.replace(tzinfo=UTC), outcome.ended.replace(tzinfo=UTC)),
    ]

    def is_present(moment: datetime | None) -> bool:
        return moment is not None and any(
            start - _SECOND <= moment <= end + _SECOND
            or volatility.is_coarse_clock([moment.isoformat()], start)
            for start, end in spans
        )

    return bool(cells) and all(is_present(moment_of(cell)) for cell in set(cells))


def mask_connection(mask: Mask, runner: StatementRunner, samples: Samples) -> None:
    """An audit trigger may log the connection's port or process, which both dry runs share."""
    if runner.reach.calls.isdisjoint(("inet_client_port", "pg_backend_pid")):
        return
    [own] = runner.db.execute("SELECT inet_client_port()::text, pg_backend_pid()::text")
    for table, taken in samples.items():
        for column in sorted(set(taken.columns) - mask.hidden(table)):
            if (written := set(taken.written(column)) - {None}) and written <= set(own):
                mask.generated.setdefault(table, []).append(column)
