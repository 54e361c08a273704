"""Pages and forms, over HTTP with no browser."""

import csv
import re

import pytest

from safety_ledger.api.cli.demo.crm import read
from safety_ledger.domain.principal import Caller
from safety_ledger.infrastructure.journal import packing
from support.browsing import words
from support.dovecot import Dovecot
from support.folder_oracle import Folder

COLD = "DELETE FROM contacts WHERE status = 'cold'"
ONE = "UPDATE contacts SET phone = '555' WHERE id = 70"


def queued(reply):
    return re.findall(r'data-action="([^"]+)"', reply.text)


class TestOnEachStore:
    @pytest.fixture
    def store_url(self, each_store):
        return each_store

    def test_the_queue_is_worst_first_and_the_same_after_a_rebuild(self, world, crm, visitor):
        older, newer = world.propose(ONE), world.propose(ONE)
        larger = world.propose("UPDATE contacts SET phone = '1' WHERE id > 75")
        doubtful, blocked = world.propose(ONE, confidence=0.1), world.propose(COLD)
        world.reviewer.reject(world.propose(COLD).id)
        world.do("UPDATE contacts SET phone = '2' WHERE id = 60")
        expected = [it.id for it in (blocked, doubtful, larger, older, newer)]

        reviewer = visitor("reviewer")
        assert queued(reviewer.get("/")) == expected
        assert queued(reviewer.get("/?undecided=3")) == expected[3:]
        world.ledger.reports.rebuild(Caller.built_in("os:test"))
        assert queued(reviewer.get("/")) == expected


def test_roles_hold_as_in_the_api(world, crm, visitor):
    world.principal("auditor", "auditor")
    world.principal("other")
    pending, blocked, untouched = world.propose(ONE), world.propose(COLD), read(crm)
    approve = f"/actions/{pending.id}/approve", {"digest": pending.preview.digest}
    overriding = {"digest": blocked.preview.digest, "override": "yes", "message": "Go"}
    override = f"/actions/{blocked.id}/approve", overriding
    skip = "/rollback", {"run_id": "run", "on_conflict": "skip"}
    promote = "/agents/agent/stage", {"stage": "autonomous", "message": "Why not"}
    lift = "/unfreeze", {"reason": "Done"}
    for name, attempts in {
        "auditor": (approve, override, skip, promote, lift, ("/freeze", {})),
        "reviewer": (override, promote, lift),
        "agent": (approve, override, skip, promote, lift, ("/freeze", {}), ("/audit/verify", {})),
    }.items():
        them = visitor(name)
        for address, fields in attempts:
            assert them.submit(address, **fields).json()["code"] == "FORBIDDEN", (name, address)
    assert read(crm) == untouched
    assert ("override", "FORBIDDEN") in world.refusals()

    assert "Approve" not in words(visitor("auditor").get(f"/actions/{pending.id}")).split()
    other = visitor("other")
    assert queued(other.get("/")) == []
    for address in (f"/actions/{pending.id}", "/runs/run", "/pulse?run=run"):
        assert other.get(address).status_code == 404
    for address in ("/runs", "/agents", "/audit"):
        assert pending.id[:8] not in words(other.get(address))
    assert other.get("/audit/export").status_code == 403


def test_the_queue_tells_like_actions_apart_and_a_verdict_points_at_its_rows(world, crm, visitor):
    world.propose(ONE)
    blocked, reviewer = world.propose(COLD), visitor("reviewer")
    assert "contacts 70: phone NULL → 555" in words(reviewer.get("/"))
    page = words(reviewer.get(f"/actions/{blocked.id}"))
    assert re.findall(r"Company (\d+) NULL cold NULL At risk", page) == [
        f"{n:02}" for n in range(1, 18)
    ]
    assert page.count("5 contacts are linked to deals") == 1
    assert "A bulk delete with a high risk is blocked." in page


