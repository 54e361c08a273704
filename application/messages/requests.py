"""What callers send. The HTTP routes and the client share these shapes."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    StrictBool,
    ValidationError,
    model_validator,
)

from ...domain.action_events import ExecuteMode
from ...domain.errors import InvalidRequest
from ...domain.grants import Grant
from ...domain.merge import Take
from ...domain.plain_data import MAX_FAULTS_READ, explain, require_plain
from ...domain.principal import Role, Stage
from ...domain.run import OnConflict


def _usable_in_a_path(run_id: str) -> str:
    if not run_id.isprintable() or not run_id.strip(" ./"):
        raise ValueError("must be printable, and more than dots, slashes and spaces")
    return run_id


def _within_reason(moment: AwareDatetime) -> AwareDatetime:
    if not 1970 <= moment.year <= 9000:
        raise ValueError("must be between the years 1970 and 9000")
    return moment


Name = Annotated[str, Field(pattern=r"^\w[\w.@+-]{0,63}$")]
RunId = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_usable_in_a_path)]
Message = Annotated[str, Field(max_length=20_000)]
Reason = Annotated[str, Field(min_length=1, max_length=20_000)]
Moment = Annotated[AwareDatetime, AfterValidator(_within_reason)]


class Request(BaseModel):
    # Not deferred like the answers: FastAPI warns about a body that is built on first use.
    model_config = ConfigDict(frozen=True, extra="forbid")

    ADDED_SINCE_0_1: ClassVar[tuple[str, ...]] = ()

    def for_fingerprint(self) -> dict[str, Any]:
        """A call that an earlier release answered must still be known when it is repeated."""
        unused = {name for name in self.ADDED_SINCE_0_1 if not getattr(self, name)}
        return self.model_dump(mode="json", exclude=unused)

    @model_validator(mode="wrap")
    @classmethod
    def _is_plain(cls, fields: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if isinstance(fields, dict):
            for name, value in fields.items():
                require_plain(name, "A field's name")
                require_plain(value, str(name))
        try:
            return validate(fields)
        except ValidationError as error:
            if error.error_count() > MAX_FAULTS_READ:
                raise InvalidRequest(f"{explain(error)}.") from None
            raise


class Decision(Request):
    """A request that can name the state which its sender was looking at."""

    ADDED_SINCE_0_1: ClassVar[tuple[str, ...]] = ("seen",)

    seen: str | None = Field(
        default=None,
        min_length=1,
        max_length=100,
        description="The `state` of the action, agent, run or principal, as you were shown it. "
        "If that has moved on, nothing is done, and the answer is 409 with what changed.",
    )


class Proposal(Request):
    resource: Name
    operation: str = Field(min_length=1, max_length=200)
    params: dict[str, Any] = {}
    run_id: RunId | None = None
    reason: Message | None = None
    confidence: float | None = Field(default=None, ge=0, le=1)
    execute: ExecuteMode = "on_approval"
    not_before: Moment | None = Field(default=None, description="Once approved, wait until then.")


class Edit(Decision):
    params: dict[str, Any] | None = None
    exclude: Annotated[list[str | int], Field(min_length=1, fail_fast=True)] | None = Field(
        default=None, description="Item keys."
    )
    alternative: str | None = Field(default=None, max_length=64, description="Its `action`.")
    not_before: Moment | None = Field(default=None, description="When `schedule` is to run.")

    @model_validator(mode="after")
    def _one_change(self) -> Self:
        if [self.params, self.exclude, self.alternative].count(None) != 2:
            raise ValueError("give exactly one of 'params', 'exclude' and 'alternative'")
        return self


class Approve(Decision):
    ADDED_SINCE_0_1 = ("seen", "up_to_items")

    digest: str = Field(max_length=200)
    message: Message | None = None
    override: StrictBool = False
    up_to_items: int | None = Field(
        default=None,
        ge=1,
        le=10**12,
        strict=True,
        description="Also approve this statement on other rows and with other parameters, within "
        "the run, until this many items have changed. This action's own count too.",
    )


class Decline(Decision):
    message: Message | None = None


class Execute(Decision):
    confirm: StrictBool = False


MOST_RUNS = 1_000


class Resolution(Request):
    """A reviewer's choice for one conflict."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    action_id: str = Field(max_length=64)
    collection: str
    key: str
    take: Take = Field(
        description="`now` keeps the later work, `before` overwrites it, and `difference` takes "
        "the action's change off the present number."
    )


class RollbackOptions(Request):
    ADDED_SINCE_0_1 = ("digest", "resolutions", "resolve_all", "with_runs")

    dry_run: StrictBool = False
    on_conflict: OnConflict = "stop"
    digest: str | None = Field(
        default=None, max_length=200, description="A report's. Do only what that showed."
    )
    resolutions: tuple[Resolution, ...] = Field(default=(), fail_fast=True)
    resolve_all: Take | None = Field(
        default=None, description="The choice for every other conflict that offers it."
    )
    with_runs: tuple[RunId, ...] = Field(
        default=(), max_length=MOST_RUNS, description="Whole runs to take as well."
    )


class RollBackRuns(RollbackOptions):
    run_ids: tuple[RunId, ...] | None = Field(default=None, min_length=1, max_length=MOST_RUNS)
    principal: str | None = Field(default=None, min_length=1, max_length=80)
    resource: Name | None = None
    since: Moment | None = Field(default=None, description="Of an action's execution.")
    until: Moment | None = None

    @model_validator(mode="after")
    def _one_selection(self) -> Self:
        has_filter = any((self.principal, self.resource, self.since, self.until))
        if has_filter == (self.run_ids is not None):
            raise ValueError(
                "give either 'run_ids', or any of 'principal', 'resource', 'since' and 'until'"
            )
        if self.since and self.until and self.since >= self.until:
            raise ValueError("'since' must be before 'until'")
        return self


class RollBack(RollbackOptions):
    only: str | None = Field(default=None, max_length=64, description="Undo just this action.")
    after: str | None = Field(
        default=None, max_length=64, description="Undo what followed this action."
    )

    @model_validator(mode="after")
    def _one_selection(self) -> Self:
        if self.only is not None and self.after is not None:
            raise ValueError("give 'only' or 'after', not both")
        return self


class NewPrincipal(Request):
    name: Name
    role: Role
    grants: tuple[Grant, ...] = Field(default=(), max_length=1_000)
    stage: Stage = "supervised"
    token_expires_at: Moment | None = None


class NewToken(Request):
    expires_at: Moment | None = None


class NewGrants(Decision):
    grants: tuple[Grant, ...] = Field(max_length=1_000)


class NewResource(Request):
    name: Name
    url: str = Field(min_length=1, max_length=8_000)
    replace: StrictBool = Field(default=False, description="The same resource has a new URL.")


class _AboutAFreeze(Request):
    reason: Reason
    resource: Name | None = None
    principal: str | None = Field(default=None, max_length=80)


class Unfreeze(_AboutAFreeze):
    ADDED_SINCE_0_1 = ("freeze_ids",)

    freeze_ids: tuple[Annotated[str, Field(max_length=64)], ...] | None = Field(
        default=None,
        min_length=1,
        max_length=1_000,
        description="Lift only these, which you were shown. If one no longer holds, nothing is "
        "lifted, and the answer is 409.",
    )


class DeclareFreeze(_AboutAFreeze):
    starts_at: Moment | None = None
    ends_at: Moment | None = None


Order = Literal["oldest", "newest"]
