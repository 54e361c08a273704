"""The `[audit]` table of the settings. A relative path starts at the home."""

from pathlib import Path

from pydantic import Field

from .table import Table


class AuditSettings(Table):
    checkpoint_folder: Path = Path("checkpoints")
    """Choose a place that those who can write to the store cannot."""
    checkpoint_seconds: float = Field(default=300, ge=0, le=366 * 86_400)
    """How often a server signs new events. 0 is never."""
    signing_key: Path = Path("keys/checkpoint.key")
    """Made on first use."""
    origin: str | None = Field(default=None, pattern=r"^[!-*,-~]{1,200}$")
    """The log's name in a key that is made from now on: ASCII, with no space or plus sign."""
