"""A month in the life of a ledger, told through its routes, in which every type of event occurs.

The runs "archived" and "recent" are the ones that the tests roll back. They alone change `crm` and
`files`, and `crm-first.db` is a copy of `crm` from before them. From 0.2.0 on, "migrated" is the
same for `billing`, "reverted" is there to be redone, and "shell" was recorded in `project`.
"""

import shutil
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import apsw
import pytest
from compatibility.story_makers import makers

from safety_ledger import InvalidState, LedgerError
from safety_ledger.application.common.lookups import load_caller
from safety_ledger.application.ports.identity_provider import Person
from safety_ledger.domain.errors import ResourceUnavailable
from safety_ledger.domain.recording import Call
from safety_ledger.infrastructure.resources.sqlite.undo.writer import SqliteWriter
from support.folder_oracle import Folder
from support.sqlite_oracle import SqliteFile
from support.stored_ledgers import DATA
from support.world import ALL, World

SETTINGS = """
[limits]
lock_wait_seconds = 0.01
handler_wait_seconds = 0.01

[gemini]
second_opinion = false

[oversight]
breaker.faults = 2
agents.clumsy.triggers.failures.min_sample = 2

[[checker.rules]]
name = "Deleting payments takes two people"
collections = ["payments"]
changes = ["deleted"]
approvers = 2
"""
SIGN_ON = """
[console.oidc]
issuer = "https://id.example.com"
client_id = "ledger"
groups.audit = { role = "auditor", grants = ["*"] }
"""
CRM = """
CREATE TABLE contacts (id INTEGER PRIMARY KEY, name TEXT, score REAL, photo BLOB);
CREATE TABLE deals (id INTEGER PRIMARY KEY, contact_id INT REFERENCES contacts ON DELETE SET NULL);
CREATE TABLE notes (contact_id INT REFERENCES contacts ON DELETE CASCADE, text TEXT);
INSERT INTO contacts VALUES (1, 'Zoë ☃', 0.1, x'00ff27'), (2, '', NULL, NULL),
    (9007199254740993, 'large', 1e300, x'');
INSERT INTO deals VALUES (1, 1), (2, 2);
INSERT INTO notes VALUES (1, 'twin'), (1, 'twin'), (2, 'it''s');
"""
SHOP = """
CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT, n INT DEFAULT 0, archived_at TEXT);
CREATE TABLE tags (id INTEGER PRIMARY KEY, item_id INT REFERENCES items ON DELETE CASCADE);
CREATE TABLE payments (id INTEGER PRIMARY KEY);
INSERT INTO items (name) VALUES ('a'), ('b'), ('c'), ('d'), ('e');
INSERT INTO tags VALUES (1, 5);
INSERT INTO payments VALUES (1), (2), (3);
"""
BILLING = """
CREATE TABLE invoices (id INTEGER PRIMARY KEY, total REAL, memo TEXT, fax TEXT);
CREATE TABLE drafts (text TEXT);
CREATE TABLE totals (id INTEGER PRIMARY KEY, invoices INT);
INSERT INTO invoices VALUES (1, 0.1, 'Café ☃', '555'), (2, 7, NULL, ''), (3, 9, '', NULL);
INSERT INTO drafts VALUES ('twin'), ('twin');
INSERT INTO totals VALUES (1, 3);
CREATE TRIGGER added AFTER INSERT ON invoices BEGIN UPDATE totals SET invoices = invoices + 1; END;
CREATE TRIGGER gone AFTER DELETE ON invoices BEGIN UPDATE totals SET invoices = invoices - 1; END;
"""
BUMP = "UPDATE items SET n = n + 1 WHERE id = 1"
EVERYWHERE = [{"resource": "*", "permissions": ALL}]


def refused(cause):
    return pytest.raises(LedgerError, match=cause)


