"""The `[gemini]` table of the settings."""

from typing import Literal

from pydantic import Field

from .table import Table


class GeminiSettings(Table):
    model: str = Field(default="gemini-4-hydrogen", pattern=r"^(\w+/)?\w[\w.-]{0,99}$")
    """The default is the one that the SDK's own documentation uses."""
    thinking_level: Literal["minimal", "low", "medium", "high", "unset"] = "high"
    """`unset` is for a model that has no thinking levels."""
    timeout_seconds: float = Field(default=60, gt=0, le=600, strict=True)
    """For one question, from start to finish."""
    second_opinion: bool = Field(default=True, strict=True)
    """False keeps the model out of verdicts although a key is set."""
    send_contents: bool = Field(default=False, strict=True)
    """Whether the model sees a sample of the changed items, keys included."""
