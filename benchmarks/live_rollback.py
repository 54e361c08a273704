"""What a rollback costs, and what it costs an application that is working on the same tables."""

import argparse
import re
import sqlite3
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import psycopg

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.postgres_server import PostgresServer

STAMP = """
CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN NEW.updated_at = now(); RETURN NEW; END';
"""
STAMPED = """
ALTER TABLE {0} ADD updated_at timestamptz;
CREATE TRIGGER stamp BEFORE UPDATE ON {0} FOR EACH ROW EXECUTE FUNCTION stamp();
"""
COUNTED = """
ALTER TABLE pgbench_branches ADD entries bigint NOT NULL DEFAULT 0;
ALTER TABLE pgbench_history ADD id bigserial PRIMARY KEY;
CREATE FUNCTION count_entries() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    UPDATE pgbench_branches SET entries = entries + CASE TG_OP WHEN 'INSERT' THEN 1 ELSE -1 END
    WHERE bid = coalesce(NEW.bid, OLD.bid);
    RETURN NULL;
END $$;
CREATE TRIGGER count_entries AFTER INSERT OR DELETE ON pgbench_history
    FOR EACH ROW EXECUTE FUNCTION count_entries();
"""
RUN = (
    "UPDATE pgbench_accounts SET filler = 'agent' WHERE aid % 10000 = {n}",
    "INSERT INTO pgbench_history (tid, bid, aid, delta) VALUES (1, 1, {n}, 0)",
    "UPDATE pgbench_tellers SET filler = 'agent' WHERE tid = {n} % 10 + 1",
)
PEOPLE = "CREATE TABLE people (id INTEGER PRIMARY KEY, name text, amount int)"


def application(server: PostgresServer, options: argparse.Namespace) -> None:
    """Roll back 100 runs while pgbench works on the same tables, which have triggers."""
    from guarding import guarding
    from postgres_guard import Database

    database = Database(server.new_database())
    pgbench = [str(server.bin / "pgbench"), database.url]
    subprocess.run([*pgbench, "-iq", "-s2"], check=True, capture_output=True)
    with database.connect() as db:
        tables = ("pgbench_accounts", "pgbench_tellers", "pgbench_branches")
        db.execute(STAMP + "".join(map(STAMPED.format, tables)) + COUNTED)
        with guarding(database) as guard:
            # In turns, since pgbench only counts its failures if it ends by itself.
            reports, stop = list[str](), threading.Event()

            def keep_running() -> None:
                while not stop.is_set():
                    command = [*pgbench, "-n", "-c4", "-T5"]
                    done = subprocess.run(command, capture_output=True, text=True, check=False)
                    reports.append(done.stdout + done.stderr)

            (load := threading.Thread(target=keep_running)).start()
            try:
                ends = [_run_and_roll_back(guard, n) for n in range(1, (options.rounds or 100) + 1)]
            finally:
                stop.set()
                load.join()
        [(left, miscounted)] = db.execute(
            "SELECT (SELECT count(*) FROM pgbench_accounts WHERE filler = 'agent'), "
            "(SELECT sum(entries) FROM pgbench_branches) - (SELECT count(*) FROM pgbench_history)"
        )
    text = "".join(reports)
    done = sum(map(int, re.findall(r"actually processed: (\d+)", text)))
    aborted = sum(map(int, re.findall(r"failed transactions: (\d+)", text))) + text.count("aborted")
    print(f"{ends.count('rolled_back')} of {len(ends)} runs were rolled back beside pgbench")
    print(f"  {aborted} of its {done:,} transactions aborted")
    print(f"  {left} of the agent's rows are left, and the triggers' count is off by {miscounted}")


def _run_and_roll_back(guard: Any, n: int) -> str:
    from safety_ledger import StalePreview

    for statement in RUN:
        action = guard.propose(statement.format(n=n), run_id=f"run-{n}")
        while True:
            try:
                guard.execute(action)
                break
            except StalePreview as stale:  # pgbench wrote one of its rows meanwhile.
                print(f"  an approval went stale: {statement.format(n=n)}")
                action = stale.action
    return str(guard.admin.rollback(f"run-{n}").status)


def update(server: PostgresServer, options: argparse.Namespace) -> None:
    """Undo an UPDATE of --rows, beside the plain UPDATE, while someone writes another row."""
    from guarding import STATEMENTS, guarding, spread, timed
    from postgres_guard import Database

    for name, triggers in (("no trigger", ""), ("a trigger", STAMP + STAMPED.format("people"))):
        database, statement = Database(server.new_database()), STATEMENTS["update"].format("people")
        database.refill(options.rows)
        ratios, waits = [], []
        with database.connect() as db, database.connect() as other:
            db.execute(f"{triggers} INSERT INTO people (id) VALUES (0)")
            write_another_row = partial(other.execute, "UPDATE people SET name = NULL WHERE id = 0")
            with guarding(database) as guard:
                for _ in range(options.rounds or 5):
                    db.execute("VACUUM ANALYZE people")
                    plain = timed(partial(db.execute, statement))[1]
                    guard.execute(action := guard.propose(statement))
                    db.execute("VACUUM people, safety_ledger_guard.captured")
                    undo = partial(guard.admin.rollback, action.run_id)
                    (report, seconds), longest = _beside(partial(timed, undo), write_another_row)
                    if report.restored_count != options.rows:
                        sys.exit(f"The rollback ended as {report.status}.")
                    ratios.append(seconds / plain)
                    waits.append(longest / seconds)
        print(f"With {name}, undoing {options.rows:,} rows takes {spread(ratios)} the plain UPDATE")
        print(f"  Another row's writer waits for at most {max(waits):.1%} of the rollback")


