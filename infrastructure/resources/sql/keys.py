"""A row's key as text: its value, `x'hex'` for bytes, or a JSON array for a composite key."""

import json
from collections.abc import Sequence
from typing import Any

from ....domain.effect import Cell
from ....domain.errors import InvalidOperation


def _spelt(cell: Cell) -> Any:
    return f"x'{cell.hex()}'" if isinstance(cell, bytes) else cell


def key_text(cells: Sequence[Cell]) -> str:
    if len(cells) == 1:
        return str(_spelt(cells[0]))
    return json.dumps([_spelt(cell) for cell in cells], separators=(",", ":"), ensure_ascii=False)


def key_cells(key: Any, columns: Sequence[str]) -> tuple[int | float | str, ...]:
    """Read one of an operation's `ids`: a key as text, a number, a list, or an object by column."""
    cells = key
    if isinstance(key, dict):
        cells = [key.get(column) for column in columns] if len(key) == len(columns) else None
    elif len(columns) == 1 and not isinstance(key, list):
        cells = [key]
    elif isinstance(key, str):
        try:
            cells = json.loads(key)
        except (ValueError, RecursionError):
            cells = None
    if (
        not isinstance(cells, list)
        or len(cells) != len(columns)
        or any(type(cell) not in (int, float, str) for cell in cells)
    ):
        raise InvalidOperation(
            f"The id {json.dumps(key)[:80]} does not fit the key ({', '.join(columns)}). "
            "Give a string or a number for each of its columns."
        )
    return tuple(cells)
