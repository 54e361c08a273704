"""Ledgers that releases wrote while guarding PostgreSQL and a mailbox, restored onto test servers.

Each archive holds the home, a dump of the guarded database, the mailbox's maildir and, where the
ledger itself was on PostgreSQL, a dump of its store.
"""

import json
import os
import re
import shutil
import subprocess
import tarfile
from datetime import datetime

import psycopg

from .postgres_oracle import PostgresDatabase
from .stored_ledgers import FOLDER
from .world import World

SERVER_FOLDER = FOLDER / "with_servers"
SERVER_ARCHIVES = sorted(SERVER_FOLDER.glob("*.tar.xz"))
DATABASE_URL, MAILBOX_URL = "SAMPLE_DATABASE_URL", "SAMPLE_MAILBOX_URL"
"""The variables that their resources' URLs consist of."""


def dump_of(server, url, *options):
    command = [server.bin / "pg_dump", "--no-owner", *options, url]
    dump = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return re.sub(r"(?m)^(\\(un)?restrict .*|-- Dumped .*)\n", "", dump)


def _ensure_role(server, name, options=""):
    with psycopg.connect(server.superuser_url(), autocommit=True) as db:
        if not db.execute("SELECT FROM pg_roles WHERE rolname = %s", [name]).rowcount:
            db.execute(f"CREATE ROLE {name} {options}")


class StoredServerLedger(World):
    def __init__(self, archive, into, postgres, dovecot, monkeypatch):
        with tarfile.open(archive) as packed:
            packed.extractall(into, filter="tar")
        self.facts = json.loads((into / "facts.json").read_text())
        self.now = datetime.fromisoformat(self.facts["written_at"])
        self.database = self._restore_database(postgres, into / "guarded.sql")
        self.mailbox = self._restore_mailbox(dovecot, into / "mail")
        monkeypatch.setenv(DATABASE_URL, self.database.url)
        monkeypatch.setenv(MAILBOX_URL, self.mailbox.url)
        store_url = None
        if (into / "store.sql").exists():
            store = PostgresDatabase(postgres)
            store.psql((into / "store.sql").read_text())
            store_url = store.url
        tokens = self.facts["tokens"]
        super().__init__(into / "home", store_url, clock=lambda: self.now, tokens=tokens)

    def _restore_database(self, postgres, dump):
        login, password = self.facts["login"]
        _ensure_role(postgres, login, f"LOGIN PASSWORD '{password}'")
        database = PostgresDatabase(postgres)
        database.psql(dump.read_text())
        if owner := self.facts.get("owner"):  # Undo gives a dropped table back to that role.
            _ensure_role(postgres, owner)
            database.as_superuser(
                f"GRANT {owner} TO {database.name}; GRANT CREATE ON SCHEMA public TO {owner}"
            )
        return database

    def _restore_mailbox(self, dovecot, maildir):
        account = dovecot.new_account()
        shutil.copytree(maildir, account.maildir)
        users = account.maildir.parents[1]
        for path in (users, account.maildir.parent, account.maildir, *account.maildir.rglob("*")):
            os.chown(path, dovecot.owner.pw_uid, dovecot.owner.pw_gid)
        return account
