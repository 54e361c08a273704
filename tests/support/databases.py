"""A guarded database on either engine, written and read without the ledger."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import psycopg

from .postgres_server import database_for

ENGINES = ["sqlite", "postgresql"]


def day(offset):
    """A literal for this many days from now."""
    return f"'{datetime.now(UTC) + timedelta(days=offset):%Y-%m-%d %H:%M:%S}'"


class Database:
    def __init__(self, url):
        self.url = url
        self.engine = url.partition(":")[0]

    @classmethod
    def fresh(cls, engine, request, script):
        if engine == "sqlite":
            database = cls(f"sqlite://{request.getfixturevalue('tmp_path') / 'guarded.db'}")
        else:
            database = cls(database_for(request))
        database.write(script)
        return database

    def write(self, script):
        with closing(self._connect()) as db:
            if self.engine == "sqlite":
                db.executescript(f"PRAGMA synchronous = 0; BEGIN; {script}; COMMIT")
            else:
                db.execute(script)

    def column(self, query):
        with closing(self._connect()) as db:
            return [value for (value,) in db.execute(query).fetchall()]

    def ids(self, table, where="TRUE"):
        return self.column(f"SELECT id FROM {table} WHERE {where} ORDER BY id")

    def _connect(self):
        if self.engine == "sqlite":
            return sqlite3.connect(self.url.removeprefix("sqlite://"))
        return psycopg.connect(self.url, autocommit=True)
