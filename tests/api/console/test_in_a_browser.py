"""The console in Chromium. Databases are judged by reading them with the standard library."""

from datetime import UTC, datetime, timedelta
from threading import Semaphore

import pytest
from playwright.sync_api import expect

from safety_ledger.api.cli.demo.crm import read, write
from safety_ledger.application.rollback.compensate import Compensation
from support.browsing import confirm, follow, press, rows
from support.folder_oracle import Folder
from support.sqlite_oracle import SqliteFile

COLD = "DELETE FROM contacts WHERE status = 'cold'"
MARKUP = '"><img src=x onerror="document.title=1"><b id=planted>{{7*7}}</b></textarea></title>'
PHONE = {"viewport": {"width": 375, "height": 740}}


pytestmark = [pytest.mark.extended, pytest.mark.usefixtures("over_the_socket")]


def phone_of(contact):
    return f"UPDATE contacts SET phone = '555' WHERE id = {contact}"


def test_fifty_contacts_from_the_warning_through_archiving_to_rollback(world, crm, browse):
    untouched = read(crm)
    world.propose(COLD, run="clean/up 7?", reason="Tidy the pipeline")
    page = browse("reviewer")

    follow(page, "Delete 50 contacts, 10 notes and 2 tasks, and update 5 deals", "link")
    expect(page.locator("#status")).to_have_text("Blocked")
    expect(page.locator(".risks")).to_contain_text("5 contacts are linked to deals")
    reach = [" ".join(text.split()) for text in page.locator(".node").all_inner_texts()]
    assert reach[0] == "contacts 50 to delete Target"
    assert sorted(reach[1:]) == [
        "deals 5 to update Through contact_id",
        "notes 10 to delete Through contact_id",
        "tasks 2 to delete Through contact_id",
    ]
    expect(page.locator("#undo")).to_contain_text("for 90 days")
    assert page.get_by_role("button", name="Approve").count() == 0
    assert page.get_by_role("button", name="Override").count() == 0

    confirm(page, "Archive instead", "Replace the action")
    expect(page.locator("h1")).to_have_text("Archive 50 contacts")
    expect(page.locator("td.changed del").first).to_have_text("NULL")
    assert read(crm) == untouched

    confirm(page, "Approve")
    expect(page.locator("#status")).to_have_text("Executed")
    archived = read(crm)
    assert [row[0] for row in archived["contacts"] if row[4]] == list(range(1, 51))
    assert {**archived, "contacts": None} == {**untouched, "contacts": None}

    page.locator(".crumbs").get_by_role("link", name="clean/up 7?").click()
    expect(page.locator("#timeline")).to_contain_text("Archived 50 contacts")
    follow(page, "Roll back…")
    expect(page.locator("#report")).to_contain_text("50 items would be restored")
    assert read(crm) == archived

    confirm(page, "Roll back")
    expect(page.locator("#report")).to_contain_text("Rolled back: 50 items restored")
    expect(page.locator("#status")).to_have_text("Rolled back")
    assert read(crm) == untouched


def test_a_stale_approval_does_nothing_and_shows_what_changed(world, crm, browse):
    action = world.propose("UPDATE contacts SET phone = '1' WHERE status = 'bounced'")
    page = browse("reviewer", f"/actions/{action.id}")
    write(crm, "UPDATE contacts SET status = 'active' WHERE id = 51")
    write(crm, "UPDATE contacts SET status = 'bounced' WHERE id = 70")
    write(crm, "UPDATE contacts SET phone = 'theirs' WHERE id = 52")
    meanwhile = read(crm)

    confirm(page, "Approve")

    assert read(crm) == meanwhile
    assert [row[1] for row in rows(page.get_by_label("Now included"))] == ["70"]
    assert [row[1] for row in rows(page.get_by_label("No longer included"))] == ["51"]
    assert rows(page.get_by_label("Different now")) == [["phone", "NULL", "theirs"]]
    confirm(page, "Approve")
    assert [row[0] for row in read(crm)["contacts"] if row[2] == "1"] == [*range(52, 59), 70]


