"""Reads the store's tables and the home's files directly, as docs/how-to/store.md has them."""

import gzip
import json
import sqlite3
import zipfile
import zlib
from collections import Counter
from contextlib import closing
from hashlib import sha256
from typing import NamedTuple

import psycopg

_SCHEMA = "safety_ledger_store"


class Event(NamedTuple):
    position: int
    stream: str
    version: int
    topic: str
    run_id: str | None
    action_id: str | None
    state: bytes
    hash: bytes

    @property
    def data(self):
        return json.loads(self.state)


class Lost(Exception):
    pass


class Stored:
    def __init__(self, home, url):
        """`url` is None for a store in SQLite."""
        self.home, self.url = home, url

    def rows(self, query):
        if self.url:
            db = psycopg.connect(self.url, options=f"-c search_path={_SCHEMA}")
        else:
            db = sqlite3.connect(self.home / "ledger.db", timeout=60)
        with closing(db):
            return db.execute(query).fetchall()

    def format(self):
        return int(self.rows("SELECT value FROM meta WHERE name = 'format_version'")[0][0])

    def size(self):
        return self.rows("SELECT max(position) FROM events")[0][0]

    def events(self):
        columns = ", ".join(Event._fields)
        return [Event(*row) for row in self.rows(f"SELECT {columns} FROM events ORDER BY 1")]

    def tables(self):
        """For each table, how many times each row occurs."""
        if self.url:
            names = self.rows(f"SELECT tablename FROM pg_tables WHERE schemaname = '{_SCHEMA}'")
        else:
            names = self.rows("SELECT name FROM sqlite_schema WHERE type = 'table'")
        return {name: Counter(self.rows(f"SELECT * FROM {name}")) for (name,) in names}


class Journal:
    """Every intact entry, whether it is in the store or in the archive."""

    def __init__(self, stored):
        self._home = stored.home
        entries = [(ref, salt + body) for ref, salt, body in stored.rows(_ENTRIES)]
        names = dict(stored.rows("SELECT ref, name FROM journal_archive"))
        found = {path.name for path in self._home.glob("archive/*.zip")}
        self.unlisted = found - {name for (name,) in stored.rows("SELECT name FROM archive_files")}
        for name in found & set(names.values()):
            with zipfile.ZipFile(self._home / "archive" / name) as zipped:
                named = (ref for ref in zipped.namelist() if names.get(ref) == name)
                entries += [(ref, zipped.read(ref)) for ref in named]
        self._bodies = {ref: it[16:] for ref, it in entries if sha256(it).hexdigest() == ref}

    def note(self, ref):
        return json.loads(self._body(ref))

    def changes(self, ref):
        """Of an effect: each item's collection, and its columns before and after."""
        for _, _, part in self.note(ref)["parts"]:
            head, changes = map(json.loads, zlib.decompress(self._body(part)).split(b"\n"))
            for _, *images in changes:
                rows = (it and dict(zip(head["columns"], it, strict=True)) for it in images)
                yield head["collection"], *rows

    def require_file(self, hash):
        kept, archived = self._home / "vault" / hash, self._home / "archive" / f"{hash}.gz"
        copies = [kept.read_bytes()] if kept.exists() else []
        copies += [gzip.decompress(archived.read_bytes())] if archived.exists() else []
        if hash not in (sha256(copy).hexdigest() for copy in copies):
            raise Lost(f"the file contents {hash[:12]} have no intact copy")

    def _body(self, ref):
        if ref not in self._bodies:
            raise Lost(f"the journal entry {ref[:12]} has no intact copy")
        return self._bodies[ref]


_ENTRIES = "SELECT ref, salt, body FROM journal"
