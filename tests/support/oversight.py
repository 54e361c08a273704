from datetime import UTC, datetime

import pytest
from freezegun import freeze_time

from support.agents import Agent

RECORDS = """
CREATE TABLE records (id INTEGER PRIMARY KEY, name TEXT, n INT NOT NULL DEFAULT 0);
CREATE TABLE notes (id INTEGER PRIMARY KEY, body TEXT);
WITH RECURSIVE ids(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids WHERE id < 1206)
INSERT INTO records (id, name) SELECT id, 'Record ' || id FROM ids;
"""


@pytest.fixture
def clock():
    """Stopped at nine on a Monday morning. Name it before `world`, so that agents begin then."""
    with freeze_time(datetime(2031, 3, 3, 9, 0, tzinfo=UTC), real_asyncio=True) as clock:
        yield clock


@pytest.fixture
def db(guard):
    return guard(RECORDS)


@pytest.fixture
def bot(world, db):
    return Agent(world, "bot", "autonomous")


@pytest.fixture
def novice(world, db):
    return Agent(world, "novice", "supervised")
