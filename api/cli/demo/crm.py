"""A small generated CRM, read and written with the standard library alone."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

SCHEMA = """
CREATE TABLE contacts (
    id INTEGER PRIMARY KEY, company TEXT NOT NULL, phone TEXT, status TEXT NOT NULL,
    archived_at TEXT
);
CREATE TABLE notes (
    id INTEGER PRIMARY KEY, contact_id INTEGER NOT NULL REFERENCES contacts ON DELETE CASCADE,
    body TEXT NOT NULL, created_at TEXT NOT NULL
);
CREATE TABLE tasks (
    id INTEGER PRIMARY KEY, contact_id INTEGER NOT NULL REFERENCES contacts ON DELETE CASCADE,
    title TEXT NOT NULL, due_at TEXT NOT NULL
);
CREATE TABLE deals (
    id INTEGER PRIMARY KEY, contact_id INTEGER REFERENCES contacts ON DELETE SET NULL,
    amount INTEGER NOT NULL
);
"""
TABLES = ("contacts", "notes", "tasks", "deals")

Rows = dict[str, list[tuple[Any, ...]]]


def generate(path: Path) -> None:
    """80 contacts: 1 to 50 are cold, 51 to 58 bounced, and the rest active."""

    def day(offset: int) -> str:
        return f"{datetime.now(UTC) + timedelta(days=offset):%Y-%m-%d %H:%M:%S}"

    def status(id: int) -> str:
        return "cold" if id <= 50 else "bounced" if id <= 58 else "active"

    with closing(sqlite3.connect(path)) as db, db:
        db.executescript(SCHEMA)
        db.executemany(
            "INSERT INTO contacts VALUES (?, ?, NULL, ?, NULL)",
            [(id, f"Company {id:02}", status(id)) for id in range(1, 81)],
        )
        db.executemany(
            "INSERT INTO deals (contact_id, amount) VALUES (?, ?)",
            [(id, 1_000 * id) for id in (1, 2, 3, 4, 5, 60, 61)],
        )
        db.executemany(
            "INSERT INTO notes (contact_id, body, created_at) VALUES (?, ?, ?)",
            [(id, "Asked for a quote", day(-3)) for id in range(6, 16)]
            + [(id, "Mail came back", day(-200)) for id in (51, 51, 52, 53)],
        )
        db.executemany(
            "INSERT INTO tasks (contact_id, title, due_at) VALUES (?, ?, ?)",
            [
                (16, "Call back", day(7)),
                (17, "Send the offer", day(7)),
                (52, "Find an address", day(-190)),
            ],
        )


def write(path: Path, statement: str) -> None:
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(statement)


def read(path: Path) -> Rows:
    with closing(sqlite3.connect(path)) as db:
        return {name: db.execute(f"SELECT * FROM {name} ORDER BY id").fetchall() for name in TABLES}
