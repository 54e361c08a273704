"""A store that an earlier release made is migrated once, whole or not at all."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from threading import Barrier

import pytest

from safety_ledger.domain.aggregate import Stamp
from safety_ledger.domain.errors import StoreUnavailable
from safety_ledger.domain.run import Run
from safety_ledger.infrastructure.audit.views import SqlAuditViews
from safety_ledger.infrastructure.database import schema
from safety_ledger.infrastructure.store.factory import open_store
from support.faults import killed_at
from support.migrating import with_one_more

LATER = """
CREATE TABLE applied (n INTEGER); INSERT INTO applied VALUES (1);
ALTER TABLE resources ADD COLUMN note TEXT;
"""


@pytest.fixture
def upgrade(tmp_path, monkeypatch):
    def upgrade(sql=LATER):
        folder, version = with_one_more(schema.FOLDER, tmp_path / "migrations", sql)
        monkeypatch.setattr(schema, "FOLDER", folder)
        return version

    return upgrade


def save_run(store, id):
    (run := Run(id)).open(Stamp("agent", datetime(2030, 1, 1, tzinfo=UTC)), "agent")
    store.save(run)
    return run


def format_of(store):
    return int(store.db.execute("SELECT value FROM meta WHERE name = 'format_version'")[0][0])


def test_servers_that_start_together_migrate_it_once(store, opened, store_url, upgrade):
    run, version, together = save_run(store, "old"), upgrade(), Barrier(4)

    def start(_):
        together.wait()
        return opened(store_url)

    with ThreadPoolExecutor(4) as pool:
        newer, *_ = pool.map(start, range(4))
    assert (format_of(newer), newer.db.execute("SELECT n FROM applied")) == (version, [(1,)])
    assert newer.load(Run, "old") == run


def test_a_process_of_the_earlier_release_stops_writing(store, opened, store_url, upgrade):
    upgrade()
    save_run(opened(store_url), "new")
    with pytest.raises(StoreUnavailable, match="Upgrade"):
        save_run(store, "old")


def test_a_migration_that_fails_leaves_the_earlier_format(store, opened, store_url, upgrade):
    version = upgrade(f"{LATER} SELECT * FROM nowhere;")
    with pytest.raises(store.db.REFUSALS, match="nowhere"):
        opened(store_url)
    assert (format_of(store), store.db.has_table("applied")) == (version - 1, False)


def test_a_kill_before_the_commit_leaves_it_for_the_next_start(
    opened, store_url, upgrade, tmp_path
):
    first = open_store(tmp_path, store_url)
    save_run(first, "old")
    first.close()
    version = upgrade()

    assert killed_at(1, [(type(first.db), "_commit")], lambda: open_store(tmp_path, store_url))

    newer = opened(store_url)
    assert (format_of(newer), newer.db.execute("SELECT n FROM applied")) == (version, [(1,)])


def test_a_rebuild_makes_a_view_as_the_migrations_left_it(store, opened, store_url, upgrade):
    upgrade()
    SqlAuditViews(newer := opened(store_url)).rebuild(lambda *_: None)
    assert newer.db.execute("SELECT name, note FROM resources") == []


def test_a_format_that_is_not_a_number_is_named(store, opened, store_url):
    with store.db.transaction():
        store.db.execute(schema.SET_META, (schema.FORMAT, "2b"))
    with pytest.raises(StoreUnavailable, match="format 2b"):
        opened(store_url)
