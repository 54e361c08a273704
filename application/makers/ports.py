"""The ports that makers need beyond the ledger."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Protocol

from pydantic import BaseModel, ConfigDict, Field

from ...domain.errors import ModelNotConfigured
from ...domain.makers.coordination import DEFAULT_QUESTIONS, MAX_QUESTIONS
from ...domain.makers.findings import Item, Needs
from ...domain.makers.team import Team
from ..ports.model import Model


class MakerLimits(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    stale_days: float = Field(default=365, gt=0, le=36_500)
    """Stale means untouched for this long, unless a sweep says otherwise."""
    sweep_items: int = Field(default=2_000_000, gt=0)
    """The most files, or rows of one table, that a sweep reads."""
    max_questions: int = Field(default=DEFAULT_QUESTIONS, ge=1, le=MAX_QUESTIONS)
    questions_at_once: int = Field(default=5, ge=1, le=MAX_QUESTIONS)


@dataclass(frozen=True)
class ResourceView:
    """One resource, as one principal may read it."""

    description: Mapping[str, Any]
    query: Callable[[dict[str, Any]], dict[str, Any]]
    may_read: Callable[[str], bool]
    only: Sequence[str]
    most_items: int


class Survey(Protocol):
    """What the analysers look at. Its methods are called from several threads at once."""

    notes: list[str]
    """What could not be read."""

    def count(self) -> int: ...

    def last_touched(self) -> Iterable[tuple[Item, datetime, str, float]]:
        """Each item, when, what shows it, and how far that can be trusted."""

    def copies(self) -> Iterable[tuple[Sequence[Item], float]]:
        """Each group with the same content, the one that is best to keep first."""

    def defects(self) -> Iterable[tuple[Item, str, float]]: ...

    def needs(self) -> Needs: ...

    def includes(self, item: Item) -> bool:
        """Whether the sweep was asked to cover it."""

    def removal(self, collection: str, keys: Sequence[str]) -> dict[str, Any]:
        """The parameters of a `delete`."""


class Teams(Protocol):
    def names(self) -> list[str]: ...

    def named(self, name: str | None) -> Team:
        """With no name, the built-in team."""

    def written(self, name: str, files: Mapping[str, str]) -> Team: ...


class MakerWork(Protocol):
    def due(self, kind: Literal["plan", "coordination"], now: datetime) -> list[str]:
        """The runs on which a maker can take a step."""


class SchemaCheck(Protocol):
    def __call__(
        self, schema: Mapping[str, Any], params: Mapping[str, Any], later: Collection[str] = ()
    ) -> str | None:
        """What is wrong, if anything. The parameters in `later` may be missing for now."""


@dataclass(frozen=True)
class MakerPorts:
    limits: MakerLimits
    models: Callable[[str | None], Model | None]
    """By name, or else the one in the settings. None without a key."""
    sends_contents: bool
    """The setting `gemini.send_contents`: whether resource data may be read for a model."""
    survey: Callable[[ResourceView], Survey]
    teams: Teams
    work: MakerWork
    fault_in: SchemaCheck

    def model(self, name: str | None = None) -> Model:
        if (model := self.models(name)) is None:
            raise ModelNotConfigured(
                "This needs a model, and there is no key. Set GEMINI_API_KEY where the ledger runs."
            )
        return model
