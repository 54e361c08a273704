"""The `SAFETY_LEDGER_*` variables."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from ...domain.errors import InvalidSettings, ResourceUnavailable
from .home import default_home


class Environment(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="SAFETY_LEDGER_", env_ignore_empty=True, frozen=True, str_strip_whitespace=True
    )

    home: Path = Field(default_factory=default_home)
    store: SecretStr | None = None
    url: str | None = None
    token: SecretStr | None = None


def made_private(home: Path) -> Path:
    """The home, made on first use and readable by its owner alone."""
    try:
        home = home.expanduser().resolve()
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Only a new home's mode is set. The owner may change it afterwards.
        if all(entry.name == "safety-ledger.toml" for entry in home.iterdir()):
            home.chmod(0o700)
    except (OSError, RuntimeError) as error:
        raise InvalidSettings(
            f"The ledger's home {home} cannot be used: {getattr(error, 'strerror', error)}. "
            "Set SAFETY_LEDGER_HOME to a folder of your own."
        ) from None
    return home


def with_variables(text: str, spell: Callable[[str], str] = str) -> str:
    """Replace each `${NAME}` from the environment, so that a secret need never be stored."""

    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise ResourceUnavailable(
                f"The environment variable {match[1]} is not set where the ledger runs."
            )
        return spell(os.environ[match[1]])

    return re.sub(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}", value, text)
