"""Bounds the result of a read."""

from collections.abc import Iterable, Sequence
from typing import Any

from ....application.settings import Limits
from ....domain.effect import shown


def bounded_result(
    columns: Sequence[str], rows: Iterable[Sequence[Any]], max_rows: int, limits: Limits
) -> dict[str, Any]:
    taken: list[list[Any]] = []
    room = limits.query_bytes
    for row in rows:
        room -= sum(len(cell) if isinstance(cell, str | bytes) else 8 for cell in row)
        if len(taken) == min(max_rows, limits.query_rows) or room < 0:
            return {"columns": list(columns), "rows": taken, "truncated": True}
        taken.append([shown(cell) for cell in row])
    return {"columns": list(columns), "rows": taken, "truncated": False}
