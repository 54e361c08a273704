"""Writes ledgers/with_servers/VERSION-STORE.tar.xz: ledgers that guard PostgreSQL and a mailbox.

    python tests/compatibility/write_server_ledgers.py

Run it once for a release. A released version's archives are never written again.
"""

import json
import os
import shutil
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from compatibility.write_ledger import without_owner

from support.dovecot import Dovecot
from support.gateway import relaying
from support.postgres_oracle import PostgresDatabase
from support.postgres_server import PostgresServer
from support.processes import eventually
from support.stored_server_ledgers import DATABASE_URL, MAILBOX_URL, SERVER_FOLDER, dump_of
from support.world import ALL, World

CRM = """
CREATE TABLE contacts (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text, tags text[], photo bytea,
    deal_count int NOT NULL DEFAULT 0, updated_at timestamptz NOT NULL DEFAULT '2026-01-01'
);
CREATE TABLE deals (id int PRIMARY KEY, contact_id bigint REFERENCES contacts ON DELETE CASCADE);
CREATE TABLE notes (contact_id bigint, text text);
CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN NEW.updated_at = now(); RETURN NEW; END';
CREATE FUNCTION count_deals() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    UPDATE contacts SET deal_count = deal_count + 1 WHERE id = NEW.contact_id;
    UPDATE contacts SET deal_count = deal_count - 1 WHERE id = OLD.contact_id;
    RETURN NULL;
END $$;
CREATE TRIGGER counted AFTER INSERT OR DELETE ON deals FOR EACH ROW EXECUTE FUNCTION count_deals();
INSERT INTO contacts (name, tags, photo)
    VALUES ('Zoë ☃', '{a,"b c"}', '\\x00ff'), ('', NULL, NULL), ('three', '{}', ''),
        ('4', NULL, '');
INSERT INTO deals VALUES (1, 1), (2, 2), (3, 2);
INSERT INTO notes VALUES (1, 'twin'), (1, 'twin'), (2, 'it''s');
CREATE TRIGGER stamped BEFORE UPDATE ON contacts FOR EACH ROW EXECUTE FUNCTION stamp();
"""
BILLING = """
CREATE TABLE invoices (id serial PRIMARY KEY, total numeric CHECK (total > 0), memo text);
CREATE TABLE drafts (id serial PRIMARY KEY, invoice_id int REFERENCES invoices, text text);
INSERT INTO invoices (total, memo) VALUES (0.10, 'Zoë ☃'), (7, NULL), (9, '');
INSERT INTO drafts (invoice_id, text) VALUES (1, 'it''s'), (NULL, '');
"""
BILLING_ROWS = "SELECT i::text FROM invoices i UNION ALL SELECT d::text FROM drafts d ORDER BY 1"
ROWS = "SELECT c::text FROM contacts c UNION ALL SELECT d::text FROM deals d UNION ALL " + (
    "SELECT n::text FROM notes n ORDER BY 1"
)


class Story(World):
    def __init__(self, home, store_url):
        self.now = datetime(2026, 1, 5, 9, tzinfo=UTC)
        super().__init__(home, store_url, clock=self._tick)

    def tell(self):
        self.admin.add_resource("db", f"${{{DATABASE_URL}}}")
        self.admin.add_resource("mail", f"${{{MAILBOX_URL}}}")
        self.do("INSERT INTO notes VALUES (3, 'undone already')", run="undone")
        self.roll_back("undone")
        for statement in (
            "DELETE FROM contacts WHERE id = 1",
            "DELETE FROM deals WHERE id = 2",
            "UPDATE contacts SET name = 'renamed', tags = '{x}' WHERE id = 3",
            "DELETE FROM notes WHERE text = 'twin'",
            "INSERT INTO contacts (name) VALUES ('new')",
        ):
            self.do(statement, run="recent", reason="Tidy the pipeline")
        for operation, subject in (("trash", "Offer"), ("archive", "Receipt")):
            query = {"query": f"subject:{subject}"}
            self.approve(self.agent.propose("mail", operation, query, run_id="recent"))
        self._migrate()
        self.propose("UPDATE contacts SET name = 'approved later' WHERE id = 4", run="waiting")

    def _migrate(self):
        """The run "migrated": two commits through the gateway, and a transaction."""
        grant = {"resource": "db", "permissions": [*ALL, "schema"]}
        coder = self.principal("coder", grants=[grant])
        with relaying(self) as port, ThreadPoolExecutor() as pool:
            url = f"postgresql://migrated:{self.tokens['coder']}@127.0.0.1:{port}/db"
            with psycopg.connect(url, autocommit=True) as client:
                for sent in (
                    "DELETE FROM invoices WHERE id = 3; UPDATE invoices SET total = 8 WHERE id = 2",
                    "ALTER TABLE invoices DROP COLUMN memo",
                ):
                    commit = pool.submit(client.execute, sent)
                    [held] = eventually(lambda: list(coder.actions(status="pending")))
                    self.approve(held)
                    commit.result()
        script = {"script": "UPDATE drafts SET text = 'last' WHERE id = 2; DROP TABLE drafts"}
        self.approve(coder.propose("db", "transaction", script, run_id="migrated"))

    def _tick(self):
        self.now += timedelta(milliseconds=1)
        return self.now


