"""The long SQL, which is kept in files of its own."""

from functools import cache
from pathlib import Path

SCHEMA = "safety_ledger_guard"
FOLDER = Path(__file__).parents[1] / "scripts"
INTERNAL = (SCHEMA, "safety_ledger_store")
"""No statement may touch these. The second holds a ledger, whether this one or another."""


@cache
def script(name: str) -> str:
    return (FOLDER / f"{name}.sql").read_text(encoding="utf-8")


def text_literal(text: str) -> str:
    """Read the same way whatever `standard_conforming_strings` is."""
    quoted = "'" + text.replace("'", "''") + "'"
    return "E" + quoted.replace("\\", "\\\\") if "\\" in text else quoted
