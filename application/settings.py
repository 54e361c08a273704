"""The `[limits]`, `[recovery]`, `[recording]` and `[gateway]` tables of the settings."""

from datetime import timedelta
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator


class Limits(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    approval_hours: float = Field(default=24, gt=0, le=24 * 366)
    """How long an approval lasts."""
    items_per_action: PositiveInt = 1_000_000
    statements_per_action: PositiveInt = 20_000
    statement_seconds: float = Field(default=30, gt=0, le=86_400)
    """For one statement, and for all the statements of a transaction together."""
    lock_wait_seconds: float = Field(default=5, gt=0, le=3_600)
    rollback_seconds: float = Field(default=120, gt=0, le=86_400)
    """The longest that a rollback, or its dry run, keeps rows of a database locked."""
    schema_lock_seconds: float = Field(default=5, gt=0, le=86_400)
    """The longest that a schema change's dry run locks a table, unless a person allows more."""
    large_table_rows: PositiveInt = 100_000
    """A schema change that would read or rewrite a larger table is not tried without a person."""
    query_rows: PositiveInt = 10_000
    """The most rows that one read returns, whatever it asks for."""
    query_bytes: PositiveInt = 16 * 2**20
    returned_rows: PositiveInt = 1_000
    """The most rows that are kept of what one statement of an action returns."""
    returned_bytes: PositiveInt = 2**20
    """For all the statements of an action together."""
    body_bytes: PositiveInt = 32 * 2**20
    body_values: PositiveInt = 500_000
    """The most numbers, strings, arrays and objects in a body. Each takes memory to check."""
    calls_per_principal: int = Field(default=50, ge=1, le=1_000)
    waits_per_principal: int = Field(default=200, ge=1, le=100_000)
    connections_per_principal: int = Field(default=4, ge=1, le=100)
    """To each guarded PostgreSQL database. All three are at once, in each worker process."""
    share_wait_seconds: float = Field(default=5, gt=0, le=3_600)
    """A call that waits for a connection is refused once none of its principal's ends this soon."""
    claim_minutes: PositiveFloat = 10
    """After this long, recovery settles a claim even though its worker is alive."""
    handler_wait_seconds: float = Field(default=10, gt=0, le=3_600)
    """How long a rollback waits for a tool's handler before it reports that none has answered."""
    recent_days: float = Field(default=30, gt=0, le=36_500)
    """Activity within this period makes an item recent."""

    @property
    def approval_lasts(self) -> timedelta:
        return timedelta(hours=self.approval_hours)


class Periods(BaseModel):
    """How long undo stays possible."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    proposer_minutes: float = Field(default=15, ge=0, le=10_000_000)
    """How long an agent can undo its own unattended actions without a reviewer."""
    journal_days: float = Field(default=30, ge=0, le=10_000)
    archive_days: float = Field(default=90, gt=0, le=10_000)
    """When the contents are removed, counted from the same moment as `journal_days`."""
    archive_folder: Path = Path("archive")
    """Relative to the home."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.journal_days > self.archive_days and "journal_days" in self.model_fields_set:
            raise ValueError("journal_days cannot be more than archive_days")
        return self

    @property
    def for_proposer(self) -> timedelta:
        return timedelta(minutes=self.proposer_minutes)

    @property
    def in_journal(self) -> timedelta:
        return timedelta(days=self.journal_days)

    @property
    def in_archive(self) -> timedelta:
        return timedelta(days=self.archive_days)


class RecordingSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    leave_out: tuple[str, ...] = (
        *("node_modules", ".venv", "venv", "__pycache__", ".cache", ".gradle", ".next", ".turbo"),
        *(".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox"),
    )
    """Globs for a name at any depth or, with a slash, for a path from the folder's top."""
    also_leave_out: tuple[str, ...] = ()
    largest_file_mb: float = Field(default=50, gt=0, le=10**7)
    store_mb: float = Field(default=5_000, gt=0, le=10**9)
    """For each folder: the contents of its snapshot, and those that its recorded runs keep."""
    keep_days: float = Field(default=30, gt=0, le=10_000)
    """After this long with no call, a recorded run expires, and so does a folder's snapshot."""
    call_minutes: float = Field(default=30, gt=0, le=100_000)
    """A call that has not ended by then is taken to have been cancelled."""
    on_failure: Literal["refuse", "warn"] = "refuse"
    """What a hook does with a call for which it cannot take a snapshot."""


class GatewaySettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    tls_certificate: Path | None = None
    """In PEM, with any chain. Relative to the home, as is the key."""
    tls_key: Path | None = None
    """Only if the certificate's file does not hold it."""
    idle_in_transaction_seconds: float = Field(default=60, gt=0, le=86_400)
    transaction_seconds: float = Field(default=300, gt=0, le=86_400)
    longest_wait_seconds: float = Field(default=3_600, ge=0, le=86_400)
    """For a held commit, whatever its client asks for."""
    message_bytes: int = Field(default=32 * 2**20, ge=2**16, le=2**30)
    connections_per_principal: PositiveInt = 20
    connections: PositiveInt = 200
    """Both are for each worker process."""

    @model_validator(mode="after")
    def _has_a_certificate_for_its_key(self) -> Self:
        if self.tls_key and not self.tls_certificate:
            raise ValueError("tls_key needs tls_certificate")
        return self

    def with_paths_from(self, home: Path) -> Self:
        files = {"tls_certificate": self.tls_certificate, "tls_key": self.tls_key}
        return self.model_copy(
            update={name: home / it.expanduser() for name, it in files.items() if it}
        )
