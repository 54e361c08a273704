"""What the guarded databases' benchmarks share. Everything goes through the whole ledger."""

import argparse
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory
from typing import Any, Protocol

from safety_ledger.api.http.in_process import InProcess
from safety_ledger.api.root import open_ledger
from safety_ledger.domain.principal import Caller

STATEMENTS = {
    "delete": "DELETE FROM {} WHERE id > 0",
    "update": "UPDATE {} SET amount = amount + 1 WHERE id > 0",
}
SETTINGS = """
[limits]
statement_seconds = 600
rollback_seconds = 6000

[oversight.triggers]
recovery_requests.response = "notify"
"""


class Database(Protocol):
    """It has a table `people`, with an `id` from 1 up and an `amount`."""

    url: str

    def refill(self, rows: int) -> None: ...

    def contents(self) -> object:
        """Differs if any cell does."""


class Guard:
    def __init__(self, ledger: Any, db: Database) -> None:
        self._db = db
        self.admin = InProcess(ledger, Caller.built_in("os:benchmark")).client()
        self._agent = InProcess(ledger, Caller.built_in("local")).client()
        self.admin.add_resource("db", db.url)

    def propose(self, statement: str, run_id: str | None = None) -> Any:
        return self._agent.propose("db", "sql", {"statement": statement}, run_id=run_id)

    def execute(self, action: Any) -> None:
        blocked = action.status == "blocked"
        done = self.admin.approve(action.id, action.preview.digest, message="Go", override=blocked)
        if done.status != "executed":
            sys.exit(f"An action is {done.status}, so this measures nothing.")

    def roll_back(self, run_id: str, rows: int, contents: object) -> float:
        """The seconds that it took. The table must differ from `contents` before, and not after."""
        if self._db.contents() == contents:
            sys.exit("The run changed nothing, so this measures nothing.")
        report, seconds = timed(lambda: self.admin.rollback(run_id))
        if report.restored_count != rows or self._db.contents() != contents:
            sys.exit(f"The rows did not come back: the rollback ended as {report.status}.")
        return seconds


@contextmanager
def guarding(db: Database) -> Iterator[Guard]:
    with TemporaryDirectory() as home:
        Path(home, "safety-ledger.toml").write_text(SETTINGS)
        with open_ledger(Path(home)) as ledger:
            yield Guard(ledger, db)


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def spread(ratios: list[float]) -> str:
    return f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f}, {len(ratios)} rounds)"


def scale(db: Database, options: argparse.Namespace) -> None:
    """Preview, execute and roll back ten times --rows, between two turns of --rows."""
    sizes = [options.rows, *[options.rows * 10, options.rows] * (options.rounds or 1)]
    totals = []
    for rows in sizes:
        # In a process of its own, so that each size has its own peak.
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            seconds, peak = fresh.submit(_change_and_restore, db, options.verb, rows).result()
        totals.append(sum(seconds.values()))
        steps = ", ".join(f"{step} {it:.1f} s" for step, it in seconds.items())
        print(f"  {rows:,} rows: {steps}; peak {peak:.0f} MB", flush=True)
    ratios = [totals[at] / mean(totals[at - 1 : at + 2 : 2]) for at in range(1, len(sizes), 2)]
    print(f"Ten times the rows take {spread(ratios)}")


def options_for(measures: Mapping[str, Callable[..., None]], about: str) -> argparse.Namespace:
    listed = "\n".join(f"  {name:10}{it.__doc__}" for name, it in measures.items())
    parser = argparse.ArgumentParser(
        description=about, epilog=listed, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=measures, default=list(measures))
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--verb", choices=STATEMENTS, default="delete")
    parser.add_argument("--rounds", type=int, help="in place of each measure's own number")
    return parser.parse_args()


def _change_and_restore(db: Database, verb: str, rows: int) -> tuple[dict[str, float], float]:
    db.refill(rows)
    contents = db.contents()
    with guarding(db) as guard:
        guard.propose("DELETE FROM people WHERE id = 1")  # Imports and connections are no row's.
        action, preview = timed(lambda: guard.propose(STATEMENTS[verb].format("people")))
        _, execute = timed(lambda: guard.execute(action))
        rollback = guard.roll_back(action.run_id, rows, contents)
    # Linux's ru_maxrss would start from the parent's.
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
    return {"preview": preview, "execute": execute, "rollback": rollback}, peak
