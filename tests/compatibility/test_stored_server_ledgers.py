"""What a release put in PostgreSQL and kept for a mailbox works in every later one."""

from contextlib import closing

import pytest

from support.stored_ledgers import assert_answers_as_it_did, assert_verifies
from support.stored_server_ledgers import SERVER_ARCHIVES, StoredServerLedger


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


def test_an_action_that_was_waiting_still_runs_on_its_digest(stored):
    [waiting] = stored.reviewer.actions(run_id="waiting")
    assert stored.approve(waiting).status == "executed"
    assert stored.database.one("SELECT name FROM contacts WHERE id = 4") == "approved later"
