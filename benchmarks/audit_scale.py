"""How audit queries, verify, rebuild and export grow with the log.

    python benchmarks/audit_scale.py [--events 100000 1000000] [--postgres]

Pages are fetched through the routes, in one process, turn about from the two ledgers. The long
jobs are the real commands. `--postgres` starts a server of its own, and copies the ledgers to it.
"""

import argparse
import gc
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from audit_history import AGENTS, DAYS, HOT_KEY, TABLES, ledger_with

from safety_ledger.api.http.in_process import InProcess
from safety_ledger.api.root import open_ledger
from safety_ledger.application.messages.requests import NewPrincipal
from safety_ledger.domain.principal import Caller

chance = random.Random(1)


def _hours(span: int) -> dict[str, datetime]:
    since = datetime.now(UTC) - timedelta(days=chance.uniform(2, DAYS - 1))
    return {"since": since, "until": since + timedelta(hours=span)}


def _agent() -> str:
    return f"agent{chance.randrange(AGENTS)}"


FILTERS: dict[str, Callable[[], dict[str, Any]]] = {
    "none": dict,
    "run": lambda: {"run_id": f"{_agent()}-run{chance.randrange(2)}"},
    "principal": lambda: {"principal": _agent()},
    "approver": lambda: {"approver": f"reviewer{chance.randrange(4)}"},
    "resource": lambda: {"resource": "crm"},
    "table": lambda: {"collection": f"table{chance.randrange(TABLES)}"},
    "key, rare": lambda: {"key": str(chance.randrange(1, 100_000))},
    "key, hot": lambda: {"key": HOT_KEY, "collection": "table0"},
    "status": lambda: {"status": ["pending", "blocked"]},
    "level": lambda: {"level": "blocked"},
    "risk category": lambda: {"category": "data_loss"},
    "overridden": lambda: {"overridden": True},
    "time range": lambda: _hours(24),
    "three filters": lambda: {"principal": _agent(), "status": "executed", "level": "warning"},
    "two that never meet": lambda: {"level": "approved", "category": "relationship_break"},
}
QUESTIONS: dict[tuple[str, str], Callable[[], dict[str, Any]]] = {
    **{(path, name): it for path in ("audit/events", "actions") for name, it in FILTERS.items()},
    ("audit/blame", "hot row"): lambda: {"resource": "crm", "collection": "table0", "key": HOT_KEY},
    ("audit/timeline", "run"): FILTERS["run"],
    ("audit/totals", "none"): dict,
}


@dataclass
class Subject:
    events: int
    home: Path
    token: str
    store_url: str | None = None

    @property
    def export(self) -> str:
        return str(self.home / "all.jsonl")

    def command(self, *arguments: str) -> tuple[float, float]:
        """Its seconds, and its peak memory in MB."""
        environment = {k: v for k, v in os.environ.items() if not k.startswith("SAFETY_LEDGER_")}
        environment |= {
            "SAFETY_LEDGER_HOME": str(self.home),
            "SAFETY_LEDGER_TOKEN": self.token,
            "SAFETY_LEDGER_STORE": self.store_url or "",
        }
        command = [str(Path(sys.executable).with_name("safety-ledger")), *arguments]
        with tempfile.TemporaryFile("w+") as said:
            began = time.perf_counter()
            process = subprocess.Popen(command, env=environment, stdout=said, stderr=said)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                said.seek(0)
                sys.exit(f"{arguments[:2]} failed: {said.read()[-2_000:]}")
        return time.perf_counter() - began, usage.ru_maxrss / 1_024


def make(home: Path, events: int, keep: Path | None) -> Subject:
    with open_ledger(ledger_with(events, home, keep)) as ledger:
        admin = NewPrincipal(name="admin", role="admin")
        token = ledger.principals.create(Caller.built_in("os:benchmark"), admin).token
    return Subject(events, home, token)


def time_job(name: str, subjects: list[Subject], job: Callable[[Subject], list[str]]) -> None:
    (small, small_mb), (large, large_mb) = (it.command(*job(it)) for it in subjects)
    ratio = (large / subjects[1].events) / (small / subjects[0].events)
    print(
        f"| {name} | {small:.0f} s, {small_mb:.0f} MB | {large:.0f} s, {large_mb:.0f} MB "
        f"| {ratio:.2f} |",
        flush=True,
    )


