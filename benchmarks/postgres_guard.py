"""What guarding PostgreSQL costs, on a server of its own that waits for the disk."""

import argparse
import sys
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import psycopg
from guarding import STATEMENTS, guarding, options_for, scale, spread, timed

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.postgres_server import PostgresServer

COLUMNS = "(id bigint PRIMARY KEY, name text, email text, amount numeric(10, 2), at timestamptz)"
FILL = (
    "INSERT INTO {} SELECT n, 'Person ' || n, md5(n::text) || '@example.com', n % 1000 / 7.0, "
    "'2024-01-01'::timestamptz + n * interval '1 second' FROM generate_series(1, {}) n"
)
SINGLES = {
    "INSERT": "INSERT INTO {} VALUES (%s, 'Person', 'person@example.com', 1, now())",
    "UPDATE": "UPDATE {} SET amount = amount + 1 WHERE id = %s",
    "DELETE": "DELETE FROM {} WHERE id = %s",
}
SINGLE_STATEMENTS = 2_000


class Database:
    def __init__(self, url: str) -> None:
        self.url = url

    def connect(self) -> psycopg.Connection[Any]:
        return psycopg.connect(self.url, autocommit=True)

    def refill(self, rows: int) -> None:
        with self.connect() as db:
            db.execute(f"DROP TABLE IF EXISTS people; CREATE TABLE people {COLUMNS}")
            db.execute(FILL.format("people", rows))
            db.execute("VACUUM ANALYZE people")

    def contents(self) -> object:
        with self.connect() as db:
            query = "SELECT count(*), sum(hashtextextended(p::text, 0)) FROM people p"
            return db.execute(query).fetchone()


def writers(database: Database, options: argparse.Namespace) -> None:
    """What others pay to write a guarded table, beside a twin that is not guarded."""
    database.refill(0)
    with guarding(database), database.connect() as db:
        # Without the wait for the disk, which would hide the trigger's cost.
        db.execute(f"CREATE TABLE twin {COLUMNS}; SET synchronous_commit = off")

        bulk = {"INSERT": FILL.format("{}", options.rows)}
        bulk |= {verb.upper(): STATEMENTS[verb] for verb in ("update", "delete")}
        times: dict[str, list[tuple[float, float]]] = {}

        def write_both(name: str, statement: str, turn: int, *values: int) -> None:
            seconds = {
                table: timed(partial(db.execute, statement.format(table), values or None))[1]
                for table in (("people", "twin") if turn % 2 else ("twin", "people"))
            }
            times.setdefault(name, []).append((seconds["people"], seconds["twin"]))

        for turn in range(options.rounds or 6):
            db.execute("TRUNCATE people, twin")
            for verb, statement in bulk.items():
                write_both(f"{verb} of {options.rows:,} rows", statement, turn)
        for row in range(SINGLE_STATEMENTS):
            for verb, statement in SINGLES.items():
                write_both(f"{verb} of one row", statement, row, row)
    for name, pairs in times.items():
        extra = median(guarded - plain for guarded, plain in pairs)
        extra /= 1 if name.endswith("one row") else options.rows
        ratio = median(guarded / plain for guarded, plain in pairs)
        print(f"Another writer's {name}: {ratio:.2f}x, or {extra * 1e6:+.1f} µs a row")


def copy(database: Database, options: argparse.Namespace) -> None:
    """Roll back a change to --rows, beside a COPY of them into an empty table."""
    statement, rows = STATEMENTS[options.verb].format("people"), options.rows
    database.refill(rows)
    contents, ratios = database.contents(), []
    with guarding(database) as guard, database.connect() as db:
        db.execute(f"CREATE TABLE twin {COLUMNS}")
        with db.cursor().copy("COPY people TO STDOUT") as reading:
            lines = b"".join(reading)

        def plain_copy() -> float:
            def write() -> None:
                with db.cursor().copy("COPY twin FROM STDIN") as writing:
                    writing.write(lines)

            db.execute("TRUNCATE twin")
            return timed(write)[1]

        for _ in range(options.rounds or 5):
            action = guard.propose(statement)
            guard.execute(action)
            # Or autovacuum would do it during one side's turn.
            db.execute("VACUUM people, safety_ledger_guard.captured")
            before = plain_copy()
            rollback = guard.roll_back(action.run_id, rows, contents)
            plain = (before + plain_copy()) / 2
            ratios.append(rollback / plain)
            print(f"  rollback {rollback:.2f} s, COPY {plain:.2f} s", flush=True)
    print(f"Rolling back {rows:,} rows ({options.verb}) takes {spread(ratios)} a COPY")


MEASURES = {"writers": writers, "copy": copy, "scale": scale}


def main() -> None:
    options, server = options_for(MEASURES, __doc__), PostgresServer(durable=True)
    try:
        print(f"PostgreSQL {(server.folder / 'data' / 'PG_VERSION').read_text().strip()}")
        for name in options.only:
            MEASURES[name](Database(server.new_database()), options)
    finally:
        server.remove()


if __name__ == "__main__":
    main()
