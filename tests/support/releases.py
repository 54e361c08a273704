"""Release 0.1.0's own source, from the repository's history."""

import os
import subprocess
from pathlib import Path

import pytest

from support.served import clean_environment

FIRST_RELEASE = "1586493"


def unpack_first_release(folder):
    """Returns an environment in which Python imports that release, and its tests' support."""
    command = ["git", "archive", "--prefix=safety_ledger/", FIRST_RELEASE]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True).stdout
    if not archive:
        pytest.skip("This checkout lacks the history.")
    subprocess.run(["tar", "-xC", folder], input=archive, check=True)
    path = f"{folder}{os.pathsep}{folder / 'safety_ledger' / 'tests'}"
    return clean_environment() | {"PYTHONPATH": path}
