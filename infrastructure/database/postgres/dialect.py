"""Adapts the store's engine-neutral SQL and values to PostgreSQL."""

import re
from functools import lru_cache
from itertools import count
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Dumper, Loader
from psycopg.types.numeric import Int8BinaryDumper

# Text sorts by its bytes, as in SQLite, and numbers have SQLite's 64 bits.
_TYPES = {
    "BLOB": "BYTEA",
    "TEXT": 'TEXT COLLATE "C"',
    "INTEGER": "BIGINT",
    "REAL": "DOUBLE PRECISION",
    "WITHOUT ROWID": "",
}
_PLAIN_INSERT = re.compile(r"INSERT INTO (\S+(?: \([^()]+\))?) VALUES \(\?(?:, \?)*\)")


@lru_cache(maxsize=1_024)
def numbered(sql: str) -> str:
    """Each `?` outside quotes becomes `$1`, `$2` and so on."""
    numbers = count(1)
    return re.sub(
        r"""'[^']*'|"[^"]*"|\?""", lambda it: f"${next(numbers)}" if it[0] == "?" else it[0], sql
    )


def definition(ddl: str) -> str:
    return re.sub(rf"\b({'|'.join(_TYPES)})\b", lambda it: _TYPES[it[0]], ddl)


def as_copy(sql: str) -> str | None:
    """The COPY that does what this statement does, if it is a plain insert."""
    plain = _PLAIN_INSERT.fullmatch(sql)
    return f"COPY {plain[1]} FROM STDIN" if plain else None


def adapt(db: psycopg.Connection[Any]) -> None:
    db.adapters.register_dumper(bool, _BoolDumper)
    # psycopg would pick a type by each number's size, and prepare a statement for every mix.
    db.adapters.register_dumper(int, Int8BinaryDumper)
    db.adapters.register_loader("numeric", _NumericLoader)


class _BoolDumper(Dumper):
    """As an untyped 1 or 0, which a column of numbers accepts too."""

    def dump(self, obj: bool) -> bytes:
        return b"1" if obj else b"0"


class _NumericLoader(Loader):
    """A sum of integers is an integer, and not a `Decimal`."""

    def load(self, data: Buffer) -> int | float:
        text = bytes(data)
        return int(text) if text.lstrip(b"-").isdigit() else float(text)
