"""What guarding a SQLite file costs. Other writers pay nothing: no trigger is added."""

import hashlib
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import apsw
from guarding import options_for, scale

MEASURES = {"scale": scale}
FILL = """
PRAGMA journal_mode = WAL;
CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT, email TEXT, amount REAL, at TEXT);
WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT ?)
INSERT INTO people SELECT i, 'Person ' || i, hex(i * 7919) || '@example.com', i % 1000 / 7.0,
    datetime(1704067200 + i, 'unixepoch')
FROM n
"""


class File:
    def __init__(self, path: Path) -> None:
        self.path, self.url = path, f"sqlite://{path}"

    def refill(self, rows: int) -> None:
        self.path.unlink(missing_ok=True)
        with closing(apsw.Connection(str(self.path))) as db:
            db.execute(FILL, (rows,)).fetchall()

    def contents(self) -> str:
        digest = hashlib.sha256()
        with closing(apsw.Connection(str(self.path))) as db:
            for row in db.execute("SELECT * FROM people ORDER BY id"):
                digest.update(repr(row).encode())
        return digest.hexdigest()


def main() -> None:
    options = options_for(MEASURES, __doc__)
    print(f"SQLite {apsw.sqlite_lib_version()} in WAL mode")
    for name in options.only:
        with TemporaryDirectory() as folder:
            MEASURES[name](File(Path(folder, "guarded.db")), options)


if __name__ == "__main__":
    main()
