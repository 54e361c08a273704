"""The operations on a database, and their parameters."""

import base64
import json
from dataclasses import dataclass
from typing import Any

from pydantic import Field, PositiveInt

from ....domain.effect import Cell
from ....domain.errors import InvalidOperation
from ....domain.operation import Params


class Sql(Params):
    """One INSERT, UPDATE or DELETE statement, with its bound parameters."""

    statement: str
    parameters: list[Any] | dict[str, Any] | None = None


class Rows(Params):
    table: str
    ids: list[Any] = Field(min_length=1)


class Delete(Rows):
    """Delete rows by primary key."""


class Update(Rows):
    """Set columns of rows, by primary key."""

    set: dict[str, Any] = Field(min_length=1)


class Archive(Rows):
    """Mark rows as archived, by primary key, instead of deleting them."""


class Read(Sql):
    """One SELECT statement."""

    max_rows: PositiveInt = 1_000


OPERATIONS: dict[str, type[Params]] = {
    "sql": Sql,
    "delete": Delete,
    "update": Update,
    "archive": Archive,
}


@dataclass(frozen=True)
class Statement:
    text: str
    parameters: list[Any] | dict[str, Any] | None = None


def cell_from(value: Any) -> Cell:
    """A JSON value as a cell: `{"base64": …}` is bytes, and other containers are JSON text."""
    if isinstance(value, dict) and list(value) == ["base64"]:
        try:
            return base64.b64decode(value["base64"], validate=True)
        except (TypeError, ValueError):
            raise InvalidOperation("A 'base64' value is not valid base64.") from None
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    cell: Cell = value
    return cell