class Story(World):
    def __init__(self, folder, model):
        self.now, self.model, self.data = (
            datetime(2026, 1, 5, 9, tzinfo=UTC),
            model,
            folder / "data",
        )
        self.first_files = {"plan.txt": "First draft\n", "old/größe.csv": "a,b\r\n"}
        Folder(self.data / "files", self.first_files)
        self.shop = SqliteFile(self.data / "db.db", SHOP)
        shutil.copy(SqliteFile(self.data / "crm.db", CRM).path, self.data / "crm-first.db")
        super().__init__(folder / "home", settings=SETTINGS, clock=self._tick)

    def tell(self):
        for name in ("db", "crm"):
            self.admin.add_resource(name, f"sqlite://${{{DATA}}}/{name}.db")
        self.admin.add_resource("files", f"file://${{{DATA}}}/files")
        self.admin.add_resource("app", "caller://")
        scenes = ageing, to_roll_back, deciding, settling, tools, overseeing, outages, trigger
        for scene in (*scenes, migrating, recording, makers, signing_in):
            scene(self)

    def wait(self, **period):
        self.now += timedelta(**period)
        self.ledger.recovery.catch_up()
        self.ledger.retention.age()

    @contextmanager
    def locked(self):
        with closing(apsw.Connection(str(self.shop.path))) as writer:
            writer.execute("BEGIN IMMEDIATE")
            yield

    def _tick(self):
        self.now += timedelta(milliseconds=1)
        return self.now


def ageing(it):
    it.do("UPDATE contacts SET score = 7 WHERE id = 2", resource="crm", run="archived")
    it.approve(it.propose(BUMP, run="expired", execute="manual"))
    it.wait(hours=25)
    it.wait(days=30)
    it.do(BUMP, run="purged")
    with refused("no such table"):
        it.propose("DELETE FROM nowhere", run="purged")
    it.reviewer.rollback("purged")
    it.admin.purge("purged")


def to_roll_back(it):
    for statement in (
        "DELETE FROM contacts WHERE id = 1",
        "UPDATE contacts SET name = 'small', photo = x'01' WHERE id = 9007199254740993",
        "INSERT INTO deals VALUES (3, 2)",
    ):
        it.do(statement, resource="crm", run="recent", reason="Tidy the pipeline")
    for operation, params in {
        "write": {"path": "plan.txt", "content": "Second draft\n"},
        "move": {"source": "old/größe.csv", "destination": "size.csv"},
    }.items():
        it.approve(it.agent.propose("files", operation, params, run_id="recent"))


def deciding(it):
    it.reviewer.reject(it.propose(BUMP).id, "Not now")
    it.agent.cancel(it.propose(BUMP).id)
    payment = it.propose("DELETE FROM payments WHERE id = 1")
    it.reviewer.approve(payment.id, payment.preview.digest)
    it.approve(payment)
    linked = it.agent.propose("db", "delete", {"table": "items", "ids": [5]}, run_id="run")
    it.approve(it.reviewer.edit(linked.id, alternative="soft_delete"))
    stale = it.propose(BUMP)
    it.shop.write(BUMP)
    with refused("changed"):
        it.approve(stale)
    batch = it.propose("UPDATE items SET n = n + 1 WHERE id = 2 RETURNING n", run="bounded")
    it.reviewer.approve(batch.id, batch.preview.digest, up_to_items=10)
    it.reviewer.withdraw_bound(batch.id, "One will do")
    it.reviewer.allow("run", 10)
    it.reviewer.withdraw_allowance("run", "That will do")
    with refused("reviewer"):
        it.agent.rollback("run")
    it.propose("UPDATE items SET n = 9 WHERE id = 2", run="waiting")


def settling(it):
    it.do("UPDATE items SET name = name || '!' WHERE id IN (3, 4)", run="settled")
    backup = it.shop.path.read_bytes()
    it.shop.write("UPDATE items SET name = 'theirs' WHERE id = 3")
    it.roll_back("settled", on_conflict="skip_items")
    it.shop.path.write_bytes(backup)
    it.shop.write("UPDATE items SET name = 'theirs' WHERE id = 3")
    it.settle({"3": "before"}, "settled")
    with patch.object(SqliteWriter, "commit", side_effect=InvalidState("It broke off.")):
        it.reviewer.redo("settled")
    it.reviewer.redo("settled")


