"""The other database, in which every contender updates one row in the same way."""

import sqlite3
import threading
from contextlib import closing

import psycopg

ROWS = 10_000
_TABLE = "CREATE TABLE accounts (id bigint PRIMARY KEY, name text, visits bigint NOT NULL)"
_FILL = f"""
WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < {ROWS - 1})
INSERT INTO accounts SELECT n, 'Account ' || n, 0 FROM numbers
"""


class Accounts:
    """At a `postgresql://` URL, or in the SQLite file at a path."""

    def __init__(self, url: str) -> None:
        self.url, self._on_postgres = url, url.startswith("postgresql:")
        self._this_thread = threading.local()
        # SQLite's own way of waiting for its lock is to sleep, which would measure only that.
        self._one_writer = threading.Lock()
        with closing(self._connect()) as db:
            db.execute(_TABLE)
            db.execute(_FILL)

    def visit(self, account: int) -> int:
        if not hasattr(self._this_thread, "db"):
            self._this_thread.db = self._connect()
        update = "UPDATE accounts SET visits = visits + 1 WHERE id = "
        if self._on_postgres:
            return self._this_thread.db.execute(f"{update} %s", (account,)).rowcount
        with self._one_writer:
            return self._this_thread.db.execute(f"{update} ?", (account,)).rowcount

    def visits(self) -> int:
        with closing(self._connect()) as db:
            return int(db.execute("SELECT sum(visits) FROM accounts").fetchone()[0])

    def _connect(self) -> psycopg.Connection | sqlite3.Connection:
        if self._on_postgres:
            return psycopg.connect(self.url, autocommit=True)
        db = sqlite3.connect(self.url, isolation_level=None)
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        return db
