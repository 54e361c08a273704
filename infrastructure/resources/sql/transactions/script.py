"""The statements of one action, in the one form that both engines run."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from .....application.ports.resource import NotPreviewable
from .....domain.errors import InvalidOperation, TooLarge
from ..operations import Statement

Kind = Literal["rows", "schema", "temporary", "savepoint", "setting", "skipped"]


@dataclass(frozen=True)
class Step:
    statement: Statement
    kind: Kind = "rows"
    """The engine vets a statement on `rows`. A `temporary` one makes or drops a temporary table."""
    label: str = ""
    """What an error calls it. An action's only statement needs no name."""
    is_taken_back: bool = False
    """A later ROLLBACK TO undoes it."""

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except (InvalidOperation, TooLarge, NotPreviewable) as error:
            if self.label:
                error.detail = f"{self.label}: {error.detail}"
                error.args = (error.detail,)
            raise


@dataclass(frozen=True)
class Script:
    steps: Sequence[Step]
    is_transaction: bool = False
    isolation: str = "READ COMMITTED"
    temporary: Collection[str] = ()
    """The names of the temporary tables that it makes."""
    notes: Sequence[str] = ()

    @classmethod
    def of_one(cls, statement: Statement) -> "Script":
        return cls([Step(statement)])

    @property
    def ending(self) -> Step:
        """Stands for the checks that are deferred to the commit."""
        label = "After the last statement" if self.is_transaction else ""
        return Step(Statement(""), "skipped", label)


def require_no_table_hidden(temporary: Iterable[str], real: Collection[str]) -> None:
    """Scope and capture go by a table's name, so one name must not stand for two tables."""
    for name in temporary:
        if name in real or name.startswith(("pg_", "pragma_", "_safety_ledger")):
            raise InvalidOperation(
                f"The temporary table '{name}' would hide another of that name. Rename it."
            )


def only_on_temporary_tables(verb: str) -> NotPreviewable:
    return NotPreviewable(
        "irreversible",
        f"{verb.upper()} cannot be previewed row by row, and cannot be undone. Without the "
        "permission 'schema', only the transaction's own temporary tables can be made, indexed, "
        "altered, emptied and dropped.",
    )
