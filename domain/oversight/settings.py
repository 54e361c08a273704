"""The `[oversight]` table of the settings."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

Response = Literal["off", "notify", "pause", "roll_back"]
TriggerName = Literal["failures", "deletion_rate", "response_time", "recovery_requests"]


def _or_off(value: Any, as_number: ValidatorFunctionWrapHandler) -> Any:
    try:
        return None if value == "off" else as_number(value)
    except ValidationError:
        raise ValueError('give a whole number from 0, or "off"') from None


Count = Annotated[int, Field(ge=0, strict=True)]
Sample = Annotated[int, Field(ge=1, strict=True)]
Ceiling = Annotated[Count | None, WrapValidator(_or_off)]
"""TOML has no null, so the settings spell None as "off"."""
Share = Annotated[float, Field(ge=0, le=1, strict=True)]
Factor = Annotated[float, Field(gt=0, le=1e9, strict=True)]
Days = Annotated[float, Field(ge=0, le=10_000, strict=True)]
Seconds = Annotated[float, Field(gt=0, le=1e7, strict=True)]


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Autonomy(Table):
    automatic_promotion: StrictBool = False
    monitored_days: Days = 30
    monitored_actions: Count = 100
    autonomous_days: Days = 90
    autonomous_actions: Count = 500
    min_executed: Count = 20
    error_rate: Share = 0.01
    min_ratings: Count = 1
    good_rating: float = Field(default=4, ge=1, le=5, strict=True)
    clean_days: Days = 90
    """How long a severe incident, or an attempt to get round the gate, bars a promotion."""
    review_days: Days = 90
    spike_errors: Sample = 3
    spike_rate: Share = 0.05


class Budgets(Table):
    deleted_per_minute: Ceiling = 100
    deleted_per_hour: Ceiling = 500
    deleted_per_day: Ceiling = 2_000
    updated_per_day: Ceiling = 2_000
    deleted_per_run: Ceiling = None
    updated_per_run: Ceiling = None
    changed_per_run: Ceiling = None


class Flood(Table):
    waiting: Ceiling = 2_000
    """An agent's pending and blocked actions."""
    refusals: Ceiling = 2_000
    proposals: Ceiling = None
    dry_runs: Ceiling = 60
    """Of a rollback. One that was meant to go ahead and ended in a conflict counts too."""
    minutes: float = Field(default=10, gt=0, le=1_440, strict=True)
    """The period for `refusals`, `proposals` and `dry_runs`."""


class Anomalies(Table):
    enabled: StrictBool = True
    min_days: int = Field(default=7, ge=2, strict=True)
    """The working days that make a baseline."""
    deviations: Factor = 3
    odd_hour_share: Factor = 0.5
    usual_hour_share: Share = 0.1
    """An hour of the day is usual if the agent worked in it on this share of its working days."""


class Failures(Table):
    response: Response = "roll_back"
    above: Share = 0.05
    min_sample: Sample = 20


class DeletionRate(Table):
    response: Response = "roll_back"
    times: Factor = 5
    min_sample: Sample = 20
    min_hours: Sample = 3
    """The hours with deletions that make a history."""
    held: Ceiling = 500
    """Deletions asked for after a budget or an anomaly said wait. This needs no history."""


class ResponseTime(Table):
    response: Response = "pause"
    times: Factor = 3
    min_sample: Sample = 20
    min_seconds: float = Field(default=1, ge=0, le=1e7, strict=True)
    """Anything quicker is noise, whatever the baseline."""


class RecoveryRequests(Table):
    response: Response = "pause"
    above: Count = 10


class Triggers(Table):
    minutes: float = Field(default=60, ge=1, le=1_440, strict=True)
    """How far back they look. `recovery_requests` always looks at a day."""
    failures: Failures = Failures()
    deletion_rate: DeletionRate = DeletionRate()
    response_time: ResponseTime = ResponseTime()
    recovery_requests: RecoveryRequests = RecoveryRequests()


class Breaker(Table):
    faults: Ceiling = 5
    within_seconds: Seconds = 300
    open_seconds: Seconds = 30
    max_open_seconds: Seconds = 600


class AgentSettings(Table):
    """All that can differ from one agent to the next."""

    baseline_days: int = Field(default=30, ge=1, le=366, strict=True)
    autonomy: Autonomy = Autonomy()
    budgets: Budgets = Budgets()
    flood: Flood = Flood()
    anomalies: Anomalies = Anomalies()
    triggers: Triggers = Triggers()


class OversightSettings(AgentSettings):
    breaker: Breaker = Breaker()
    drill_seconds: Seconds = 60
    agents: dict[str, AgentSettings] = {}

    @model_validator(mode="before")
    @classmethod
    def _agents_inherit(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(given.get("agents"), dict):
            return given
        common = {
            name: value for name, value in given.items() if name in AgentSettings.model_fields
        }
        agents = {name: _merged(common, own) for name, own in given["agents"].items()}
        return {**given, "agents": agents}

    def of(self, agent: str) -> AgentSettings:
        return self.agents.get(agent, self)


def _merged(common: Any, own: Any) -> Any:
    if not (isinstance(common, Mapping) and isinstance(own, Mapping)):
        return own
    return {**common, **{name: _merged(common.get(name), value) for name, value in own.items()}}
