"""The `[checker]` table of the settings."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, field_validator

from ..facts import Hints
from .own_rules import Rule

BUILT_IN_REVISION = 4
"""Raise it whenever the built-in rules decide differently. A test checks that."""


class Policy(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    review_above: int = Field(default=100, ge=0, strict=True)
    """An action that changes more items than this needs review."""
    medium_above: int = Field(default=10, ge=0, strict=True)
    """Updating more rows than this is a medium risk, which only an autonomous agent takes alone."""
    bulk_above: int = Field(default=10, ge=1, strict=True)
    """Removing up to this many rows or files, with no other risk, is likewise a medium risk."""
    min_confidence: float = Field(default=0.7, ge=0, le=1, strict=True)
    recovery_days: float = Field(default=30, gt=0, le=3_650, strict=True)
    """How long the `soft_delete` alternative keeps what it archives."""
    delay_hours: float = Field(default=24, gt=0, le=24 * 366, strict=True)
    """How long the `schedule` alternative waits."""
    rules: tuple[Rule, ...] = ()

    _version: str = PrivateAttr()

    @field_validator("rules", mode="before")
    @classmethod
    def _is_a_list(cls, rules: Any) -> Any:
        if isinstance(rules, dict):
            raise ValueError("start each rule with [[checker.rules]], in double brackets")
        return rules

    @field_validator("rules")
    @classmethod
    def _names_differ(cls, rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
        names = [rule.name for rule in rules]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two rules are named '{twice}'; give each its own name")
        return rules

    def model_post_init(self, context: Any) -> None:
        self._version = self._named()

    @property
    def version(self) -> str:
        """Names the built-in rules and the settings together."""
        return self._version

    def versioned_with(self, hints: Mapping[str, Hints], recent_days: float) -> Self:
        """The same policy, with a version that also covers the settings that shape the facts."""
        policy = self.model_copy()
        said = {name: hint.model_dump() for name, hint in hints.items()}
        policy._version = self._named(said, float(recent_days))
        return policy

    def _named(self, *more: Any) -> str:
        # 30 and 30.0 are one setting.
        own = {k: float(v) if type(v) is int else v for k, v in self.model_dump().items()}
        digest = hashlib.sha256(json.dumps([own, *more], sort_keys=True).encode())
        return f"{BUILT_IN_REVISION}-{digest.hexdigest()[:12]}"
