"""Keeps what each statement returns: some rows for the answer, and values for later statements."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from copy import copy
from typing import Any

from .....application.settings import Limits
from .....domain.errors import InvalidOperation
from .....domain.returned_rows import ReturnedRows
from .script import Script

RETURNED = "$returned"


class Results:
    """Of one run. Call `add` once for each step, in order."""

    def __init__(self, script: Script, limits: Limits) -> None:
        self._is_transaction, self._most_rows = script.is_transaction, limits.returned_rows
        self._room = limits.returned_bytes
        self._results: list[dict[str, Any]] = []
        given = [step.statement.parameters for step in script.steps if script.is_transaction]
        self._wanted = {at for at, _ in references(given)}
        self._first_rows: dict[int, Sequence[Any]] = {}

    def copy(self) -> "Results":
        """For a run that goes on from here, and may be thrown away."""
        twin = copy(self)
        twin._results, twin._first_rows = [*self._results], {**self._first_rows}
        return twin

    def note_first_row(self, parameters: Sequence[Any]) -> None:
        """The coming result's first row, in the form in which the engine takes parameters."""
        if len(self._results) in self._wanted:
            self._first_rows[len(self._results)] = parameters

    def add(self, columns: Sequence[str] = (), rows: Iterable[list[Any]] = ()) -> None:
        """It reads all the rows, since a statement ends with its last. `columns` is read then."""
        kept, truncated = list[list[Any]](), False
        for row in rows:
            if not truncated:
                size = len(str(row))
                truncated = len(kept) == self._most_rows or size > self._room
                if not truncated:
                    kept.append(row)
                    self._room -= size
        self._results.append({"columns": list(columns), "rows": kept, "truncated": truncated})

    def filled_in(self, value: Any) -> Any:
        """Parameters, with each `$returned` replaced by its value."""
        return _replaced(value, self._value_of) if self._wanted else value

    def returned(self, reads: Collection[str]) -> ReturnedRows | None:
        if not (self._is_transaction or self._results[0]["columns"]):
            return None
        return ReturnedRows(self._results, self._is_transaction, reads)

    def _value_of(self, at: int, column: str) -> Any:
        columns, source = self._results[at]["columns"], f"statements[{at}]"
        if not columns:
            raise InvalidOperation(f"{source} returns nothing. Add RETURNING {column[:80]} to it.")
        if columns.count(column) != 1:
            raise InvalidOperation(
                f"{source} must return one column '{column[:80]}', and it returns: "
                f"{', '.join(columns)[:300]}."
            )
        if at not in self._first_rows:
            raise InvalidOperation(f"{source} returned no row, so it has no '{column}' to use.")
        return self._first_rows[at][columns.index(column)]


def require_earlier_references(script: Script) -> None:
    for own, step in enumerate(script.steps):
        with step.named_in_errors():
            for at, column in references(step.statement.parameters):
                if not (type(at) is int and 0 <= at < own and isinstance(column, str)):
                    raise InvalidOperation(
                        f'Write {{"{RETURNED}": [N, "column"]}}, where N is the place of an '
                        "earlier statement, counted from 0."
                    )


def references(value: Any) -> Iterator[tuple[Any, Any]]:
    if _is_reference(value):
        given = value[RETURNED]
        yield (given[0], given[1]) if isinstance(given, list) and len(given) == 2 else (None, None)
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            if isinstance(member, dict | list):
                yield from references(member)


def with_nulls(value: Any) -> Any:
    """Parameters that will do to plan a statement with, before anything has been returned."""
    return _replaced(value, lambda *_: None)


def _replaced(value: Any, value_of: Callable[[int, str], Any]) -> Any:
    if _is_reference(value):
        return value_of(*value[RETURNED])
    if isinstance(value, dict):
        return {name: _replaced(member, value_of) for name, member in value.items()}
    return [_replaced(it, value_of) for it in value] if isinstance(value, list) else value


def _is_reference(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 1 and RETURNED in value
