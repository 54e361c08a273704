"""The `[makers]` table of the settings."""

from pathlib import Path

from ...application.makers.ports import MakerLimits


class MakerSettings(MakerLimits):
    teams_folder: Path = Path("teams")
    """It has a folder for each team. A relative path starts at the home."""
