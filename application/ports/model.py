"""The ports to a language model."""

from typing import Protocol, TypeVar

from pydantic import BaseModel

from ...domain.rules.case import Case
from ...domain.rules.opinion import Opinion
from ...domain.verdict import Verdict

Shape = TypeVar("Shape", bound=BaseModel)


class ModelFailed(Exception):
    """An error, a refusal, a timeout or a malformed reply. The message says which, for a person."""

    def __init__(self, message: str, *, retry_after: int | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        """Set if the service was busy or out of reach, so that it is worth asking again."""


class Model(Protocol):
    def ask(self, instructions: str, question: str, shape: type[Shape]) -> Shape:
        """A whole reply, valid for this shape, within the model's deadline. Raises `ModelFailed`.

        The instructions are the ledger's own words. Anyone else's text belongs in the question.
        """


class Adviser(Protocol):
    def opinion(self, case: Case, verdict: Verdict) -> Opinion:
        """Blocks until the reply or its own deadline. Raises `ModelFailed`."""
