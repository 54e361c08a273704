"""Reads, writes and compares SQLite files with the standard library, and so judges undo."""

import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import apsw


class SqliteFile:
    def __init__(self, path, script=""):
        self.path = Path(path)
        self.url = f"sqlite://{self.path}"
        if script:
            self.write(script, foreign_keys=False)

    def write(self, script, *, foreign_keys=True):
        """As someone who does not go through the ledger."""
        with closing(sqlite3.connect(self.path)) as db:
            db.executescript(
                f"PRAGMA synchronous = 0; PRAGMA foreign_keys = {foreign_keys}; {script}"
            )

    def write_meanwhile(self, statement):
        """Through the ledger's copy of SQLite: two in one process miss each other's locks."""
        with closing(apsw.Connection(str(self.path))) as db:
            db.set_busy_timeout(30_000)
            db.execute(f"PRAGMA synchronous = 0; {statement}")

    def rows(self, query):
        with closing(sqlite3.connect(self.path)) as db:
            return db.execute(query).fetchall()

    def one(self, query):
        [(value,)] = self.rows(query)
        return value

    def dump(self):
        """For each table, a row by its key (or rowid). Values are spelt out, so 1 is not 1.0."""
        with closing(sqlite3.connect(self.path)) as db:
            names = db.execute(
                "SELECT name FROM pragma_table_list WHERE type = 'table' AND schema = 'main' "
                "AND name NOT LIKE 'sqlite_%' AND name NOT GLOB '_safety_ledger_*'"
            ).fetchall()
            return {name: _rows_by_key(db, name) for (name,) in names}

    def contents(self):
        """For each table, how many times each row occurs."""
        return {name: Counter(rows.values()) for name, rows in self.dump().items()}


def _quoted(name):
    return '"' + name.replace('"', '""') + '"'


def _rows_by_key(db, table):
    info = db.execute("SELECT name FROM pragma_table_info(?) WHERE pk", (table,)).fetchall()
    key = [_quoted(name) for (name,) in info] or ["_rowid_"]
    found = {}
    for row in db.execute(f"SELECT {', '.join(key)}, * FROM {_quoted(table)}"):
        name = row[: len(key)]
        found[repr((name, len(found)) if None in name else name)] = repr(row[len(key) :])
    return found


def difference(before, after):
    """For each table that differs between two dumps: rows inserted, updated and deleted."""
    counts = {}
    for table, old in before.items():
        new = after[table]
        updated = sum(old[key] != new[key] for key in old.keys() & new.keys())
        changed = (len(new.keys() - old.keys()), updated, len(old.keys() - new.keys()))
        if any(changed):
            counts[table] = changed
    return counts
