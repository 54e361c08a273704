"""What a long run costs: to add to, in a large ledger, and to roll back.

    python benchmarks/long_run.py [--postgres] [--events 1000000] [--actions 10000]

Each action deletes one row, unattended, so every budget and trigger has something to add up. The
store and the guarded database are both SQLite or, with `--postgres`, both PostgreSQL.
"""

import argparse
import sys
import time
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import apsw
import psycopg
from audit_history import ledger_with

from safety_ledger.api.root import open_ledger
from safety_ledger.application.messages.requests import (
    NewPrincipal,
    NewResource,
    Proposal,
    RollBack,
)
from safety_ledger.domain.grants import EVERYTHING
from safety_ledger.domain.principal import Caller
from safety_ledger.infrastructure.store.copy import copy_store

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from safety_ledger.application.common.lookups import load_caller
from support.postgres_server import PostgresServer

SAMPLE = 200
ADMIN = Caller("os:benchmark", "admin", (EVERYTHING,))
SETTINGS = """
[oversight.budgets]
deleted_per_minute = 1_000_000
deleted_per_hour = 1_000_000
deleted_per_day = 1_000_000
deleted_per_run = 1_000_000
changed_per_run = 1_000_000
"""


class Subject:
    """A ledger, an agent, and a table for it to delete from."""

    def __init__(self, stack: ExitStack, home: Path, server: PostgresServer | None, rows: int):
        (home / "safety-ledger.toml").write_text(SETTINGS)
        store_url = server.new_database() if server else None
        if store_url:
            with open_ledger(home) as ledger:
                copy_store(ledger.store, store_url, lambda *_: None, retire=False)
        self.ledger, self._ids = stack.enter_context(open_ledger(home, store_url)), count(1)
        path = home.with_suffix(".db")
        url = server.new_database() if server else f"sqlite://{path}"
        db = psycopg.connect(url, autocommit=True) if server else apsw.Connection(str(path))
        self._db = stack.enter_context(closing(db))
        db.execute("CREATE TABLE records (id integer PRIMARY KEY, name text)")
        db.execute(
            f"WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers "
            f"WHERE n < {rows}) INSERT INTO records SELECT n, 'Record ' || n FROM numbers"
        )
        self.ledger.registrations.add(ADMIN, NewResource(name="records", url=url))
        agent = NewPrincipal(name="bot", role="agent", grants=(EVERYTHING,), stage="autonomous")
        self.ledger.principals.create(ADMIN, agent)
        self._agent = load_caller(self.ledger.store, "bot")

    def records(self) -> list[tuple[int, str]]:
        return self._db.execute("SELECT * FROM records ORDER BY id").fetchall()

    def delete(self, run_id: str) -> float:
        params, began = {"table": "records", "ids": [next(self._ids)]}, time.perf_counter()
        proposal = Proposal(resource="records", operation="delete", params=params, run_id=run_id)
        if (action := self.ledger.proposals.propose(self._agent, proposal)).status != "executed":
            sys.exit(f"An action is {action.status}, so this measures nothing: {action.held}")
        return time.perf_counter() - began

    def roll_back(self, run_id: str, to: list[tuple[int, str]]) -> float:
        began = time.perf_counter()
        report = self.ledger.rollbacks.roll_back(ADMIN, run_id, RollBack())
        took = time.perf_counter() - began
        if report.status != "rolled_back" or self.records() != to:
            sys.exit(f"The rollback of {run_id} is {report.status}, and the rows are not back.")
        return took

    def short_rollback(self, run_id: str, actions: int) -> float:
        before = self.records()
        for _ in range(actions):
            self.delete(run_id)
        return self.roll_back(run_id, before)


def measure(large: Subject, new: Subject, events: int, actions: int) -> None:
    short = [large.short_rollback("short", actions // 10)]
    before = large.records()
    for _ in range(actions - SAMPLE):
        large.delete("long")
    turns = [(large.delete("long"), new.delete("new")) for _ in range(SAMPLE)]
    last, first = (median(times) for times in zip(*turns, strict=True))
    print(f"The first {SAMPLE} actions of a new ledger: {first * 1e3:.2f} ms each")
    print(
        f"The last {SAMPLE} of {actions:,}, after {events:,} events, turn about with those: "
        f"{last * 1e3:.2f} ms, or {last / first:.2f} times"
    )
    long = large.roll_back("long", before)
    short += [large.short_rollback(f"short-{n}", actions // 10) for n in range(2)]
    print(f"Rolling back {actions // 10:,} actions: {median(short):.2f} s, the median of three")
    print(f"Rolling back {actions:,}: {long:.1f} s, or {long / median(short):.1f} times")


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--postgres", action="store_true")
    options.add_argument("--events", type=int, default=1_000_000)
    options.add_argument("--actions", type=int, default=10_000)
    options.add_argument("--keep", type=Path, help="A folder in which to keep the large ledger.")
    given = options.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        server = PostgresServer(durable=True) if given.postgres else None
        if server:
            stack.callback(server.remove)
        homes = ledger_with(given.events, folder / "large", given.keep), folder / "new"
        homes[1].mkdir()
        large, new = (Subject(stack, home, server, 2 * given.actions) for home in homes)
        measure(large, new, given.events, given.actions)


if __name__ == "__main__":
    main()