def migrating(it):
    billing = SqliteFile(it.data / "billing.db", BILLING)
    it.admin.add_resource("billing", f"sqlite://${{{DATA}}}/billing.db")
    coder = it.principal("coder", grants=[{"resource": "billing", "permissions": [*ALL, "schema"]}])

    def do(script, run):
        action = coder.propose("billing", "transaction", {"script": script}, run_id=run)
        assert it.approve(action).status == "executed"

    do("ALTER TABLE invoices DROP COLUMN fax", "reverted")
    it.roll_back("reverted")
    shutil.copy(billing.path, it.data / "billing-first.db")
    do("DELETE FROM invoices WHERE id = 3; UPDATE invoices SET total = 8 WHERE id = 2", "migrated")
    do("ALTER TABLE invoices DROP COLUMN memo; DROP TABLE drafts", "migrated")


def signing_in(it):
    """The stored settings name no provider, so that no test on them can come to call one."""
    it.restart(SETTINGS + SIGN_ON)
    person = Person("https://id.example.com", "1", "auditor@example.com", frozenset({"audit"}))
    it.ledger.single_sign_on.sign_in(person)
    it.restart(SETTINGS)


def recording(it):
    folder = Folder(it.data / "project", {"a": "1", "b": "2", "c": "3"})
    recordings = it.ledger.recordings
    it.admin.add_resource("project", f"file://${{{DATA}}}/project")
    recorder = recordings.recorder_of("project")
    recorder.prepare()
    for name, run in (("a", "recorded"), ("b", "recorded"), ("c", "shell")):
        recorder.begin(call := Call(name, run, "Bash", f"rm {name}", principal="agent"))
        (folder / name).unlink()
        recorder.observe()
        recorder.end(call)
        recordings.record_observed("project")
        if run == "recorded":
            it.roll_back(run)


def tools(it):
    def call(outcome, run_id):
        action = it.approve(it.agent.propose("app", "book", {"room": 7}, run_id=run_id))
        it.agent.claim(action.id)
        return it.agent.report(action.id, outcome, result={"ok": True}, undo_data={"booking": 1})

    it.agent.register_handler("app", ["book"])
    call("failed", "calls")
    call("unknown", "calls")
    done = call("done", "booking")
    it.reviewer.rollback("booking")
    it.agent.claim_compensation(done.id)
    it.agent.report(done.id, "failed", detail="The room is in use")


def overseeing(it):
    it.principal("auditor", "auditor")
    helper = it.principal("helper")
    it.admin.set_grants("helper", [{"resource": "db", "permissions": ["read"], "scope": ["i*"]}])
    helper.declare_model("helper", "a-model", "1")
    it.admin.set_stage("helper", "monitored", "It has done well")
    it.reviewer.rate("helper", 4, message="Good")
    it.reviewer.complain("helper", "It read too much")
    it.reviewer.review_agent("helper")
    it.admin.revoke_tokens("helper")
    it.reviewer.freeze("A release")
    it.admin.unfreeze("It is out")
    it.admin.drill()
    [rating] = it.admin.events(type="rating.given")
    it.ledger.erasures.erase_words(load_caller(it.ledger.store, "admin"), rating.position)
    it.do(
        "INSERT INTO contacts (id, name) VALUES (77, 'To be erased')", resource="crm", run="erased"
    )
    it.do("DELETE FROM contacts WHERE id = 77", resource="crm", run="erased")
    it.admin.forget_item("crm", "contacts", "77")


def outages(it):
    def fault():
        with it.locked(), refused("locked"):
            it.propose(BUMP, run="outage")

    waiting = it.propose(BUMP, run="outage")
    with it.locked():
        with refused("locked"):
            it.approve(waiting)
        with refused("not removed"):
            it.admin.remove_resource("db")
    it.wait(minutes=1)
    fault()
    fault()
    it.now += timedelta(minutes=1)
    with refused("no such table"):
        it.propose("DELETE FROM nowhere", run="outage")
    it.do(BUMP, run="outage")
    full = ResourceUnavailable("The disk is full.")
    with patch.object(SqliteWriter, "commit", side_effect=full), refused("full"):
        it.roll_back("outage")
    it.roll_back("outage")


def trigger(it):
    clumsy = it.principal("clumsy", grants=EVERYWHERE, stage="autonomous")
    clumsy.register_handler("app", ["book"])
    clumsy.propose("db", "sql", {"statement": BUMP}, run_id="clumsy")
    call = clumsy.propose("app", "book", {}, run_id="clumsy")
    clumsy.claim(call.id)
    with it.locked():
        clumsy.report(call.id, "failed")
    it.now += timedelta(minutes=10)
    it.ledger.alarms.respond()
