"""What the tables of the settings file share."""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from ...domain.plain_data import explain


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def cause_of(error: Exception, noun: str = "setting", within: Sequence[str] = ()) -> str:
    """Why a file could not be read or validated, in words for its author."""
    if isinstance(error, ValidationError):
        return explain(error, within).replace("Extra inputs are not permitted", f"no such {noun}")
    return str(error.strerror if isinstance(error, OSError) else error)


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from strings_in(member)
