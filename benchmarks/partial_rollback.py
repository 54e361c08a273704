"""Time and memory for a rollback in which one row in ten has been changed since.

Each step runs in a process of its own, so that its peak memory is its own.
"""

import argparse
import resource
import sqlite3
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psycopg

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from safety_ledger.api.http.in_process import InProcess
from safety_ledger.api.root import open_ledger
from safety_ledger.domain.principal import Caller
from support.postgres_server import PostgresServer

FILL = """
CREATE TABLE people (id INTEGER PRIMARY KEY, email text, note text);
WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
INSERT INTO people SELECT i, 'person' || i || '@example.com', 'Customer since day ' || i FROM n
"""
CORRECT = "UPDATE people SET email = 'corrected' || id WHERE id % 10 = 0"
RESTORED = "SELECT count(*) FROM people WHERE email LIKE 'person%'"
SETTINGS = "[limits]\nrollback_seconds = 900\nstatement_seconds = 600\n"
STEPS: dict[str, dict[str, Any]] = {
    "restore the safe rows": {"on_conflict": "skip_items"},
    "overwrite the others": {"resolve_all": "before"},
}


def damage(home: Path, url: str) -> None:
    with open_ledger(home) as ledger:
        admin = InProcess(ledger, Caller.built_in("os:benchmark")).client()
        admin.add_resource("db", url)
        agent, sql = (
            InProcess(ledger, Caller.built_in("local")).client(),
            "UPDATE people SET email = 'x'",
        )
        action = agent.propose("db", "sql", {"statement": sql}, run_id="run")
        digest = action.preview.digest if action.preview else ""
        admin.approve(action.id, digest, message="Go", override=action.status == "blocked")


def roll_back(home: Path, how: dict[str, Any]) -> str:
    with open_ledger(home) as ledger:
        began = time.perf_counter()
        it = InProcess(ledger, Caller.built_in("os:benchmark")).client().rollback("run", **how)
        seconds = time.perf_counter() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    counts = f"{it.restored_count:,} restored, {it.conflict_count:,} conflicts"
    return f"{counts}, {seconds:.0f} s, {peak:.0f} MB"


def apart(function: Any, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure(rows: int, server: PostgresServer | None) -> None:
    with TemporaryDirectory() as folder:
        home, file = Path(folder) / "home", Path(folder) / "people.db"
        home.mkdir()
        (home / "safety-ledger.toml").write_text(SETTINGS)
        url = server.new_database() if server else f"sqlite://{file}"
        db: Any = (
            psycopg.connect(url, autocommit=True)
            if server
            else sqlite3.connect(file, isolation_level=None)
        )
        with closing(db):
            for statement in FILL.format(rows=rows).split(";"):
                db.execute(statement)
            apart(damage, home, url)
            db.execute(CORRECT)
            for name, how in STEPS.items():
                print(f"{rows:,} rows, {name}: {apart(roll_back, home, how)}")
            if db.execute(RESTORED).fetchone()[0] != rows:
                sys.exit("The rows did not come back, so this measures nothing.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    server = PostgresServer() if options.postgres else None
    try:
        for rows in options.rows:
            measure(rows, server)
    finally:
        if server:
            server.remove()


if __name__ == "__main__":
    main()
