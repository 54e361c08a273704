"""The operations on a database, and their parameters."""

import base64
import json
from dataclasses import dataclass
from typing import Any, Self

from pydantic import Field, PositiveInt, model_validator

from ....domain.effect import Cell
from ....domain.errors import InvalidOperation
from ....domain.operation import Params


class Sql(Params):
    """One statement, with its bound parameters. RETURNING gives rows in the result's output."""

    statement: str
    parameters: list[Any] | dict[str, Any] | None = None


class Transaction(Params):
    """Many statements as one action, all or nothing. Give either `statements` or `script`."""

    statements: list[Sql] | None = Field(
        default=None,
        min_length=1,
        fail_fast=True,
        description='A parameter {"$returned": [0, "id"]} is that column of the first row that '
        "statement 0 returned.",
    )
    script: str | None = Field(
        default=None, description="SQL text, with or without its own BEGIN and COMMIT."
    )

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.statements is None) == (self.script is None):
            raise ValueError("give exactly one of 'statements' and 'script'")
        return self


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
    "transaction": Transaction,
    "delete": Delete,
    "update": Update,
    "archive": Archive,
}


SEVERAL_STATEMENTS = (
    "This is several statements. To make several changes as one action, propose the operation "
    "'transaction' with this text as its 'script'. Send reads one at a time."
)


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
