"""The long SQL, which is kept in files of its own."""

from functools import cache
from pathlib import Path

SCHEMA = "safety_ledger_guard"
VERSION = 1
"""Of what the scripts install. A release that changes it upgrades the older ones in install.sql."""
INTERNAL = (SCHEMA, "safety_ledger_store")
"""No statement may touch these. The second holds a ledger, whether this one or another."""


@cache
def script(name: str) -> str:
    return (Path(__file__).parent / "sql" / f"{name}.sql").read_text(encoding="utf-8")


def text_literal(text: str) -> str:
    """Read the same way whatever `standard_conforming_strings` is."""
    quoted = "'" + text.replace("'", "''") + "'"
    return "E" + quoted.replace("\\", "\\\\") if "\\" in text else quoted
