"""Judges a changed row beside a bounded sample of the others in its table."""

from datetime import datetime, timedelta

from .....domain.effect import Batch, Cell
from .....domain.facts import Finding
from .....domain.moments import moment_of
from ..operations import Statement
from ..schema import Table, quote
from .dates import is_a_modification_stamp
from .magnitude import TENFOLD, is_a_price, number_in, rounded
from .statement_target import StatementTarget

_SAMPLE = 1_000
_FEWEST_PRICES = 20
_FEWEST_STAMPS = 100
_ONE_LOAD = timedelta(minutes=1)


def outliers(target: StatementTarget, batch: Batch) -> list[Finding]:
    """First prices that dwarf the others, as when cents are taken for whole units."""
    findings = []
    for at, column in enumerate(batch.columns):
        rows = batch.changes[:_SAMPLE] if is_a_price(column) else ()
        added = {
            key: abs(number_in(new[at]) or 0)
            for key, old, new in rows
            if new and not (old and number_in(old[at]))
        }
        if not any(added.values()) or not (table := target.schema.tables.get(batch.collection)):
            continue
        usual = [abs(it) for cell in _sample(target, table, column) if (it := number_in(cell))]
        if len(usual) >= _FEWEST_PRICES:
            most = max(usual)
            keys = frozenset(key for key, price in added.items() if price >= TENFOLD * most)
            detail = f"is {rounded(max(added.values()) / most)} times the highest of its neighbours"
            findings.append(Finding("scaled", keys, f"{table.name}.{column}", detail=detail))
    return [it for it in findings if it.keys]


def last_loaded(target: StatementTarget, table: Table, column: str) -> datetime | None:
    """When an import or a back-fill stamped the whole table, which made none of its rows active."""
    if not is_a_modification_stamp(column):
        return None
    moments = sorted(filter(None, map(moment_of, _sample(target, table, column))))
    if len(moments) < _FEWEST_STAMPS or moments[len(moments) * 9 // 10] - moments[0] > _ONE_LOAD:
        return None
    return moments[0] + _ONE_LOAD


def _sample(target: StatementTarget, table: Table, column: str) -> list[Cell]:
    most = min(_SAMPLE, target.db.config.limits.items_per_action)
    select = f"SELECT {quote(column)} FROM {table.sql_name} LIMIT {most}"
    return [cell for (cell,) in target.db.select(Statement(select))]