def test_a_bound_is_offered_when_stale_says_what_it_allows_and_is_withdrawn(world, crm, browse):
    statement = "UPDATE contacts SET phone = ? WHERE status = 'bounced'"
    action = world.propose(statement, parameters=["1"])
    page = browse("reviewer", f"/actions/{action.id}")
    write(crm, "UPDATE contacts SET status = 'bounced' WHERE id = 70")
    confirm(page, "Approve")
    write(crm, "UPDATE contacts SET status = 'bounced' WHERE id = 71")

    page.locator("#stale").get_by_role("button", name="Set a bound").click()
    dialog = page.get_by_role("dialog")
    for words in (
        "24 hours, agent may also run this statement",
        "change phone in contacts",
        "any other values",
    ):
        expect(dialog).to_contain_text(words)
    dialog.get_by_label("The most items").fill("100")
    dialog.get_by_role("button", name="Approve with this bound").click()

    expect(page.locator("#status")).to_have_text("Executed")
    assert world.propose(statement, parameters=["2"]).status == "executed"
    page.goto("/runs/run")
    expect(page.locator(f"#bound-{action.id}")).to_contain_text("20 of 100 items")
    page.get_by_role("button", name="Withdraw the bound").click()
    page.get_by_role("dialog").get_by_role("button", name="Withdraw").click()
    expect(page.locator(f"#bound-{action.id}")).to_contain_text("Withdrawn")
    assert world.propose(statement, parameters=["3"]).status == "pending"


def test_markup_in_every_field_stays_text(world, guard, tmp_path, browse):
    name, text = '"' + MARKUP.replace('"', '""') + '"', f"'{MARKUP}'"
    guard(
        f"CREATE TABLE {name} (id TEXT PRIMARY KEY, {name} TEXT);"
        f"INSERT INTO {name} VALUES ({text}, {text} || 'a'), ('\u202eevil', 'b')"
    )
    update = f"UPDATE {name} SET {name} = {text} || '%s' WHERE id <> ''"
    done = world.propose(update % "b", run=MARKUP, reason=MARKUP)
    world.admin.approve(done.id, done.preview.digest, message=MARKUP, override=True)
    world.do(update % "c", run=MARKUP + "later")
    rejected = world.reviewer.reject(world.propose(update % "d", run=MARKUP).id, MARKUP)
    waiting = world.propose(update % "e", run=MARKUP, reason=MARKUP)
    world.admin.add_resource("files", Folder(tmp_path / "files", {"<b id=planted>": "a\nb"}).url)
    file = world.agent.propose("files", "write", {"path": "<b id=planted>", "content": MARKUP})
    world.admin.add_resource("tools", "caller://")
    call = world.agent.propose("tools", "send", {MARKUP: MARKUP}, run_id=MARKUP + "call")
    world.agent.claim(world.approve(call).id)
    world.agent.report(call.id, "unknown", detail=MARKUP)
    page = browse("admin")

    def stays_text():
        assert MARKUP in page.locator("body").text_content(), page.url
        assert page.locator("#planted, main img").count() == 0, page.url
        assert page.title().endswith("· Safety Ledger")

    stays_text()
    for action in (file, call, done, rejected, waiting):
        page.goto(f"/actions/{action.id}")
        stays_text()
    assert "\\u202eevil" in page.locator("#changes").inner_text()
    page.get_by_label(f"Include {MARKUP}").uncheck()
    press(page, "Leave them out")
    expect(page.locator("[data-unticked]")).to_have_text(MARKUP)
    page.keyboard.press("Escape")
    follow(page, f"History of {MARKUP}", "link")
    stays_text()
    page.get_by_role("link", name=MARKUP, exact=True).first.click()
    expect(page.locator("h1")).to_have_text(MARKUP)
    follow(page, "Roll back…")
    expect(page.locator(".conflict").first).to_contain_text(MARKUP)
    stays_text()
    for address in ("/runs", "/audit", f"/audit?key={MARKUP}&collection={MARKUP}"):
        page.goto(address)
        stays_text()
    page.goto("/agents/agent")
    confirm(page, "Complain", "Record the complaint", MARKUP)
    stays_text()
    confirm(page, "Pause", message=MARKUP)
    expect(page.locator(".frozen")).to_contain_text(MARKUP)
    stays_text()


