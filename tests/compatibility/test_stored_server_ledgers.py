"""What a release put in PostgreSQL and kept for a mailbox works in every later one."""

from contextlib import closing

import pytest

from support.stored_ledgers import assert_answers_as_it_did, assert_verifies, since_the_first
from support.stored_server_ledgers import SERVER_ARCHIVES, StoredServerLedger, dump_of
from support.world import World


@pytest.fixture(params=SERVER_ARCHIVES, ids=lambda archive: archive.name)
def stored(request, tmp_path, postgres, dovecot, monkeypatch):
    ledger = StoredServerLedger(request.param, tmp_path, postgres, dovecot, monkeypatch)
    with closing(ledger), closing(ledger.database):
        yield ledger


def rows(stored):
    stored.database.write("SET TimeZone = 'UTC'")
    return [row for (row,) in stored.database.rows(stored.facts["rows_query"])]


def test_it_verifies_answers_as_it_did_and_rolls_back(stored):
    assert_verifies(stored)
    assert_answers_as_it_did(stored)
    assert rows(stored) != stored.facts["first_rows"]
    assert stored.mailbox.subjects() == ["Invitation"]

    report = stored.roll_back("recent")

    assert (report.status, {it.verified for it in report.actions}) == ("rolled_back", {True})
    assert rows(stored) == stored.facts["first_rows"]
    assert stored.mailbox.subjects() == ["Invitation", "Offer", "Receipt"]
    assert stored.roll_back("undone").restored_count == 0
    assert rows(stored) == stored.facts["first_rows"]
    stored.admin.rebuild()
    assert_verifies(stored)


@pytest.mark.parametrize(
    "stored", since_the_first(SERVER_ARCHIVES), indirect=True, ids=lambda it: it.name
)
def test_its_commits_through_the_gateway_and_its_migration_roll_back(stored):
    if int(stored.database.one("SHOW server_version_num")) < 15_00_00:
        pytest.skip("PostgreSQL 15 dropped the table, and an older one may not make it the same")
    assert "drafts" not in stored.database.dump()

    report = stored.roll_back("migrated")

    assert (report.status, [it.verified for it in report.actions]) == ("rolled_back", [True] * 3)
    found = stored.database.rows(stored.facts["billing_query"])
    assert list(map(list, found)) == stored.facts["first_billing"]
    assert_verifies(stored)


def test_an_action_that_was_waiting_still_runs_on_its_digest(stored):
    [waiting] = stored.reviewer.actions(run_id="waiting")
    assert stored.approve(waiting).status == "executed"
    assert stored.database.one("SELECT name FROM contacts WHERE id = 4") == "approved later"


def test_once_migrated_it_has_the_schemas_of_a_new_installation(stored, postgres, tmp_path):
    def schema(url, name):
        dump = dump_of(postgres, url, "--schema-only", "--no-acl", "--schema", name)
        return [line for line in dump.splitlines() if line and not line.startswith("--")]

    def attempts(home):
        folder = home / "attempts" / "mail"
        return (folder / "version").read_text(), {it.name for it in folder.iterdir() if it.is_dir()}

    stored.roll_back("recent")
    with closing(World(tmp_path / "new", postgres.new_database())) as new:
        new.admin.add_resource("db", url := postgres.new_database())
        new.admin.add_resource("mail", stored.mailbox.url)
    guard, store = "safety_ledger_guard", "safety_ledger_store"
    assert schema(stored.database.url, guard) == schema(url, guard)
    assert attempts(stored.home) == attempts(new.home)
    if stored.store_url:
        assert schema(stored.store_url, store) == schema(new.store_url, store)