def write(scratch, postgres, dovecot, store):
    database, mailbox = PostgresDatabase(postgres, CRM + BILLING), dovecot.new_account()
    mailbox.add("Offer", "Receipt", "Invitation")
    os.environ |= {DATABASE_URL: database.url, MAILBOX_URL: mailbox.url}
    store_url = postgres.new_database() if store == "postgresql" else None
    database.write("SET TimeZone = 'UTC'")
    facts = {"rows_query": ROWS, "first_rows": [row for (row,) in database.rows(ROWS)]}
    facts |= {"billing_query": BILLING_ROWS, "first_billing": database.rows(BILLING_ROWS)}
    with closing(Story(scratch / "home", store_url)) as story:
        story.tell()
        checkpoint, admin = story.admin.checkpoint(), story.admin
        paths = [f"/v1/{name}?limit=1000" for name in ("actions", "runs", "resources")]
        paths += [f"/v1/actions/{it.id}/changes" for it in admin.actions(status="executed")]
        facts |= {
            "written_at": (story.now + timedelta(minutes=2)).isoformat(),
            "events": checkpoint.size,
            "tokens": story.tokens,
            "owner": database.name,
            "key": admin.public_key(),
            "checkpoint": checkpoint.note,
            "login": database.rows("SELECT login, password FROM safety_ledger_guard.installation")[
                0
            ],
            "answers": {it: story.http("admin").get(it).raise_for_status().json() for it in paths},
        }
    (scratch / "facts.json").write_text(json.dumps(facts))
    (scratch / "guarded.sql").write_text(dump_of(postgres, database.url))
    if store_url:
        (scratch / "store.sql").write_text(dump_of(postgres, store_url))
    shutil.copytree(mailbox.maildir, scratch / "mail")
    for message in [*(scratch / "mail").glob("**/cur/*"), *(scratch / "mail").glob("**/new/*")]:
        message.rename(message.with_name(without_host(message.name)))
    for uids in (scratch / "mail").rglob("dovecot-uidlist"):
        uids.write_text(without_host(uids.read_text()))
    for index in (scratch / "mail").rglob("dovecot*.index*"):  # Dovecot makes them again.
        index.unlink()
    archive = SERVER_FOLDER / f"{version('safety-ledger')}-{store}.tar.xz"
    with tarfile.open(archive, "w:xz") as packed:
        for path in sorted(scratch.iterdir()):
            packed.add(path, path.name, filter=without_owner)
    print(f"Wrote {archive}, of {archive.stat().st_size:,} bytes.")


def without_host(text):
    """A maildir's file names include the name of the machine that wrote them."""
    return text.replace(f".{os.uname().nodename},", ".localhost,")


if __name__ == "__main__":
    with ExitStack() as stack:
        # The guard's login is named after its database, and must not clash with any test's.
        postgres = PostgresServer(prefix=f"stored_{version('safety-ledger').replace('.', '_')}")
        stack.callback(postgres.remove)
        stack.callback((dovecot := Dovecot()).remove)
        for store in ("sqlite", "postgresql"):
            write(Path(stack.enter_context(TemporaryDirectory())), postgres, dovecot, store)
