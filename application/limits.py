"""A bound on everything: the `[limits]` table of the settings."""

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt


class Limits(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    approval_hours: float = Field(default=24, gt=0, le=24 * 366)
    """How long an approval lasts."""
    items_per_action: PositiveInt = 1_000_000
    statement_seconds: float = Field(default=30, gt=0, le=86_400)
    lock_wait_seconds: float = Field(default=5, gt=0, le=3_600)
    query_rows: PositiveInt = 10_000
    """The most rows that one read returns, whatever it asks for."""
    query_bytes: PositiveInt = 16 * 2**20
    body_bytes: PositiveInt = 32 * 2**20
    body_values: PositiveInt = 500_000
    """The most numbers, strings, arrays and objects in a body. Each takes memory to check."""
    claim_minutes: PositiveFloat = 10
    """After this long, recovery settles a claim even though its worker is alive."""
    handler_wait_seconds: float = Field(default=10, gt=0, le=3_600)
    """How long a rollback waits for a tool's handler before it reports that none has answered."""
    recent_days: float = Field(default=30, gt=0, le=36_500)
    """Activity within this period makes an item recent."""
