"""The `[gemini]` table of the settings."""

from typing import Literal, get_args

from pydantic import Field, field_validator

from .table import Table

_Usual = Literal["minimal", "low", "medium", "high", "unset"]


class GeminiSettings(Table):
    model: str = Field(default="gemini-4-hydrogen", pattern=r"^(\w+/)?\w[\w.-]{0,99}$")
    """The default is the one that the SDK's own documentation uses."""
    thinking_level: _Usual | str = "high"
    """Any that the installed SDK knows. `unset` is for a model that has no thinking levels."""
    timeout_seconds: float = Field(default=60, gt=0, le=600, strict=True)
    """For one question, from start to finish."""
    second_opinion: bool = Field(default=True, strict=True)
    """False keeps the model out of verdicts although a key is set."""
    send_contents: bool = Field(default=False, strict=True)
    """Whether the model sees a sample of the changed items, keys included."""

    @field_validator("thinking_level")
    @classmethod
    def _is_known_to_the_sdk(cls, given: str) -> str:
        level = given.strip().lower()
        if level in get_args(_Usual):  # The SDK takes a second to import.
            return level
        from google.genai.types import ThinkingLevel

        known = [it.name.lower() for it in ThinkingLevel if "UNSPECIFIED" not in it.name]
        if level not in known:
            raise ValueError(f"must be one of {', '.join(known)} or unset")
        return level
