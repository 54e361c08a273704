"""The drill's data. The standard library writes and reads it, and shares no code with undo."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import quote

TABLE = "records"


class ScratchRecords:
    def __init__(self, path: Path, count: int) -> None:
        self._path, self.url = path, f"sqlite://{quote(str(path))}"
        rows = ((n, f"Record {n}", n / 7, n.to_bytes(4)) for n in range(1, count + 1))
        with closing(sqlite3.connect(path)) as db, db:
            db.execute(f"CREATE TABLE {TABLE} (id INTEGER PRIMARY KEY, name, score, seal)")
            db.executemany(f"INSERT INTO {TABLE} VALUES (?, ?, ?, ?)", rows)

    def rows(self) -> list[Any]:
        with closing(sqlite3.connect(self._path)) as db:
            return db.execute(f"SELECT * FROM {TABLE} ORDER BY id").fetchall()
