"""A reviewer's day in Chromium: on PostgreSQL and a mailbox, and while things move on."""

import json
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from safety_ledger.api.cli.demo.crm import read, write
from support.browsing import confirm, follow, press
from support.postgres_oracle import PostgresDatabase

pytestmark = [pytest.mark.extended, pytest.mark.usefixtures("over_the_socket")]

BOUNCED = "UPDATE contacts SET phone = '1' WHERE status = 'bounced'"
PHONE = {"viewport": {"width": 375, "height": 1_400}}
ACCOUNTS = f"""
CREATE TABLE accounts (
    id int PRIMARY KEY, {", ".join(f"extra{n} text DEFAULT 'same'" for n in range(25))},
    terms text, settings jsonb, plan text DEFAULT 'free', seats int DEFAULT 1);
INSERT INTO accounts (id, terms, settings) VALUES (
    7, repeat('Some terms. ', 400) || 'Pay in 30 days. ' || repeat('More terms. ', 400),
    '{json.dumps({"billing": {"currency": "EUR", "limit": 100}, "tags": list(range(50))})}');
CREATE TABLE leads (id int PRIMARY KEY, status text, visits int DEFAULT 0);
INSERT INTO leads SELECT n, 'cold' FROM generate_series(1, 2400) n;
"""


@pytest.fixture
def accounts(world, postgres):
    db = PostgresDatabase(postgres, ACCOUNTS)
    world.admin.add_resource("db", db.url)
    yield db
    db.close()


def test_a_wide_postgres_row_on_a_phone_is_read_edited_approved_and_undone(world, accounts, browse):
    untouched = accounts.dump()
    statement = (
        "UPDATE accounts SET terms = replace(terms, '30', '90'), plan = 'free ', seats = %s, "
        "settings = jsonb_set(settings, '{billing,limit}', '900') WHERE id = 7"
    )
    page = browse("reviewer", f"/actions/{world.propose(statement, parameters=[50]).id}", **PHONE)

    changed = page.locator("#changes td.changed")
    assert changed.locator("ins").all_inner_texts() == ["90", "900", "free·", "50"]
    expect(changed.nth(1)).to_contain_text("$.billing.limit")
    for it in changed.locator("ins, del").all():
        box = it.bounding_box()
        assert 0 < box["x"] < box["x"] + box["width"] < 375
    assert page.locator("#changes").bounding_box()["height"] < 600

    press(page, "Edit")
    page.get_by_role("textbox", name="statement").fill("UPDAT accounts")
    press(page, "Preview the edit")
    expect(page.get_by_role("alert")).not_to_be_empty()
    page.get_by_role("textbox", name="statement").fill(statement.replace("'free '", "'team'"))
    page.get_by_role("textbox", name="parameters").fill("[5]")
    follow(page, "Preview the edit")
    assert accounts.dump() == untouched
    confirm(page, "Approve")
    assert accounts.rows("SELECT plan, seats FROM accounts") == [("team", 5)]

    follow(page, "Undo this action…")
    page.reload()
    follow(page, "Back to the run", "link")
    page.go_back()
    confirm(page, "Roll back")
    assert accounts.dump() == untouched


def test_the_key_stays_in_view_when_a_wide_table_is_scrolled(world, accounts, browse):
    page = browse("reviewer", f"/actions/{world.propose('DELETE FROM accounts').id}", **PHONE)
    page.get_by_role("link", name="History of 7").scroll_into_view_if_needed()
    expect(page.get_by_role("columnheader", name="extra0")).not_to_be_in_viewport()
    expect(page.locator("td.key")).to_be_in_viewport(ratio=0.9)


def test_a_large_postgres_update_is_summed_up_by_column(world, accounts, browse):
    action = world.propose(
        "UPDATE leads SET status = CASE id WHEN 2300 THEN 'vip' ELSE 'archived' END WHERE id > 1"
    )
    summary = browse("reviewer", f"/actions/{action.id}").get_by_label("By column")
    expect(summary).to_contain_text("status cold → archived 2,398 rows cold → vip 1 row")


