"""What the audit routes are sent."""

from typing import Literal

from pydantic import Field

from ..messages.requests import Request

ExportFormat = Literal["jsonl", "csv"]


class Verify(Request):
    checkpoints: list[str] = Field(default=[], max_length=1_000)
    """Signed notes that the auditor kept."""
    key: str | None = None
    """The public key to trust, in place of the ledger's own."""


class ForgetItem(Request):
    resource: str
    collection: str = Field(min_length=1)
    key: str
    dry_run: bool = False
