"""What a release stored opens in every later one. `write_ledger.py` makes the archives."""

import shutil
from contextlib import closing
from datetime import timedelta

import pytest
from compatibility.story import Story

from safety_ledger.api import drill
from safety_ledger.domain.aggregate import EVENT_TYPES
from safety_ledger.infrastructure.store.copy import copy_store
from support.folder_oracle import Folder
from support.gemini_server import GeminiServer
from support.sqlite_oracle import SqliteFile
from support.stored_ledgers import (
    ARCHIVES,
    DATA,
    StoredLedger,
    assert_answers_as_it_did,
    assert_verifies,
    since_the_first,
)


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.name)
def stored(request, tmp_path, monkeypatch):
    with closing(StoredLedger(request.param, tmp_path / "stored", monkeypatch)) as stored:
        yield stored


def assert_rolls_back(stored):
    crm, first, files = stored.database("crm"), stored.database("crm-first"), stored.files
    for each in (crm, first):
        each.write("UPDATE contacts SET name = 'later work' WHERE id = 2")
    assert crm.contents() != first.contents()
    assert files.texts().keys() != stored.facts["first_files"].keys()
    for run_id, tier in (("recent", "journal"), ("archived", "archive")):
        assert stored.reviewer.get_run(run_id).tier == tier
        report = stored.roll_back(run_id)
        assert (report.status, {it.verified for it in report.actions}) == ("rolled_back", {True})
    assert crm.contents() == first.contents()
    found = {name: (files / name).read_bytes().decode() for name in files.texts()}
    assert found == stored.facts["first_files"]


def test_no_type_of_event_is_forgotten_and_the_next_release_will_store_them_all(
    tmp_path, monkeypatch
):
    ours = {topic for topic, it in EVENT_TYPES.items() if it.__module__.startswith("safety_ledger")}
    held = set()
    for archive in ARCHIVES:
        with closing(StoredLedger(archive, tmp_path / archive.name, monkeypatch)) as stored:
            held.update(stored.event_types())
    assert held <= ours
    monkeypatch.setenv(DATA, str(tmp_path / "data"))
    monkeypatch.setattr(drill, "RECORDS", 1)  # It runs on a scratch ledger, and adds one event.
    with GeminiServer(monkeypatch) as model, closing(Story(tmp_path, model)) as story:
        story.tell()
        assert set(story.event_types()) == ours
        assert story.admin.verify().ok


def test_it_verifies_and_answers_as_it_did_before_and_after_a_rebuild(stored):
    assert assert_verifies(stored).contents_checked > 100
    assert_answers_as_it_did(stored)
    stored.admin.rebuild()
    assert_answers_as_it_did(stored)


def test_its_runs_roll_back_and_later_work_stays(stored):
    assert_rolls_back(stored)
    stored.admin.checkpoint()
    assert_verifies(stored)


@pytest.mark.parametrize("stored", since_the_first(ARCHIVES), indirect=True, ids=lambda it: it.name)
def test_its_migration_and_its_shell_session_roll_back_and_an_undo_is_redone(stored):
    billing, first = stored.database("billing"), stored.database("billing-first")
    project = Folder(stored.data / "project")
    stored.admin.add_resource("project", f"file://{stored.data}/project", replace=True)
    assert ("drafts" in billing.contents(), "c" in project.texts()) == (False, False)
    for each in (billing, first):
        each.write("INSERT INTO invoices (id, total) VALUES (4, 1.5)")

    for run_id in ("migrated", "shell"):
        report = stored.roll_back(run_id)
        assert (report.status, {it.verified for it in report.actions}) == ("rolled_back", {True})
    assert billing.contents() == first.contents()
    assert project.texts() == {"a": "1", "b": "2", "c": "3"}

    stored.reviewer.redo("reverted")
    first.write("ALTER TABLE invoices DROP COLUMN fax")
    assert billing.contents() == first.contents()
    assert_verifies(stored)


def test_an_action_that_was_waiting_still_runs_on_its_digest(stored):
    [waiting] = stored.reviewer.actions(run_id="waiting")
    assert stored.approve(waiting).status == "executed"
    assert stored.database("db").one("SELECT n FROM items WHERE id = 2") == 9


def test_years_later_its_contents_expire_and_it_still_verifies(stored):
    stored.now += timedelta(days=3_650)
    stored.ledger.retention.age()
    assert stored.roll_back("recent").status == "conflict"
    assert assert_verifies(stored).contents_removed > 100


def test_a_lost_archive_is_noticed(stored):
    shutil.rmtree(stored.home / "archive")
    assert {it.kind for it in stored.admin.verify().findings} == {"contents_missing"}


def test_it_moves_to_postgresql(stored, postgres):
    stored.store_url = postgres.new_database()
    copy_store(stored.ledger.store, stored.store_url, lambda *_: None, retire=True)
    stored.restart()
    assert_answers_as_it_did(stored)
    assert_rolls_back(stored)
    assert_verifies(stored)


def test_once_migrated_it_has_the_tables_of_a_new_installation(stored, world, shop):
    def schema(path, name="%"):
        rows = SqliteFile(path).rows(f"SELECT sql FROM sqlite_schema WHERE tbl_name LIKE '{name}'")
        return sorted("".join(sql.split()) for (sql,) in rows if sql)

    stored.roll_back("recent")
    world.do("DELETE FROM orders WHERE id = 10")
    assert schema(stored.home / "ledger.db") == schema(world.home / "ledger.db")
    markers = "_safety_ledger_markers"
    assert schema(stored.data / "crm.db", markers) == schema(shop.path, markers) != []
