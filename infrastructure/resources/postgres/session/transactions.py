"""The settings of a transaction, and ways to read from one."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg

from .....application.settings import Limits
from .connection import Connection
from .scripts import text_literal

SPELLING = {
    "extra_float_digits": "3",
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "postgres",
    "TimeZone": "UTC",
    "bytea_output": "hex",
    "lc_monetary": "C",
    "quote_all_identifiers": "off",
}
"""How the capture spells values. See `capture()` in scripts/functions.sql."""

CATALOG_ONLY = {"search_path": "pg_catalog, pg_temp"}

UNDOING = {
    "array_nulls": "on",
    "xmloption": "content",
    "row_security": "off",
    "client_min_messages": "warning",
}
"""With `SPELLING`, how undo reads values back in."""

OWN_WORK = 10
"""How many times the limit on an agent's statement the ledger's own statements may take."""


def timeouts(limits: Limits, times: int = 1) -> dict[str, str]:
    def milliseconds(seconds: float) -> str:
        return str(min(max(1, round(seconds * 1000)), 2**31 - 1))

    return {
        "statement_timeout": milliseconds(limits.statement_seconds * times),
        "lock_timeout": milliseconds(limits.lock_wait_seconds),
        # A ledger that hangs or is cut off must not keep its locks.
        "idle_in_transaction_session_timeout": milliseconds(60 + limits.statement_seconds * 4),
    }


def setting(*groups: Mapping[str, str]) -> str:
    """SQL that sets these until the transaction ends."""
    merged = {"client_encoding": "UTF8", "standard_conforming_strings": "on", "jit": "off"}
    for group in groups:
        merged |= group
    return "SELECT " + ", ".join(
        f"pg_catalog.set_config({text_literal(name)}, {text_literal(value)}, true)"
        for name, value in merged.items()
    )


def opening(settings: str, mode: str = "READ COMMITTED READ WRITE") -> str:
    """SQL that begins a transaction under what `setting` gave."""
    return f"BEGIN ISOLATION LEVEL {mode}; {settings}"


def begin(db: Connection, *groups: Mapping[str, str], read_only: bool = False) -> None:
    db.is_reset = False
    db.run(opening(setting(*groups), f"READ COMMITTED READ {'ONLY' if read_only else 'WRITE'}"))


def one(db: Connection, query: str, parameters: Sequence[Any] | None = None) -> Any:
    [(value,)] = db.execute(query, parameters)
    return value


def streamed(
    cursor: psycopg.Cursor[tuple[Any, ...]], query: str, parameters: Sequence[Any] | None = None
) -> Generator[tuple[Any, ...], None, None]:
    """Rows as they arrive, a few at a time."""
    size = 50 if psycopg.capabilities.has_stream_chunked() else 1
    yield from cursor.stream(query, parameters, size=size)


@contextmanager
def savepoint(db: Connection) -> Iterator[None]:
    """On an error, the transaction is as it was before."""
    db.run("SAVEPOINT step")
    try:
        yield
    except Exception:
        if not db.closed:
            db.run("ROLLBACK TO step; RELEASE step")
        raise
    db.run("RELEASE step")
