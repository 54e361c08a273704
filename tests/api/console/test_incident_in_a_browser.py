"""From "an agent damaged contacts this morning" to the last conflict, in a real browser."""

import pytest
from playwright.sync_api import expect

from support.browsing import confirm, follow, press, rows
from support.sqlite_oracle import SqliteFile

pytestmark = pytest.mark.extended

CONTACTS = """
CREATE TABLE contacts (id INTEGER PRIMARY KEY, email TEXT);
CREATE TABLE notes (id INTEGER PRIMARY KEY);
WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
INSERT INTO contacts SELECT i, 'p' || i FROM n
"""
DAMAGED = "SELECT * FROM contacts WHERE email <> 'p' || id"


@pytest.fixture
def db(world, over_the_socket, tmp_path):
    db = SqliteFile(tmp_path / "crm.db", CONTACTS)
    world.admin.add_resource("db", db.url)
    return db


def go_through(page, opener):
    press(page, opener)
    return page.get_by_role("dialog")


def test_five_thousand_addresses(world, db, browse):
    world.do("UPDATE contacts SET email = 'bad' WHERE id <= 4000", run="morning")
    world.do("UPDATE contacts SET email = 'bad' WHERE id > 4000", run="later")
    world.do("INSERT INTO notes VALUES (1)", run="harmless")
    db.write("UPDATE contacts SET email = 'new' WHERE id IN (7, 8, 9)")

    page = browse("reviewer", "/runs")
    page.get_by_label("Table").fill("contacts")
    page.get_by_label("Time").select_option(label="The last 6 hours")
    follow(page, "Filter")
    listed = [(row[0], row[3]) for row in rows(page.locator("#runs table"))]
    assert listed == [
        ("later", "Updated 1,000 contacts on db"),
        ("morning", "Updated 4,000 contacts on db"),
    ]
    follow(page, "Roll back as one…")
    assert rows(page.locator(".conflict").first)[0] == ["email", "p7", "bad", "new"]
    dialog = go_through(page, "Restore 4,997 safe items")
    dialog.get_by_label("Pause agent first").check()
    follow(dialog.page, "Roll back")
    expect(page.locator("#report")).to_contain_text("4,997 items restored, 3 conflicts")
    expect(page.locator("#report")).to_contain_text("3 items still damaged")
    assert db.rows(DAMAGED) == [(7, "new"), (8, "new"), (9, "new")]
    assert world.reviewer.report_card("agent").pauses

    follow(page, "Settle the conflicts…")
    page.locator(".conflict").nth(1).get_by_label("Overwrite it").check()
    db.write("UPDATE contacts SET email = 'newer' WHERE id = 8")
    confirm(page, "Settle the conflicts", "Roll back")
    expect(page.locator("body")).to_contain_text("It changed after it was shown")
    assert rows(page.locator(".conflict").nth(1))[0] == ["email", "p8", "bad", "newer"]
    assert len(db.rows(DAMAGED)) == 3

    page.locator(".conflict").nth(1).get_by_label("Overwrite it").check()
    dialog = go_through(page, "Settle the conflicts")
    dialog.get_by_label("For every other conflict").select_option(label="Keep the later work")
    follow(page, "Roll back")
    expect(page.locator("#report")).to_contain_text("Rolled back: 1 item restored")
    assert (db.rows(DAMAGED), db.rows("SELECT * FROM notes")) == ([(7, "new"), (9, "new")], [(1,)])

    page.goto("/runs/later")
    follow(page, "Redo…")
    confirm(page, "Redo")
    expect(page.locator("#report")).to_contain_text("Redone: 1,000 items written again")
    assert len(db.rows(DAMAGED)) == 1_002


def test_conflicts_are_paged_and_the_runs_behind_them_are_offered(world, db, browse):
    world.do("UPDATE contacts SET email = 'bad' WHERE id <= 40")
    world.do("UPDATE contacts SET email = 'worse' WHERE id <= 30", run="other")
    page = browse("reviewer", "/runs/run")
    follow(page, "Roll back…")
    follow(page, "Next", "link")
    assert [it.split()[-1] for it in page.locator(".conflict h2").all_inner_texts()] == [
        *map(str, range(26, 31))
    ]
    expect(page.locator("#in-the-way")).to_have_text("other")
    follow(page, "Roll those back too…")
    confirm(page, "Roll back")
    expect(page.locator("#report")).to_contain_text("Rolled back: 70 items restored")
    assert db.rows(DAMAGED) == []
