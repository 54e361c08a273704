"""JSON values as bound parameters and as literals."""

import json
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import psycopg
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus
from psycopg.types.numeric import Int4, Int8

from ...sql.operations import cell_from
from .connection import Connection
from .scripts import text_literal
from .transactions import one


def bound(db: Connection, sql: str, values: Sequence[Any]) -> list[Any]:
    """Typed as the same values would be if they were written out: a string fits any type."""
    ready = [_scalar(value) for value in values]
    if any(isinstance(value, list) for value in values):
        for at, oid in enumerate(_parameter_types(db, sql, ready)):
            if isinstance(values[at], list) and _is_array(db, oid):
                ready[at] = array_text(values[at], of_json=oid in _JSON_ARRAYS)
    return ready


def literal(value: Any, type_name: str = "") -> str:
    """A list is JSON, unless it is for a column of an array type."""
    if value is None:
        return "NULL"
    if type_name.endswith("[]") and isinstance(value, list):
        return text_literal(array_text(value, of_json=type_name.startswith("json")))
    if type_name in ("json", "jsonb") and not isinstance(value, str):
        return text_literal(json.dumps(value, ensure_ascii=False))
    # In quotes, a number fits a text column as well as a numeric one.
    return text_literal(_text(value))


def array_text(values: Sequence[Any], *, of_json: bool = False) -> str:
    def element(value: Any) -> str:
        if value is None:
            return "NULL"
        if isinstance(value, list) and not of_json:
            return array_text(value)
        text = json.dumps(value) if of_json else _text(value)
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'

    return "{" + ",".join(map(element, values)) + "}"


_JSON_ARRAYS = {psycopg.postgres.types[name].array_oid for name in ("json", "jsonb")}


def _text(value: Any) -> str:
    cell = cell_from(value)
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return f"\\x{cell.hex()}" if isinstance(cell, bytes) else str(cell)


def _scalar(value: Any) -> Any:
    cell = cell_from(value)
    if isinstance(cell, float):
        return Decimal(repr(cell))
    if type(cell) is int:
        return Int4(cell) if abs(cell) < 2**31 else Int8(cell) if abs(cell) < 2**63 else cell
    return cell


def _parameter_types(db: Connection, sql: str, ready: Sequence[Any]) -> list[int]:
    """Only the database knows whether a list is meant as an array or as JSON."""
    transformer = psycopg.adapt.Transformer(db)
    transformer.dump_sequence(ready, [psycopg.adapt.PyFormat.AUTO] * len(ready))
    result = db.pgconn.prepare(b"", sql.encode(), transformer.types)
    if result.status == ExecStatus.COMMAND_OK:
        result = db.pgconn.describe_prepared(b"")
    if result.status != ExecStatus.COMMAND_OK:
        raise error_from_result(result)
    return [result.param_type(at) for at in range(len(ready))]


def _is_array(db: Connection, oid: int) -> bool:
    return bool(one(db, "SELECT pg_catalog.format_type($1, NULL) LIKE '%[]'", [oid]))