def test_files_and_messages_are_shown_by_what_a_person_knows_them_by(world, tmp_path, visitor):
    mail = Dovecot()
    try:
        account = mail.new_account()
        account.add("The contract")
        world.admin.add_resource("mail", account.url)
        trash = world.agent.propose("mail", "trash", {"query": "ALL"})
    finally:
        mail.remove()
    world.admin.add_resource("files", Folder(tmp_path / "files", {"a.txt": "one\ntwo"}).url)
    write = world.agent.propose("files", "write", {"path": "a.txt", "content": "one\n2"})
    reviewer = visitor("reviewer")

    page = words(reviewer.get(f"/actions/{trash.id}"))
    assert "Trash 1 message" in page
    assert "The contract INBOX → Bin" in page
    page = words(reviewer.get(f"/actions/{write.id}"))
    assert "Overwrite 1 file" in page
    assert "a.txt 7 → 5 1 one 2 - two 2 + 2 file" in page


def test_each_of_several_decisions_is_bound_to_its_own_digest(world, crm, visitor):
    one, other = world.propose(ONE), world.propose(ONE.replace("70", "71"))
    chosen = [f"{one.id}:{one.preview.digest}", f"{other.id}:{one.preview.digest}"]
    visitor("reviewer").submit("/decide", verb="approve", chosen=chosen)
    assert [row[0] for row in read(crm)["contacts"] if row[2]] == [70]


def test_an_approval_that_a_freeze_holds_up_is_not_reported_as_refused(world, crm, visitor):
    action, reviewer = world.propose(ONE), visitor("reviewer")
    world.admin.freeze("Not now")
    reviewer.submit("/decide", verb="approve", chosen=f"{action.id}:{action.preview.digest}")
    assert world.admin.action(action.id).status == "approved"
    assert "1 action: Approved, and held up" in words(reviewer.get("/"))


def test_a_page_of_a_large_effect_unpacks_one_batch(world, guard, visitor, monkeypatch):
    guard(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, n); WITH RECURSIVE c(id) AS "
        "(SELECT 1 UNION ALL SELECT id + 1 FROM c LIMIT 10000) INSERT INTO t SELECT id, 0 FROM c"
    )
    action, reviewer = world.propose("UPDATE t SET n = 1 WHERE id > 0"), visitor("reviewer")
    unpacked, unpack = [], packing.unpack
    monkeypatch.setattr(packing, "unpack", lambda part: unpacked.append(1) or unpack(part))

    last = reviewer.get(f"/actions/{action.id}?page=999999")

    assert "9,976–10,000 of 10,000" in words(last)  # noqa: RUF001
    assert last.text.count('<td class="changed"') == 25
    assert len(unpacked) == 1


def test_an_action_has_a_page_in_every_state(world, crm, visitor):
    admin = visitor("admin")

    def page(action):
        return words(admin.get(f"/actions/{action.id}"))

    assert "Nobody can override this" in page(world.propose("DROP TABLE notes"))
    assert "Changed nothing" in page(world.propose("DELETE FROM notes WHERE id = -1"))
    assert "Execute this action?" in page(world.approve(world.propose(ONE, execute="manual")))
    replaced = world.propose(COLD)
    world.reviewer.edit(replaced.id, alternative="soft_delete")
    assert "Open its replacement" in page(replaced)
    done = world.do(ONE)
    assert "Undo this action" in page(done)
    world.do(ONE.replace("70", "71"))
    admin.submit("/rollback", run_id="run", only=done.id)
    assert "This run still has 2 actions in effect" in words(admin.get("/runs/run"))
    assert "It was undone" in page(done)
    world.admin.purge("run")
    assert "No longer in the journal" in page(done)
    assert "can no longer be rolled back" in words(admin.get("/runs/run"))


def test_a_person_confirms_their_own_warning_for_the_preview_that_they_saw(world, crm, visitor):
    world.restart("checker.bulk_above = 1")
    own = world.reviewer.propose("db", "sql", {"statement": "DELETE FROM contacts WHERE id = 51"})
    assert (own.status, own.validation.validation_level) == ("pending", "warning")
    reviewer, address = visitor("reviewer"), f"/actions/{own.id}/execute"
    reviewer.submit(address, digest="an older one", confirm="yes")
    assert len(read(crm)["contacts"]) == 80
    reviewer.submit(address, digest=own.preview.digest, confirm="yes")
    assert len(read(crm)["contacts"]) == 79


def test_the_rest_of_a_run_is_let_go_ahead(world, crm, visitor):
    action, reviewer = world.propose(ONE), visitor("reviewer")
    reviewer.submit("/allowance", run_id="run", items="5")
    assert world.admin.action(action.id).status == "executed"
    assert "1 of 5 items" in words(reviewer.get("/runs/run"))
    reviewer.submit("/allowance/withdraw", run_id="run")
    assert world.propose(ONE.replace("70", "71")).status == "pending"


