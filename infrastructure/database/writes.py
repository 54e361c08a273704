"""Writes that wait for the end of their transaction, so that many go as a few statements."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

Parameters = Sequence[Any]
Statement = tuple[str, Parameters]

ROWS_AT_ONCE = 32


def _latest(_: Parameters, new: Parameters) -> Parameters:
    return new


@dataclass(frozen=True, eq=False)
class Insert:
    """An INSERT for any number of rows, whose order among other statements does not matter."""

    into: str
    width: int
    on_conflict: str = ""
    merged: Callable[[Parameters, Parameters], Parameters] = _latest
    """Combines two buffered rows with one key, since a statement cannot upsert a key twice."""
    _texts: dict[int, str] = field(default_factory=dict, init=False)

    def of(self, rows: int) -> str:
        if rows not in self._texts:
            values = ", ".join([f"({', '.join('?' * self.width)})"] * rows)
            conflict = self.on_conflict and f" ON CONFLICT {self.on_conflict}"
            self._texts[rows] = f"INSERT INTO {self.into} VALUES {values}{conflict}"
        return self._texts[rows]


class Writes:
    def __init__(self) -> None:
        self._rows: dict[Insert, dict[Hashable, Parameters]] = {}
        self._in_order: list[Statement] = []

    def insert(self, statement: Insert, key: Hashable, row: Parameters) -> None:
        if (rows := self._rows.get(statement)) is None:
            rows = self._rows[statement] = {}
        rows[key] = statement.merged(rows[key], row) if key in rows else row

    def execute(self, sql: str, parameters: Parameters = ()) -> None:
        self._in_order.append((sql, parameters))

    def take(self) -> list[Statement]:
        """Empty the buffer, and return its statements."""
        statements: list[Statement] = []
        for statement, keyed in self._rows.items():
            rows = [*keyed.values()]
            for start in range(0, len(rows), ROWS_AT_ONCE):
                some = rows[start : start + ROWS_AT_ONCE]
                statements.append((statement.of(len(some)), [*chain.from_iterable(some)]))
        statements += self._in_order
        self._rows, self._in_order = {}, []
        return statements