def test_the_queue_is_live_and_similar_actions_are_decided_together(world, crm, browse):
    first, second, third = (world.propose(phone_of(contact)) for contact in (70, 71, 72))
    page = browse("reviewer")
    page.get_by_role("button", name="3 alike").first.click()

    blocked = world.propose(COLD)
    expect(page.locator(".entry").first).to_have_attribute("data-action", blocked.id)
    expect(page.locator("#waiting")).to_have_text("4")
    expect(page.locator("#chosen p")).to_have_text("3 chosen")
    write(crm, "UPDATE contacts SET phone = 'theirs' WHERE id = 71")
    confirm(page, "Approve", "Confirm approval")

    expect(page.locator(".notice").first).to_contain_text("Executed: 2 actions. Not done for 1")
    expect(page.locator("#refused li")).to_contain_text("contacts 71: phone theirs → 555")
    statuses = [world.admin.action(it.id).status for it in (first, second, third, blocked)]
    assert statuses == ["executed", "pending", "executed", "blocked"]
    assert [row[2] for row in read(crm)["contacts"][69:72]] == ["555", "theirs", "555"]


def test_rows_are_unticked_across_pages_and_an_admin_overrides(world, crm, browse):
    page = browse("admin", f"/actions/{world.propose(COLD).id}")
    page.get_by_label("Include 1", exact=True).uncheck()
    follow(page, "Next", "link")
    page.get_by_label("Include 50", exact=True).uncheck()
    expect(page.get_by_role("button", name="Override")).to_be_disabled()
    confirm(page, "Leave them out", "Replace the action")
    expect(page.locator("h1")).to_contain_text("Delete 48 contacts")

    world.admin.freeze("Not now")
    confirm(page, "Override", message="They asked to be forgotten")
    expect(page.locator(".notice").first).to_contain_text("Approved, and held up")
    expect(page.locator(".frozen")).to_contain_text("Not now")
    confirm(page, "Lift", "Lift the freeze", "Over")
    confirm(page, "Execute")
    assert [row[0] for row in read(crm)["contacts"] if row[3] == "cold"] == [1, 50]


