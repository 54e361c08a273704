"""The `[mcp]` table of the settings: how `safety-ledger mcp --wrap` treats a server's tools."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from ...domain.errors import InvalidSettings
from .table import Table, cause_of, strings_in
from .text_files import decode, parse_toml

PLACEHOLDER = re.compile(r"\{ *([A-Za-z_][\w-]*(?:\.[\w-]+)*) *\}")
_MEANT_AS_ONE = re.compile(r"\{\{ *[A-Za-z_][^{}\s]* *\}\}|\{ *[A-Za-z_][^{}\s]* *\}")


class Inverse(Table):
    tool: str = Field(min_length=1)
    arguments: dict[str, Any] = Field(default={})
    """`{NAME}` stands for an argument of the first call, and `{result.NAME}` for a result."""

    @property
    def needs(self) -> set[str]:
        """The first call's arguments that it names."""
        paths = (path for text in strings_in(self.arguments) for path in PLACEHOLDER.findall(text))
        return {path.partition(".")[0] for path in paths} - {"result"}

    @model_validator(mode="after")
    def _placeholders_are_well_formed(self) -> Self:
        """A malformed one would be sent as text, and an undo that did nothing would pass."""
        for text in strings_in(self.arguments):
            for found in _MEANT_AS_ONE.findall(text):
                if not PLACEHOLDER.fullmatch(found):
                    raise ValueError(f"{found} is not a placeholder, such as {{result.ids.0}}")
        return self


class Wrapped(Table):
    reads: tuple[str, ...] = ()
    """Globs over the names of tools that pass through. The server's own hints are not trusted."""
    errors_change_nothing: tuple[str, ...] = ()
    """Globs over tools that have done nothing when they answer with an error."""
    inverses: dict[str, Inverse] = Field(default={})
    withhold: tuple[str, ...] = ()
    """Globs over environment variables that the server is not given, besides the ledger's."""
    wait_seconds: float = Field(default=25, ge=0, le=86_400)
    """How long a call waits for a decision before it tells the model that it is held."""

    @model_validator(mode="after")
    def _reads_have_no_inverse(self) -> Self:
        for tool, inverse in self.inverses.items():
            for name in (tool, inverse.tool):
                if matches(name, self.reads):
                    raise ValueError(f"'{name}' is in `inverses`, so `reads` must not match it")
        return self


class McpSettings(Table):
    wrap: dict[str, Wrapped] = Field(default={})
    """By the name of the `caller://` resource that stands for the server."""


def read_mcp_settings(path: Path, *, required: bool) -> McpSettings:
    """Only `[mcp]` is read, since the agent's machine should hold no other settings."""
    try:
        return McpSettings.model_validate(parse_toml(decode(path.read_bytes())).get("mcp", {}))
    except (OSError, ValueError, RecursionError) as error:
        if not required and isinstance(error, FileNotFoundError | PermissionError):
            return McpSettings()  # Then no tool counts as a read, which is the safe default.
        cause = cause_of(error, within=["mcp"])
    raise InvalidSettings(f"The settings in {path} cannot be used: {cause}.")


def matches(name: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)
