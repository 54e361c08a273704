"""What callers ask of the makers. The HTTP routes and the client share these shapes."""

from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, model_validator

from ...domain.makers.coordination import MAX_QUESTIONS
from ...domain.makers.findings import ANALYSERS, Analyser
from ...domain.makers.steps import MAX_STEPS, Step, listed
from ..messages.requests import Decision, Name, Request, RunId

DEFINITIONS_CHARACTERS = 500_000


def _says_something(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text.strip()


Sentence = Annotated[str, Field(max_length=4_000), AfterValidator(_says_something)]
Glob = Annotated[str, Field(min_length=1, max_length=4_000)]


class SweepOptions(Request):
    analysers: Annotated[tuple[Analyser, ...], BeforeValidator(listed)] = Field(
        default=ANALYSERS, min_length=1
    )
    older_than_days: float | None = Field(
        default=None, gt=0, le=36_500, description="Stale means untouched for this long."
    )
    min_confidence: float = Field(default=0.5, ge=0, le=1)
    only: Annotated[tuple[Glob, ...], BeforeValidator(listed)] = Field(
        default=(), max_length=100, description="Globs over tables or paths."
    )


class SweepParams(SweepOptions):
    """Delete what the analysers find in a folder or in one table, as their manager settles it."""

    table: str | None = Field(default=None, description="A database needs it.")


class NewSweep(SweepOptions):
    resource: Name
    run_id: RunId | None = None
    dry_run: StrictBool = False


class NewPlan(Request):
    resource: Name | None = Field(default=None, description="For the steps that name none.")
    sentence: Sentence | None = Field(default=None, description="For a model to turn into steps.")
    steps: list[Step] | None = Field(default=None, min_length=1, max_length=MAX_STEPS)
    objective: Sentence | None = Field(default=None, description="What the given steps are for.")
    run_id: RunId | None = None
    dry_run: StrictBool = Field(default=False, description="Check the steps, and propose nothing.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.sentence is None) == (self.steps is None):
            raise ValueError("give either 'sentence' or 'steps'")
        if self.sentence and (self.objective or not self.resource):
            raise ValueError("a sentence needs 'resource', and takes no 'objective'")
        return self


class NewCoordination(Request):
    objective: Sentence
    success_criteria: list[Sentence] = Field(default=[], max_length=50)
    resources: list[Name] = Field(
        default=[], max_length=20, description="By default, all that the caller may change."
    )
    team: Name | None = Field(default=None, description="By default, the shipped data-cleanup.")
    definitions: dict[str, str] | None = Field(
        default=None, max_length=200, description="A team of your own: each file's name and text."
    )
    controller: str | None = Field(default=None, max_length=130)
    max_questions: int | None = Field(default=None, ge=1, le=MAX_QUESTIONS)
    run_id: RunId | None = None

    @model_validator(mode="after")
    def _one_team(self) -> Self:
        if self.team is not None and self.definitions is not None:
            raise ValueError("give 'team' or 'definitions', not both")
        if sum(map(len, (self.definitions or {}).values())) > DEFINITIONS_CHARACTERS:
            raise ValueError(f"definitions: at most {DEFINITIONS_CHARACTERS:,} characters in all")
        return self


class Resume(Decision):
    guidance: Sentence | None = Field(
        default=None, description="A person's answer to what a coordination left open."
    )