def test_by_keyboard_alone_cancel_is_the_default(world, crm, browse):
    world.propose(COLD)
    action = world.propose(phone_of(70))
    page = browse("reviewer")

    def keys(*pressed):
        for key in pressed:
            page.keyboard.press(key)

    with page.expect_navigation():
        keys("j", "j", "Enter")
    while page.evaluate("document.activeElement.dataset.opens") != "approve":
        keys("Tab")
    keys("Enter")
    expect(page.locator("dialog[open] :focus")).to_have_text("Cancel")
    keys("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert world.admin.action(action.id).status == "pending"

    with page.expect_navigation():
        keys("Shift+Tab", "Enter", "Shift+Tab", "N", "o", "Tab", "Tab", "Enter")
    rejected = world.admin.action(action.id)
    assert (rejected.status, rejected.message) == ("rejected", "No")


def test_a_page_says_when_its_action_moves_on_and_a_refusal_keeps_the_message(world, crm, browse):
    action = world.propose(phone_of(70))
    page = browse("reviewer", f"/actions/{action.id}")
    press(page, "Reject")
    page.get_by_role("dialog").locator("textarea").fill("A long explanation")
    world.approve(action)
    page.get_by_role("dialog").get_by_role("button", name="Reject").click()

    expect(page.get_by_role("alert")).to_contain_text("executed, so it cannot be rejected")
    expect(page.get_by_role("dialog").locator("textarea")).to_have_value("A long explanation")
    page.keyboard.press("Escape")
    expect(page.locator("#moved-on")).to_be_visible()


def test_a_conflict_is_shown_side_by_side_and_can_be_skipped(world, crm, browse):
    world.do(phone_of(70))
    world.do(phone_of(71))
    write(crm, "UPDATE contacts SET phone = 'theirs' WHERE id = 71")
    page = browse("reviewer", "/runs/run")

    follow(page, "Roll back…")
    assert rows(page.locator(".conflict"))[0] == ["phone", "NULL", "555", "theirs"]
    confirm(page, "Skip the conflicts", "Roll back")

    expect(page.locator("#report")).to_contain_text("Only partly rolled back: 1 item restored")
    assert [row[2] for row in read(crm)["contacts"][69:71]] == [None, "theirs"]


def test_a_rollback_shows_its_progress(world, crm, browse, monkeypatch, tmp_path):
    world.do(phone_of(70))
    for name in ("second", "third"):  # Each database is undone in one step.
        database = SqliteFile(tmp_path / f"{name}.db", "CREATE TABLE t (id INTEGER PRIMARY KEY)")
        world.admin.add_resource(name, database.url)
        world.do("INSERT INTO t VALUES (1)", resource=name)
    turns, undo = Semaphore(1), Compensation.carry_out
    monkeypatch.setattr(
        Compensation, "carry_out", lambda *it: turns.acquire(timeout=90) and undo(*it)
    )
    page = browse("reviewer", "/runs/run")
    follow(page, "Roll back…")
    press(page, "Roll back")
    page.get_by_role("dialog").get_by_role("button", name="Roll back").click()

    expect(page.get_by_role("dialog")).to_contain_text("1 of 3 undone")
    turns.release(2)
    expect(page.locator("#report")).to_contain_text("Rolled back: 3 items restored")


def test_on_a_phone_nothing_overflows_and_what_waits_can_be_settled(world, crm, browse):
    world.admin.add_resource("tools", "caller://")
    call = world.agent.propose("tools", "refund", {"amount": 5}, run_id="x" * 200)
    world.agent.claim(world.approve(call).id)
    world.agent.report(call.id, "unknown")
    tomorrow = datetime.now(UTC) + timedelta(hours=24)
    later = world.approve(world.propose(phone_of(70), not_before=tomorrow))
    blocked = world.propose(COLD, reason="y" * 500)
    page = browse("admin", **PHONE, color_scheme="dark")

    actions = [f"/actions/{it.id}" for it in (blocked, call)]
    for address in ("/runs", "/runs/run", "/agents", "/agents/agent", "/audit", *actions, "/"):
        page.goto(address)
        assert page.evaluate("document.documentElement.scrollWidth") == 375, address
        expect(page.get_by_role("switch", name="Freeze")).to_be_in_viewport()

    expect(page.get_by_label("Approved, and not yet run")).to_contain_text("Runs in 24 hours")
    page.goto(f"/actions/{later.id}")
    confirm(page, "Cancel the action", "Stop it")
    page.goto(f"/actions/{call.id}")
    press(page, "Settle it")
    page.get_by_label("The call took effect").check()
    page.get_by_role("dialog").locator("textarea").fill("It is on the statement")
    follow(page, "Record that")
    assert [world.admin.action(it.id).status for it in (later, call)] == ["cancelled", "executed"]

    page.get_by_role("switch", name="Freeze").click()
    follow(page, "Freeze now")
    expect(page.get_by_role("switch", name="Freeze")).to_be_checked()
    assert [freeze.by for freeze in world.admin.freezes()] == ["admin"]
