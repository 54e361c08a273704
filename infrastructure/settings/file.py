"""`safety-ledger.toml` in the home. It is optional, and is checked whole at start-up."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict

from ...application.settings import GatewaySettings, Limits, Periods, RecordingSettings
from ...domain.errors import InvalidSettings
from ...domain.facts import Hints
from ...domain.oversight.settings import OversightSettings
from ...domain.rules.policy import Policy
from .audit import AuditSettings
from .console import ConsoleSettings
from .gemini import GeminiSettings
from .makers import MakerSettings
from .mcp import McpSettings
from .notifications import NotificationSettings
from .table import cause_of
from .text_files import decode, parse_toml
from .tools import HttpTool

FILE_NAME = "safety-ledger.toml"


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    limits: Limits = Limits()
    checker: Policy = Policy()
    console: ConsoleSettings = ConsoleSettings()
    gateway: GatewaySettings = GatewaySettings()
    gemini: GeminiSettings = GeminiSettings()
    audit: AuditSettings = AuditSettings()
    makers: MakerSettings = MakerSettings()
    mcp: McpSettings = McpSettings()
    notifications: NotificationSettings = NotificationSettings()
    oversight: OversightSettings = OversightSettings()
    recording: RecordingSettings = RecordingSettings()
    recovery: Periods = Periods()
    resources: dict[str, Hints] = {}
    tools: dict[str, dict[str, HttpTool]] = {}


def read_settings(home: Path) -> Settings:
    path = home / FILE_NAME
    try:
        return Settings.model_validate(parse_toml(decode(path.read_bytes())))
    except FileNotFoundError:
        # Passing over a misnamed file would silently switch off the rules in it.
        if (near := next(filter(_is_misnamed, home.glob("*")), None)) is None:
            return Settings()
        cause = f"there is no such file, but there is '{near.name}'. Rename or remove that"
    except (OSError, ValueError, RecursionError) as error:
        cause = cause_of(error)
    raise InvalidSettings(f"The settings in {path} cannot be used: {cause}.")


def write_template(home: Path) -> bool:
    """Write the commented settings file, unless there is one. Returns whether it did."""
    try:
        with (home / FILE_NAME).open("xb") as file:
            file.write(Path(__file__).with_name("template.toml").read_bytes())
    except FileExistsError:
        return False
    return True


def _is_misnamed(path: Path) -> bool:
    return path.name.lower().replace("_", "-").removesuffix(".txt") == FILE_NAME
