"""A large integer travels as a string, and may come back as one in a statement's parameters.

A column with a declared type converts it. One without does not, so the string would match no row.
"""

import json
import re
from typing import Any

import apsw

from ....domain.plain_data import MAX_SAFE_INTEGER
from ..sql.schema import quote
from .catalog import Catalog, affinity
from .connection import compile_with

_DIGITS = re.compile(r"-?[1-9][0-9]{15,18}")


def as_stored(db: apsw.Connection, catalog: Catalog, text: str, bindings: Any) -> Any:
    """Such a string is bound as an integer if the untyped columns that are read hold only that."""
    values = bindings.values() if isinstance(bindings, dict) else bindings
    spelt = {it: int(it) for it in values if _spells_a_large_integer(it)}
    if not spelt:
        return bindings
    either = json.dumps([*spelt, *spelt.values()])
    held = {
        cell
        for table, column in _untyped_columns_read(db, catalog, text, bindings)
        for (cell,) in db.execute(
            f"SELECT DISTINCT {column} FROM {table} "
            f"WHERE {column} IN (SELECT value FROM json_each(?))",
            (either,),
        )
    }
    meant = {it: number for it, number in spelt.items() if number in held and it not in held}
    if isinstance(bindings, dict):
        return {name: meant.get(it, it) for name, it in bindings.items()}
    return [meant.get(it, it) for it in bindings]


def _spells_a_large_integer(value: object) -> bool:
    if not (isinstance(value, str) and _DIGITS.fullmatch(value)):
        return False
    return abs(int(value)) > MAX_SAFE_INTEGER and -(2**63) <= int(value) < 2**63


def _untyped_columns_read(
    db: apsw.Connection, catalog: Catalog, text: str, bindings: Any
) -> set[tuple[str, str]]:
    """As SQL, and without those that only a trigger reads."""
    triggers = {name for kind, name, *_ in catalog.definitions if kind == "trigger"}
    read = set[tuple[str | None, str | None]]()

    def note(action: int, table: str | None, column: str | None, _: Any, via: str | None) -> int:
        if action == apsw.SQLITE_READ and via not in triggers:
            read.add((table, column))
        return apsw.SQLITE_OK

    compile_with(db, note, text, bindings)
    return {
        (table.sql_name, quote(column.name))
        for table in catalog.tables.values()
        for column in table.columns
        if (table.name, column.name) in read and affinity(column.type) == "BLOB"
    }