def test_an_agent_is_overseen(world, crm, visitor):
    admin = visitor("admin")

    def after(step, **fields):
        assert admin.submit(f"/agents/agent/{step}", **fields).status_code == 200
        return world.ledger.report_cards.get(Caller.built_in("os:test"), "agent")

    assert "not yet eligible" in admin.submit("/agents/agent/promote").json()["detail"]
    assert after("stage", stage="autonomous", message="Trusted").stage == "autonomous"
    world.propose("UPDATE contacts SET phone = '1' WHERE id > 73")
    assert after("rate", score="4").record.mean_rating == 4
    page = admin.get("/agents/agent")
    assert "Updated per day 7 / 2,000" in words(page)
    assert re.search(r'class="unattended"[^>]* y="30.0%" height="70.0%"', page.text)
    assert after("stage", stage="monitored", message="Less so").stage == "monitored"
    assert after("review").reviewed_at
    assert len(after("pause", message="Wait").pauses) == 1
    assert "Paused" in words(admin.get("/agents"))
    assert after("resume", message="Go").pauses == []
    assert after("complain", message="Rude", severe="yes").complaints[0].severe


def test_the_audit_page_filters_exports_and_verifies(world, crm, visitor):
    world.principal("auditor", "auditor")
    kept, other = world.do(ONE, run="a"), world.propose(COLD, run="b")
    auditor = visitor("auditor")

    for query in ("run_id=a", "status=executed", "collection=contacts&key=70&resource=db"):
        page = words(auditor.get(f"/audit?{query}&from=2000-01-01"))
        assert (kept.id[:8] in page, other.id[:8] in page) == (True, False), query
    assert "No event matches" in words(auditor.get("/audit?to=2000-01-01"))
    exported = csv.DictReader(auditor.get("/audit/export?format=csv&run_id=a").text.splitlines())
    assert {row["run_id"] for row in exported} == {"a"}
    history = words(auditor.get("/audit/item?resource=db&collection=contacts&key=70"))
    assert "phone NULL 555" in history
    assert "Approved by admin" in history

    assert "No checkpoint is signed yet" in words(auditor.get("/audit"))
    auditor.submit("/audit/checkpoint")
    assert "The latest checkpoint covers" in words(auditor.get("/audit"))
    note = world.ledger.proof.latest_checkpoint(Caller.built_in("os:test")).note
    pasted = note.replace("\n", "\r\n")
    assert "The record is intact" in words(auditor.submit("/audit/verify", checkpoint=pasted))
    db = world.ledger.store.db
    with db.transaction():
        db.execute("DELETE FROM journal WHERE run_id = 'a'")
    assert "The record does not verify" in words(auditor.submit("/audit/verify"))


def test_bad_input_gets_a_clear_refusal(world, crm, visitor):
    admin, action = visitor("admin"), world.propose(COLD)
    for address, cause in {
        "/?undecided=-1": "whole number",
        "/runs?cursor=x": "cursor",
        "/runs/a%00b": "NUL",
        "/runs/nothing": "no run",
        "/agents/nobody": "nobody",
        "/audit?from=yesterday": "not a day",
        "/audit?to=9999-12-31": "not a day",
        "/audit?status=odd": "statuses",
    }.items():
        reply = admin.get(address)
        assert reply.status_code in (404, 422), address
        assert cause in reply.text, address
    edit = f"/actions/{action.id}/edit"
    for address, fields, cause in (
        (edit, {"exclude": "["}, "JSON"),
        (edit, {"exclude": '["999"]'}, "not one of"),
        (edit, {}, "exactly one"),
        ("/decide", {"verb": "approve"}, "Choose from"),
        ("/decide", {"verb": "reject", "chosen": "a\0b"}, "NUL"),
        ("/rollback", {"run_id": "a\0b"}, "NUL"),
        ("/agents/agent/rate", {"score": "9"}, "score"),
        ("/unfreeze", {"reason": " "}, "reason"),
        ("/freeze", {"reason": "x" * 5_000_000}, "too large"),
    ):
        assert cause in admin.submit(address, **fields).json()["detail"], (address, cause)
