"""What the store needs from a database engine.

Statements are SQL that SQLite and PostgreSQL both accept, with `?` for parameters. Times are
stored as microseconds since 1970.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar

from ...domain.errors import StoreUnavailable
from .writes import Parameters as Parameters
from .writes import Statement, Writes

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class StoreFull(StoreUnavailable):
    """The disk is full, and the transaction was rolled back. A smaller one may still fit."""


@dataclass
class _Transaction:
    connection: Any
    writes: Writes
    broken_by: BaseException | None = None
    """An error from sending buffered writes. It fails the transaction, even if it was caught."""


class _ThisThread(threading.local):
    transaction: _Transaction | None = None


class Database(ABC):
    """Any fault of the engine is raised as `StoreUnavailable`."""

    ENGINE: ClassVar[str]
    REFUSALS: ClassVar[tuple[type[Exception], ...]]
    """The driver's errors for a statement that is wrong, or that breaks a constraint."""

    def __init__(self) -> None:
        self._this_thread = _ThisThread()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Take the ledger's one write lock, and commit durably at the end. It may be nested.

        This thread's statements run inside it, and see everything that was committed before.
        """
        if self._this_thread.transaction:
            yield
            return
        with self._locked() as connection:
            transaction = self._this_thread.transaction = _Transaction(connection, Writes())
            try:
                yield
                if transaction.broken_by:
                    raise transaction.broken_by
                self._commit(connection, transaction.writes.take())
            finally:
                self._this_thread.transaction = None

    def truncate_engine_log(self) -> None:
        """Remove copies of erased data from the engine's write-ahead log."""
        return

    def in_transaction(self) -> bool:
        return self._this_thread.transaction is not None

    def writes(self) -> Writes:
        """The buffer of this thread's transaction, sent before its next statement or its commit."""
        return self._open_transaction().writes

    def execute(self, sql: str, parameters: Parameters = ()) -> list[Any]:
        """The rows, as tuples. Outside a transaction, only reads are allowed."""
        if self._this_thread.transaction:
            return self._run(self._connection(), [(sql, parameters)])
        return self._read(sql, parameters)

    def scalars(self, sql: str, *parameters: Any) -> list[Any]:
        """The values of a query that selects one column."""
        return [value for (value,) in self.execute(sql, parameters)]

    @abstractmethod
    def execute_many(self, sql: str, rows: Iterable[Parameters]) -> None: ...

    @abstractmethod
    def define(self, ddl: str) -> None:
        """Run statements that make tables. BLOB stands for the engine's type for bytes."""

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    @abstractmethod
    def tables(self) -> list[str]: ...

    @abstractmethod
    def after_bulk_load(self) -> None:
        """Let the engine learn how large the tables have become."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _locked(self) -> AbstractContextManager[Any]:
        """A connection that holds the write lock, and rolls back whatever is not committed."""

    @abstractmethod
    def _run(self, connection: Any, statements: Sequence[Statement]) -> list[Any]:
        """Returns the last statement's rows."""

    @abstractmethod
    def _read(self, sql: str, parameters: Parameters) -> list[Any]: ...

    def _commit(self, connection: Any, statements: Sequence[Statement]) -> None:
        self._run(connection, [*statements, ("COMMIT", ())])

    def _connection(self) -> Any:
        """The connection of this thread's transaction, after sending it any buffered writes."""
        transaction = self._open_transaction()
        if transaction.broken_by:
            raise transaction.broken_by
        if statements := transaction.writes.take():
            try:
                self._run(transaction.connection, statements)
            except BaseException as error:
                transaction.broken_by = error
                raise
        return transaction.connection

    def _open_transaction(self) -> _Transaction:
        if (transaction := self._this_thread.transaction) is None:
            raise RuntimeError("This must be called inside a transaction.")
        return transaction


def micros(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def moment_at(microseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=microseconds)


def in_batches(rows: Iterable[Parameters]) -> Iterator[list[Parameters]]:
    """Lists that are bounded in both rows and bytes."""
    batch: list[Parameters] = []
    weight = 0
    for row in rows:
        batch.append(row)
        weight += sum(len(value) for value in row if type(value) is bytes)
        if len(batch) >= 5_000 or weight >= 8 * 2**20:
            yield batch
            batch, weight = [], 0
    if batch:
        yield batch


def marks(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))


def among(db: Database, select: str, values: Sequence[object]) -> list[Any]:
    """The rows of `select IN (values)`, for any number of values."""
    rows = []
    for start in range(0, len(values), 512):
        some = [*values[start : start + 512]]
        # Padded to a power of two, so that there are few statements to prepare.
        some += some[-1:] * ((1 << (len(some) - 1).bit_length()) - len(some))
        rows += db.execute(f"{select} IN ({marks(some)})", some)
    return rows