def time_jobs(subjects: list[Subject]) -> None:
    time_job("rebuild", subjects, lambda _: ["audit", "rebuild"])
    time_job("export", subjects, lambda it: ["audit", "export", it.export])
    time_job("verify", subjects, lambda _: ["audit", "verify"])


def time_pages(subjects: list[Subject], calls: int, *, warm: bool) -> None:
    """On a busy machine the CPU time says more, though it leaves out PostgreSQL's own."""
    print(
        "\n| Route | Filter | p95, ms | Ratio | p95 of CPU, ms | Ratio | Items |\n"
        + "|---" * 7
        + "|"
    )
    for subject in subjects:
        if warm and not subject.store_url:
            with (subject.home / "ledger.db").open("rb") as file:
                while file.read(2**20):
                    pass
    with ExitStack() as stack:
        ledgers = [stack.enter_context(open_ledger(it.home, it.store_url)) for it in subjects]
        clients = [InProcess(a).client(b.token) for a, b in zip(ledgers, subjects, strict=True)]
        gc.freeze()  # As a server does once it has started.
        for (path, name), question in QUESTIONS.items():
            times, worked, items = ([], []), ([], []), ([], [])
            for call in range(calls + 3):
                query, share = question(), chance.random() / 4
                for at, (client, subject) in enumerate(zip(clients, subjects, strict=True)):
                    if path in ("audit/events", "actions"):
                        query["order"] = "newest" if call % 2 else "oldest"
                    if "order" in query and "run_id" not in query and "since" not in query:
                        query["cursor"] = int(subject.events * (1 - share if call % 2 else share))
                    began, cpu = time.perf_counter(), time.process_time()
                    page = client.get(f"/v1/{path}", **query)
                    times[at].append((time.perf_counter() - began) * 1_000)
                    worked[at].append((time.process_time() - cpu) * 1_000)
                    items[at].append(len(page["items"]))
            found = " and ".join(f"{statistics.mean(it):.0f}" for it in items)
            print(f"| {path} | {name} | {_p95(times)} | {_p95(worked)} | {found} |", flush=True)


def _p95(pair: tuple[list[float], list[float]]) -> str:
    small, large = (statistics.quantiles(it[3:], n=20, method="inclusive")[-1] for it in pair)
    return f"{small:.1f} and {large:.1f} | {large / small:.2f}"


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--events", type=int, nargs=2, default=[100_000, 1_000_000])
    options.add_argument("--calls", type=int, default=60, help="For each filter and size.")
    options.add_argument("--postgres", action="store_true")
    options.add_argument("--warm", action="store_true", help="Read each SQLite file through first.")
    options.add_argument("--only", choices=["jobs", "pages"])
    options.add_argument("--keep", type=Path, help="A folder in which to keep the ledgers.")
    given = options.parse_args()
    head = "| Job | {:,} events | {:,} events | Ratio of time for each event |\n|---|---|---|---|"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        # Made elsewhere, since a command's peak memory starts from that of its parent.
        with ProcessPoolExecutor(1) as maker:
            homes = folder / "small", folder / "large"
            subjects = list(maker.map(make, homes, given.events, [given.keep] * 2))
        print("SQLite\n\n" + head.format(*given.events))
        if given.only != "pages":
            time_jobs(subjects)
            time_job("verify FILE", subjects, lambda it: ["audit", "verify", it.export])
        everywhere = {"SQLite": subjects}
        if given.postgres:
            sys.path.append(str(Path(__file__).parents[1] / "tests"))
            from support.postgres_server import PostgresServer

            server = PostgresServer()
            stack.callback(server.remove)
            urls = {it.home: server.new_database() for it in subjects}
            print("\nPostgreSQL\n\n" + head.format(*given.events))
            time_job("store copy", subjects, lambda it: ["store", "copy", urls[it.home]])
            copies = [Subject(it.events, it.home, it.token, urls[it.home]) for it in subjects]
            if given.only != "pages":
                time_jobs(copies)
            everywhere["PostgreSQL"] = copies
        for engine, pair in everywhere.items() if given.only != "jobs" else ():
            print(f"\n{engine}, with the machine's load at {os.getloadavg()[0]:.1f}")
            time_pages(pair, given.calls, warm=given.warm)


if __name__ == "__main__":
    main()
