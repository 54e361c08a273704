"""The operations on a mailbox, and their parameters."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from ....domain.errors import InvalidOperation
from ....domain.operation import Operation, Params

CAP = 50


def _not_a_truth_value(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("A UID is a number")
    return value


Uid = Annotated[int, Field(gt=0, lt=2**32), BeforeValidator(_not_a_truth_value)]
Key = Annotated[str, Field(pattern=r"^[\s\S]+/[0-9]{1,10}/[1-9][0-9]{0,8}[0-9]?$")]


class Choice(Params):
    query: str | None = Field(
        default=None,
        max_length=2_000,
        description="Such as 'from:shop is:unread older_than:30d', or IMAP's 'FROM shop UNSEEN'.",
    )
    uids: list[Uid] | None = Field(default=None, min_length=1, max_length=10_000)
    uidvalidity: Uid | None = Field(default=None, description="The folder's, when uids were read.")
    keys: list[Key] | None = Field(
        default=None,
        min_length=1,
        max_length=CAP,
        description="From a search or a preview. They follow a message that the ledger moves.",
    )
    folder: str | None = Field(default=None, description="INBOX, unless the query has in:NAME.")
    latest: bool = Field(default=False, description="Take the newest message alone.")

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum(map(bool, (self.query, self.uids, self.keys))) > 1:
            raise ValueError("Give only one of query, uids and keys")
        if self.keys and self.folder:
            raise ValueError("Keys name their own folder, so leave folder out")
        if self.uidvalidity and not self.uids:
            raise ValueError("uidvalidity goes with uids")
        return self


class Change(Choice):
    max_results: int | None = Field(default=CAP, description="Clamped to 1..50, newest first.")

    @model_validator(mode="after")
    def _some_way(self) -> Self:
        if not ((self.query or "").strip() or self.uids or self.keys or self.latest):
            raise ValueError("Give query, uids, keys or latest. The query ALL matches everything")
        return self

    @property
    def most(self) -> int:
        return CAP if self.max_results is None else max(1, min(self.max_results, CAP))


class Trash(Change):
    """Move messages to the trash. Nothing is ever destroyed for good."""


class Archive(Change):
    """Move messages to the archive."""


class Move(Change):
    """Move messages to a folder that exists."""

    destination: str


class Flag(Change):
    """Add or remove flags (seen, flagged, answered, draft or a keyword) and Gmail labels."""

    add: list[str] = Field(default=[], max_length=20)
    remove: list[str] = Field(default=[], max_length=20)
    add_labels: list[str] = Field(default=[], max_length=20)
    remove_labels: list[str] = Field(default=[], max_length=20)

    @model_validator(mode="after")
    def _something(self) -> Self:
        if not (self.add or self.remove or self.add_labels or self.remove_labels):
            raise ValueError("Give add, remove, add_labels or remove_labels")
        return self


class Read(Choice):
    """Search a folder, newest first. It marks nothing as seen."""

    max_results: PositiveInt = CAP
    offset: NonNegativeInt = 0
    body: bool = Field(default=False, description="Add the start of each message's text.")
    body_offset: NonNegativeInt = Field(default=0, description="Characters of that text to skip.")


OPERATIONS: dict[str, type[Change]] = {
    "trash": Trash,
    "archive": Archive,
    "move": Move,
    "flag": Flag,
}


def change_in(operation: Operation) -> Change:
    if operation.name not in OPERATIONS:
        raise InvalidOperation(
            f"A mailbox has no operation '{operation.name}'. Use one of {', '.join(OPERATIONS)}."
        )
    return operation.typed(OPERATIONS[operation.name])
