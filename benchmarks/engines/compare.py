"""The ledger against DBOS and LangGraph, on one unit of work at equal durability.

    make bench
    make bench ARGS="--against COMMIT"    # the guarded unit, against that commit's own

Each contender has a process and databases of its own, on a PostgreSQL server that this starts with
fsync on. They take turns in each round, in a shuffled order, so a ratio is between neighbours in
time. The tables give the median of the rounds.
"""

import argparse
import multiprocessing
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from accounts import ROWS, Accounts

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))

from contextlib import suppress

from support.postgres_server import PostgresServer

THREADS = (1, 8)
# Ours, theirs, and the target for each number of threads.
RATIOS = {
    "PostgreSQL": [
        ("guarded over HTTP", "DBOS", {}),
        ("guarded", "DBOS", {8: 1.0}),
        ("tool call", "DBOS", {}),
        ("tool call", "LangGraph", {}),
    ],
    "SQLite": [
        ("guarded over HTTP", "DBOS", {}),
        ("guarded", "DBOS", {}),
        ("tool call", "DBOS", {}),
    ],
}
Rates = dict[tuple[str, int], list[float]]


def use_code_of(commit: str, folder: Path) -> None:
    """From here on this process imports that commit's ledger, and its way of calling it."""
    (code := folder / "code" / "safety_ledger").mkdir(parents=True)
    files = subprocess.check_output(["git", "archive", commit], cwd=Path(__file__).parents[2])
    subprocess.run(["tar", "-x", "-C", code], input=files, check=True)
    sys.path[:0] = [str(code.parent), str(code / "benchmarks" / "engines")]


def serve(name: str, folder: Path, store: str | None, target: str, orders: Connection) -> None:
    """In the contender's process. Given threads and seconds, it answers with units a second."""
    name, _, commit = name.partition(" at ")
    if commit:
        use_code_of(commit, folder)
    from contenders import CONTENDERS, Ground

    ground = Ground(folder, store, accounts := Accounts(target))
    unit, numbers, done = CONTENDERS[name](ground), count(), 0
    pools = {threads: ThreadPoolExecutor(threads) for threads in THREADS}

    def work_until(end: float) -> int:
        units = 0
        while time.perf_counter() < end:
            unit(next(numbers) % ROWS)
            units += 1
        return units

    while order := orders.recv():
        (threads, seconds), began = order, time.perf_counter()
        units = sum(pools[threads].map(work_until, [began + seconds] * threads))
        rate, done = units / (time.perf_counter() - began), done + units
        if accounts.visits() != done:
            raise RuntimeError(f"{name} did {done} units, and {accounts.visits()} updates.")
        orders.send(rate)
    if not commit:
        ground.cleanup.close()
    os._exit(0)  # The engines' own threads would keep it alive.


def tell_to_stop(line: Connection) -> None:
    with suppress(BrokenPipeError):  # It has failed, and printed why.
        line.send(None)


def race(names: list[str], server: PostgresServer | None, rounds: int, seconds: float) -> Rates:
    context, rates = multiprocessing.get_context("spawn"), Rates()
    with ExitStack() as stack:
        lines = {}
        for name in names:
            folder = Path(stack.enter_context(TemporaryDirectory()))
            store = server.new_database() if server else None
            target = server.new_database() if server else str(folder / "accounts.db")
            lines[name], theirs = context.Pipe()
            process = context.Process(target=serve, args=(name, folder, store, target, theirs))
            process.start()
            theirs.close()
            stack.callback(process.join)
            stack.callback(tell_to_stop, lines[name])
        turns, chance = [(name, n) for name in names for n in THREADS], random.Random(1)
        for number in range(rounds + 1):
            for name, threads in chance.sample(turns, len(turns)):
                lines[name].send((threads, seconds))
                rate = lines[name].recv()
                if number:  # The first round warms them up.
                    rates.setdefault((name, threads), []).append(rate)
    return rates


def report(store: str, pairs: list[tuple[str, str, dict[int, float]]], rates: Rates) -> None:
    print(f"\n{store} store\n")
    print("| Ours | Theirs | Threads | Ours, a second | Theirs | Ratio | Range | Target |")
    print("|---" * 8 + "|")
    for ours, theirs, targets in pairs:
        for threads in THREADS:
            a, b = rates[ours, threads], rates[theirs, threads]
            ratios = [one / other for one, other in zip(a, b, strict=True)]
            print(
                f"| {ours} | {theirs} | {threads} | {median(a):,.0f} | {median(b):,.0f} "
                f"| {median(ratios):.2f} | {min(ratios):.2f} to {max(ratios):.2f} "
                f"| {targets.get(threads, '')} |",
                flush=True,
            )


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--rounds", type=int, default=25)
    options.add_argument("--seconds", type=float, default=0.4, help="Of each turn.")
    options.add_argument("--store", choices=list(RATIOS), action="append")
    options.add_argument("--against", metavar="COMMIT")
    given = options.parse_args()
    for store in given.store or RATIOS:
        pairs = [("guarded", f"guarded at {given.against}", {})] if given.against else RATIOS[store]
        names = list(dict.fromkeys(name for pair in pairs for name in pair[:2]))
        with ExitStack() as stack:
            server = PostgresServer(durable=True) if store == "PostgreSQL" else None
            if server:
                stack.callback(server.remove)
            report(store, pairs, race(names, server, given.rounds, given.seconds))


if __name__ == "__main__":
    main()
