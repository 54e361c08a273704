"""Cursors that give cells as the capture spells them, or as natural JSON values."""

import json
import math
from decimal import Decimal
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.types.string import TextLoader

from .....domain.effect import shown
from .....domain.errors import LedgerError
from .....domain.plain_data import require_plain
from .connection import Connection

Cursor = psycopg.Cursor[tuple[Any, ...]]
_AS_PSYCOPG_READS_THEM = {"bool", "bytea", "float4", "float8", "int2", "int4", "int8", "oid"}


class _Number(Loader):
    """A number where JSON's readers would get it back exactly, and otherwise its text."""

    def load(self, data: Buffer) -> int | float | str:
        text = bytes(data).decode()
        if len(text) < 19 and text.lstrip("-").isdigit():
            return int(text)
        number = float(text)
        return number if math.isfinite(number) and Decimal(repr(number)) == Decimal(text) else text


class _Json(Loader):
    def load(self, data: Buffer) -> Any:
        text = bytes(data).decode()
        try:
            value = json.loads(text)
            require_plain(value, "")
        except (LedgerError, ValueError, RecursionError):
            return text
        return value


class _Moment(Loader):
    """RFC 3339, where the value has such a form: infinity and years BC have none."""

    def load(self, data: Buffer) -> str:
        text = bytes(data).decode()
        if text.endswith("BC") or "-" not in text[4:7]:  # Or DateStyle is not ISO.
            return text
        return text.replace(" ", "T") + (":00" if text.endswith("+00") else "")


_OWN: dict[str, Any] = {"numeric": _Number, "json": _Json, "jsonb": _Json}
_OWN |= {"timestamp": _Moment, "timestamptz": _Moment}


def text_cursor(db: Connection) -> Cursor:
    cursor = db.cursor()
    for kind in psycopg.postgres.types:
        cursor.adapters.register_loader(kind.oid, TextLoader)
        cursor.adapters.register_loader(kind.array_oid, TextLoader)
    return cursor


def json_cursor(db: Connection) -> Cursor:
    cursor = db.cursor()
    for kind in psycopg.postgres.types:
        if kind.name not in _AS_PSYCOPG_READS_THEM:
            cursor.adapters.register_loader(kind.oid, _OWN.get(kind.name, TextLoader))
    return cursor


def plain(value: Any) -> Any:
    """An array's elements can be bytes or infinite too."""
    return [plain(member) for member in value] if isinstance(value, list) else shown(value)