def test_mail_is_unticked_approved_and_rolled_back(world, dovecot, browse):
    account = dovecot.new_account()
    account.add("Sale ends", "The contract", "Last chance")
    world.admin.add_resource("mail", account.url)
    action = world.agent.propose(
        "mail", "move", {"query": "ALL", "destination": "Bin"}, run_id="run"
    )
    page = browse("reviewer", f"/actions/{action.id}")

    page.get_by_role("row").filter(has_text="The contract").get_by_role("checkbox").uncheck()
    confirm(page, "Leave them out", "Replace the action")
    expect(page.locator("h1")).to_have_text("Move 2 messages")
    confirm(page, "Approve")
    assert account.subjects() == ["The contract"]
    follow(page, "Undo this action…")
    confirm(page, "Roll back")
    assert sorted(account.subjects()) == ["Last chance", "Sale ends", "The contract"]


def test_unticked_rows_stop_every_way_of_approving_even_after_a_new_preview(world, crm, browse):
    action = world.propose(BOUNCED)
    page = browse("reviewer", f"/actions/{action.id}")
    other = page.context.new_page()
    other.goto("/")
    other.get_by_role("checkbox").check()
    press(other, "Approve")
    for key in ("51", "52"):
        page.get_by_label(f"Include {key}").uncheck()
    expect(page.get_by_role("button", name="Allow other rows too")).to_be_disabled()

    expect(other.locator(".entry .badge.warn")).to_have_text("2 unticked")
    press(other, "Confirm approval")
    expect(other.get_by_role("alert")).to_contain_text("You unticked items")
    other.goto("/runs/run")
    press(other, "Let the rest go ahead")
    press(other, "Let it go ahead")
    expect(other.get_by_role("alert")).to_contain_text("You unticked items")

    write(
        crm, "UPDATE contacts SET status = iif(id = 52, 'active', 'bounced') WHERE id IN (52, 70)"
    )
    confirm(page, "Leave them out", "Replace the action")
    expect(page.locator(".notice").first).to_contain_text("The data has changed since you saw")
    expect(page.get_by_label("Now included")).to_contain_text("Company 70")
    expect(page.get_by_role("button", name="Approve")).to_be_disabled()
    confirm(page, "Leave them out", "Replace the action")
    confirm(page, "Approve")
    assert [row[0] for row in read(crm)["contacts"] if row[2]] == [*range(53, 59), 70]


def test_a_batch_is_approved_with_four_keys(world, crm, browse):
    for id in (70, 71, 72):
        world.propose(f"UPDATE contacts SET phone = '555' WHERE id = {id}")
    page = browse("reviewer")
    for key in "jsa":
        page.keyboard.press(key)
    expect(page.get_by_role("dialog")).to_contain_text("Approve these 3 actions?")
    expect(page.get_by_role("dialog")).to_contain_text("contacts 72 phone NULL → 555")
    with page.expect_navigation():
        page.keyboard.press("Control+Enter")
    assert [row[0] for row in read(crm)["contacts"] if row[2]] == [70, 71, 72]


def test_an_open_page_follows_freezes_and_a_day_is_the_readers_own(world, crm, browse):
    # At any moment, one of these has another date than UTC has.
    zone = "Pacific/Kiritimati" if datetime.now(UTC).hour > 10 else "Pacific/Pago_Pago"
    action = world.propose(BOUNCED)
    day = action.proposed_at.astimezone(ZoneInfo(zone))
    world.admin.freeze("The first")
    page = browse(
        "admin", f"/audit?from={day:%F}&to={day:%F}&action_id={action.id}", timezone_id=zone
    )
    expect(page.locator("#events time").last).to_contain_text(f"{day:%b} {day.day}, {day:%H:%M}")
    expect(page.locator(".filters")).to_contain_text(f"Times are in {zone}")

    world.admin.unfreeze("Over")
    world.reviewer.freeze("The second", resource="db")
    expect(page.locator(".frozen")).to_contain_text("The second")
    expect(page.get_by_role("switch", name="Freeze")).not_to_be_checked()
    confirm(page, "Lift", "Lift the freeze", "Done")
    assert (list(world.admin.freezes()), action.id in page.url) == ([], True)