def _beside(work: Callable[[], Any], write: Callable[[], object]) -> tuple[Any, float]:
    """What the work returns, and the longest that one of the writes took meanwhile."""
    stop, times = threading.Event(), list[float]()

    def keep_writing() -> None:
        while not stop.wait(0.01):
            start = time.perf_counter()
            write()
            times.append(time.perf_counter() - start)

    (writer := threading.Thread(target=keep_writing)).start()
    try:
        result = work()
    finally:
        stop.set()
        writer.join()
    return result, max(times)


def actions(server: PostgresServer, options: argparse.Namespace) -> None:
    """Roll back 1,000 one-row actions, turn about with the code of the commit --against."""
    for engine in ("SQLite", "PostgreSQL"):
        times: dict[str | None, list[float]] = {None: [], options.against: []}
        for _ in range(options.rounds or 3):
            for commit, taken in times.items():
                urls = [server.new_database() for _ in range(2 if engine == "PostgreSQL" else 0)]
                with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                    taken.append(fresh.submit(_roll_back_many, commit, *urls).result())
        now, then = times.values()
        speedup = median(old / new for new, old in zip(now, then, strict=True))
        print(f"{engine}: {median(now):.2f} s, {speedup:.2f}x as fast as at {options.against}")


def old_run(_: PostgresServer, options: argparse.Namespace) -> None:
    """Roll back one action that has 5,000 later ones on its table, and one that has none."""
    rounds, later = options.rounds or 5, 5_000
    with _deletes(2 * rounds + later) as (admin, delete):
        for n in range(2 * rounds + later):
            delete(n, f"run-{n}" if n < rounds or n >= rounds + later else f"later-{n // 100}")
        times = [
            (_undo(admin, f"run-{old}", 1), _undo(admin, f"run-{old + rounds + later}", 1))
            for old in reversed(range(rounds))
        ]
    old, ratio = median(it for it, _ in times), median(old / new for old, new in times)
    print(f"Behind {later:,} actions: {old:.2f} s, {ratio:.0f}x as long as behind none")


def _roll_back_many(commit: str | None, url: str | None = None, store: str | None = None) -> float:
    """In a process of its own."""
    with TemporaryDirectory() as folder:
        if commit:
            (code := Path(folder, "safety_ledger")).mkdir()
            files = subprocess.check_output(
                ["git", "archive", commit], cwd=Path(__file__).parents[1]
            )
            subprocess.run(["tar", "-x", "-C", code], input=files, check=True)
            sys.path.insert(0, folder)
        with _deletes(1_000, url, store) as (admin, delete):
            for n in range(1_000):
                delete(n, "run")
            return _undo(admin, "run", 1_000)


@contextmanager
def _deletes(
    rows: int, url: str | None = None, store: str | None = None
) -> Iterator[tuple[Any, Callable[[int, str], None]]]:
    """An admin's client, and a function that deletes one row in a run, through the client alone."""
    from safety_ledger.api.http.in_process import InProcess
    from safety_ledger.api.root import open_ledger
    from safety_ledger.domain.principal import Caller

    values = ", ".join(f"({n}, 'A', 0)" for n in range(rows))
    script = f"{PEOPLE}; INSERT INTO people VALUES {values}"
    with TemporaryDirectory() as folder, open_ledger(Path(folder, "home"), store) as ledger:
        if url is None:
            url = f"sqlite://{folder}/people.db"
            sqlite3.connect(f"{folder}/people.db").executescript(script)
        else:
            with psycopg.connect(url) as db:
                db.execute(script)
        admin, agent = (InProcess(ledger, Caller.built_in(it)).client() for it in ("os:a", "local"))
        admin.add_resource("db", url)

        def delete(id: int, run_id: str) -> None:
            it = agent.propose("db", "delete", {"table": "people", "ids": [id]}, run_id=run_id)
            admin.approve(it.id, it.preview.digest, message="Go", override=it.status == "blocked")

        yield admin, delete


def _undo(admin: Any, run_id: str, rows: int) -> float:
    start = time.perf_counter()
    if admin.rollback(run_id).restored_count != rows:
        sys.exit("The rows did not come back.")
    return time.perf_counter() - start


MEASURES = {"application": application, "update": update, "actions": actions, "old": old_run}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, help="in place of each measure's own number")
    parser.add_argument("--against", default="1586493", help="release 0.1.0, unless given")
    options, server = parser.parse_args(), PostgresServer(durable=True)
    try:
        for name in options.only:
            MEASURES[name](server, options)
    finally:
        server.remove()


if __name__ == "__main__":
    main()
