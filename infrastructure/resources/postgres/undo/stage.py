"""The steps that undo one table's rows, and SQL that refers to them.

Many steps go to a temporary table. A few travel as a parameter, because making a table costs more
than undoing them does, and leaves dead rows in the catalog.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from .....domain.effect import Cell
from ...sql.schema import quote
from ..catalog.model import PgTable
from ..session.connection import Connection
from ..session.records import copy_lines
from ..session.scripts import SCHEMA

REMOVE, CHANGE, PUT_BACK = "r", "c", "p"

FEW_STEPS = 100
_FEW_CHARACTERS = 2**20

Step = Sequence[Cell]
"""As text: its kind, the row's key, its turn, where it is (table, ctid), and the cells to be."""


def spelt(table: PgTable, alias: str, columns: Iterable[str]) -> str:
    """SQL for these columns as a record's text, spelt as the capture spells them."""
    names = list(columns)
    row = f"ROW({', '.join(f'{alias}.{quote(name)}' for name in names)})"
    if any(table.typed[name].base_type.startswith("reg") for name in names):
        return f"{SCHEMA}.spelt({row})"
    return f"{row}::pg_catalog.text"


class Stage:
    def __init__(self, db: Connection, table: PgTable, recorded: Sequence[str]) -> None:
        self._db, self.table = db, table
        self.recorded = recorded
        """The columns that the action saw and that are still there. Any others are new since."""
        self.name = f"safety_ledger_steps_{table.relation.oid}"
        self.counts = Counter[Cell]()
        self.changed: set[str] = set()
        """The columns that any step changes."""
        self._cell = {name: f"c{n}" for n, name in enumerate(table.stored)}
        self._types = {"kind": "text", "key": "text", "turn": "int4", "relation": "oid"}
        self._types |= {"place": "tid"} | dict.fromkeys(self._cell.values(), "text")
        self.few: list[Step] | None = []
        """None once they are in a table."""

    def add(self, steps: Sequence[Step]) -> None:
        self.counts.update(step[0] for step in steps)
        if self.few is not None:
            steps = self.few = [*self.few, *steps]
            if len(steps) <= FEW_STEPS and _characters(steps) <= _FEW_CHARACTERS:
                return
            self.few, self.name = None, f"pg_temp.{self.name}"
            columns = ", ".join(f"{name} {kind}" for name, kind in self._types.items())
            self._db.run(
                f"CREATE TEMP TABLE IF NOT EXISTS {self.name} ({columns}) ON COMMIT DROP; "
                f"TRUNCATE {self.name}"
            )
        with self._db.cursor().copy(f"COPY {self.name} FROM STDIN") as copy:
            copy.write(copy_lines(steps))

    def unpacking(self, parameter: int) -> str:
        """A common table that gives `few` the stage's name."""
        cells = ", ".join(
            f"(step->>{n})::pg_catalog.{kind} AS {name}"
            for n, (name, kind) in enumerate(self._types.items())
        )
        steps = f"pg_catalog.jsonb_array_elements(${parameter}) step"
        return f"{self.name} AS MATERIALIZED (SELECT {cells} FROM {steps})"

    @property
    def versions(self) -> tuple[int, int]:
        """How many row versions the steps add, and how many they remove."""
        counts = self.counts
        return counts[PUT_BACK] + counts[CHANGE], counts[REMOVE] + counts[CHANGE]

    def cast(self, column: str) -> str:
        return f"s.{self._cell[column]}::{self.table.typed[column].bare_type}"

    def record(self, columns: Iterable[str]) -> str:
        return f"ROW({', '.join(f's.{self._cell[name]}' for name in columns)})::pg_catalog.text"

    def targets(self, kinds: str = CHANGE + PUT_BACK) -> str:
        """A subquery of the rows as they should end up, under the table's own column names."""
        cells = "".join(f", {self.cast(name)} AS {quote(name)}" for name in self.table.stored)
        return f'(SELECT s.key AS "the key"{cells} FROM {self.name} s WHERE {self.among(kinds)})'

    def among(self, kinds: str) -> str:
        return f"s.kind IN ({', '.join(map(repr, kinds))})"

    def holds(self, alias: str) -> str:
        """The condition that joins a row of the table to its step, which is `s`."""
        return f"{alias}.ctid = s.place AND {alias}.tableoid = s.relation"


def run_on(db: Connection, stages: Collection[Stage], query: str, *common: str) -> list[list[Any]]:
    """A query, and its common tables, that may name these stages. Cells come as text."""
    small = [stage for stage in stages if stage.few is not None]
    tables = ", ".join([*(stage.unpacking(n) for n, stage in enumerate(small, 1)), *common])
    steps = [json.dumps(stage.few, ensure_ascii=False) for stage in small]
    sql = f"WITH {tables} {query}" if tables else query
    return db.rows(sql, *steps, prepare=len(small) == len(stages))


def _characters(steps: Iterable[Step]) -> int:
    return sum(len(cell) for step in steps for cell in step if isinstance(cell, str))
