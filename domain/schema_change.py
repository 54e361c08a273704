"""What an operation does to a database's schema, as a reviewer and the checker see it."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict


class SchemaChange(BaseModel):
    model_config = ConfigDict(frozen=True)

    object: str
    """Its kind, such as `table`, `column` or `index`."""
    name: str
    change: Literal["created", "altered", "dropped"]

    def __str__(self) -> str:
        return f"{self.change} {self.object} {self.name}"


@dataclass(frozen=True)
class Loss:
    what: str
    """In words, such as `3 values of users.fax`."""
    count: int


@dataclass(frozen=True)
class SchemaFacts:
    changes: tuple[SchemaChange, ...] = ()
    losses: tuple[Loss, ...] = ()
    is_reset: bool = False
    """It drops a schema with what is in it, or every table of a file."""
    unchecked: tuple[str, ...] = ()
    """Tables whose rows it changes under a new name, by which no rule knows them."""
    untried: str | None = None
    """Why it had no dry run, which leaves the changes and the losses incomplete."""
