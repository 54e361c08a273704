"""Skips, with the reason, for what a machine may lack."""

import os
from pathlib import Path

import pytest

SAMPLE_DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


def need(found, what):
    """CI installs every program, so there a missing one is a failure."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return found


def need_postgres_for_django(db):
    if int(db.one("SHOW server_version_num")) < 14_00_00:
        pytest.skip("Django needs PostgreSQL 14")


def sample_data(name):
    path = SAMPLE_DATA / name
    if not path.exists():
        pytest.skip(f"the public sample database ../shared/data/{name} is missing")
    return path
