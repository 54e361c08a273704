"""Where the ledger's home is. Hooks import this on every call, so it must not import pydantic."""

import os
from pathlib import Path


def default_home() -> Path:
    from platformdirs import user_data_path

    return user_data_path("safety-ledger")


def home_from_environment() -> Path:
    named = os.environ.get("SAFETY_LEDGER_HOME", "").strip()
    return (Path(named).expanduser() if named else default_home()).resolve()
