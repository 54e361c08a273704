"""The steps of a plan, as a person or a model writes them, and the order that they imply."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from ..errors import InvalidRequest

MAX_STEPS = 100
MAX_OVERRIDES = 100
"""The most parameters of one step that edges may override."""

Kind = Literal["action", "query", "sweep", "control"]


def listed(value: Any) -> Any:
    """People write one name bare, and several as a list or on one line with commas."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return [value] if type(value) in (int, dict) else value


def _as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


StepId = Annotated[str, Field(pattern=r"^\w[\w-]{0,63}$"), BeforeValidator(_as_text)]
StepIds = Annotated[list[StepId], BeforeValidator(listed)]
Text = Annotated[str, Field(max_length=4_000)]


class Written(BaseModel):
    """A misspelt name is an error, never ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Criterion(Written):
    """Checked once the step's action has executed."""

    description: Text = ""
    measure: Literal["changed", "rows", "value"] = Field(
        default="changed",
        description="The items that the action changed, cascades included; the rows that `query` "
        "returns; or the one number that it returns.",
    )
    query: dict[str, Any] | None = None
    at_least: float | None = None
    at_most: float | None = None
    equals: float | None = None

    @model_validator(mode="after")
    def _can_be_checked(self) -> Self:
        if (self.at_least, self.at_most, self.equals) == (None, None, None):
            raise ValueError("give at_least, at_most or equals")
        if (self.query is None) != (self.measure == "changed"):
            raise ValueError("a query goes with the measure 'rows' or 'value', and they need one")
        return self

    @property
    def most_changed(self) -> int | None:
        """The upper bound that can be enforced before the action runs."""
        bounds = [int(it) for it in (self.at_most, self.equals) if it is not None]
        return min(bounds) if bounds and self.measure == "changed" else None

    def shortfall(self, found: float) -> str | None:
        for bound, word, holds in (
            (self.equals, "exactly", found == self.equals),
            (self.at_least, "at least", found >= (self.at_least or 0)),
            (self.at_most, "at most", found <= (self.at_most or 0)),
        ):
            if bound is not None and not holds:
                return f"found {found:,.15g}, and needed {word} {bound:,.15g}"
        return None


class Edge(Written):
    to: StepId
    params: Annotated[list[Annotated[str, Field(max_length=200)]], BeforeValidator(listed)] = Field(
        min_length=1, description="What may be overridden, such as `ids` or `set.status`."
    )


class Step(Written):
    id: StepId
    kind: Kind = "action"
    description: Text = ""
    resource: str | None = Field(default=None, max_length=64)
    operation: str | None = Field(default=None, max_length=200)
    params: dict[str, Any] = {}
    after: StepIds | None = Field(default=None, description="Left out, the step before this one.")
    accept: Annotated[list[Criterion], BeforeValidator(listed)] = Field(default=[], max_length=20)
    prompt: Text = Field(default="", description="What a control step asks the model to choose.")
    context: str = Field(default="", max_length=100_000)
    uses: StepIds = Field(default=[], description="Steps whose results join the context.")
    edges: Annotated[list[Edge], BeforeValidator(listed)] = []

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        needed, allowed = _FIELDS[self.kind]
        for name in ("operation", "params", "accept", "prompt", "context", "uses", "edges"):
            if name in needed and not getattr(self, name):
                raise ValueError(f"a step of the kind '{self.kind}' needs '{name}'")
            if name not in (*needed, *allowed) and getattr(self, name):
                raise ValueError(f"a step of the kind '{self.kind}' takes no '{name}'")
        return self

    @property
    def changes_things(self) -> bool:
        return self.kind in ("action", "sweep")


_FIELDS: dict[Kind, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "action": (("operation",), ("params", "accept")),
    "query": ((), ("params",)),
    "sweep": (("params",), ("accept",)),
    "control": (("prompt", "edges"), ("context", "uses")),
}


def order_of(steps: Sequence[Step]) -> tuple[tuple[int, ...], ...]:
    """For each step, the indexes of the steps that it waits for."""
    places: dict[str, int] = {}
    for at, step in enumerate(steps):
        if places.setdefault(step.id, at) != at:
            raise InvalidRequest(f"Two steps have the id '{step.id}'. Rename one.")

    def place(step: Step, field: str, id: str) -> int:
        if id not in places:
            raise InvalidRequest(f"Step '{step.id}', {field}: there is no step '{id}'.")
        return places[id]

    waits: list[set[int]] = [set() for _ in steps]
    routed: list[list[str]] = [[] for _ in steps]
    for at, step in enumerate(steps):
        if step.after is None and at:
            waits[at].add(at - 1)
        waits[at].update(place(step, "after", id) for id in step.after or ())
        waits[at].update(place(step, "uses", id) for id in step.uses)
        for edge in step.edges:
            waits[target := place(step, "edges", edge.to)].add(at)
            if steps[target].kind == "control":
                raise InvalidRequest(
                    f"Step '{step.id}', edges: '{edge.to}' is a control step, and has no "
                    "parameters. Name this step in its 'uses' instead."
                )
            for name in edge.params:
                if len(routed[target]) == MAX_OVERRIDES:
                    raise InvalidRequest(
                        f"Edges override more than {MAX_OVERRIDES} parameters of '{edge.to}'."
                    )
                if any(_overlap(name, other) for other in routed[target]):
                    raise InvalidRequest(f"Two edges override '{name}' of '{edge.to}'. Keep one.")
                routed[target].append(name)
    try:
        TopologicalSorter(dict(enumerate(waits))).prepare()
    except CycleError as error:
        circle = " → ".join(steps[at].id for at in error.args[1])
        raise InvalidRequest(
            f"These steps wait for each other in a cycle: {circle}. A step with no 'after' waits "
            "for the one before it, and an edge must lead to a later step."
        ) from None
    return tuple(tuple(sorted(each)) for each in waits)


def _overlap(one: str, other: str) -> bool:
    return f"{one}.".startswith(f"{other}.") or f"{other}.".startswith(f"{one}.")
