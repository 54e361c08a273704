"""A guard that an earlier release installed is migrated on first use, with no command to run."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from safety_ledger.domain.errors import ResourceUnavailable
from safety_ledger.infrastructure.migrations import Migrations
from safety_ledger.infrastructure.resources.postgres.install import installation
from safety_ledger.infrastructure.resources.postgres.session.connection import Connection
from support.faults import killed_at
from support.postgres_oracle import PostgresDatabase
from support.resource_contract import config_for

LATER = "CREATE TABLE safety_ledger_guard.applied AS SELECT 1 AS n;"
VERSION = "SELECT version FROM safety_ledger_guard.installation"


@pytest.fixture
def guarded(postgres, world):
    with closing(PostgresDatabase(postgres, "CREATE TABLE t (id int PRIMARY KEY)")) as database:
        world.admin.add_resource("db", database.url)
        world.do("INSERT INTO t VALUES (1)")
        yield database


def upgrade(world, monkeypatch, sql=LATER):
    later = Migrations([*installation.MIGRATIONS.steps, sql])
    monkeypatch.setattr(installation, "MIGRATIONS", later)
    world.restart()
    return later.latest


def test_racing_calls_migrate_it_once_and_earlier_work_rolls_back(world, guarded, monkeypatch):
    version = upgrade(world, monkeypatch)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: world.propose(f"INSERT INTO t VALUES ({n})", run="b"), range(2, 6)))
    assert (guarded.one(VERSION), guarded.one("TABLE safety_ledger_guard.applied")) == (version, 1)
    assert (world.roll_back().status, guarded.rows("TABLE t")) == ("rolled_back", [])


def test_one_that_fails_or_is_killed_leaves_the_earlier_guard(world, guarded, monkeypatch):
    before = guarded.definition()
    with monkeypatch.context() as patch:
        upgrade(world, patch, f"{LATER} PERFORM 1 / 0;")
        with pytest.raises(ResourceUnavailable, match="division by zero"):
            world.propose("DELETE FROM t")
    version = upgrade(world, monkeypatch)

    def migrate():
        with Connection.connect(guarded.url, autocommit=True) as owner:
            installation.migrate(owner, config_for(guarded.url, world.home))

    # Its statements are: the version, the owner's name, the migration and COMMIT.
    assert killed_at(4, [(Connection, "execute")], migrate)
    assert (guarded.one(VERSION), guarded.definition()) == (version - 1, before)
    assert world.roll_back().status == "rolled_back"
    assert guarded.one(VERSION) == version
