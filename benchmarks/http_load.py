"""Throughput and latency of a real server on loopback, beside an empty route of the same server.

    python benchmarks/http_load.py [SECONDS] [sqlite|postgresql]

The action is a guarded one-row UPDATE that runs by itself, in a database of the store's engine,
and the read fetches an action. The server has one worker, logs each call and waits for the disk.
Each client keeps a connection, and sends a call when its last is answered. The loads take turns,
for SECONDS each in every round. It needs Linux, and PostgreSQL's programs.
"""

import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from pathlib import Path
from statistics import quantiles
from tempfile import TemporaryDirectory
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from safety_ledger.api.root import open_ledger
from safety_ledger.api.server import serve
from support.postgres_oracle import PostgresDatabase
from support.postgres_server import PostgresServer
from support.processes import eventually, free_port
from support.sqlite_oracle import SqliteFile
from support.world import ALL, World

STORES, CLIENTS, ROUNDS = ("sqlite", "postgresql"), (1, 8), 3
COUNTERS = "CREATE TABLE counters (id INTEGER PRIMARY KEY, n INTEGER);" + "".join(
    f"INSERT INTO counters VALUES ({client}, 0);" for client in range(max(CLIENTS))
)
SETTINGS = """
[oversight]
budgets.updated_per_day = 100_000_000
triggers.response_time.response = "notify"
"""


@dataclass(frozen=True)
class Figures:
    store: str
    load: str
    clients: int
    per_second: float
    p50_ms: float
    p99_ms: float
    processor_ms: float
    """Of the ledger's server, for each call."""
    of_empty: float
    """Its throughput over the empty route's, with as many clients."""


@dataclass
class Tally:
    latencies: list[float] = field(default_factory=list)
    seconds: float = 0
    processor_seconds: float = 0

    @property
    def per_second(self) -> float:
        return len(self.latencies) / self.seconds


@dataclass(frozen=True)
class Served:
    port: int
    pid: int
    token: str

    def connect(self) -> HTTPConnection:
        return HTTPConnection("127.0.0.1", self.port)

    def call(self, connection: HTTPConnection, path: str, body: object = None) -> Any:
        method, content = ("POST", json.dumps(body).encode()) if body else ("GET", None)
        connection.request(method, path, content, {"Authorization": f"Bearer {self.token}"})
        answer = connection.getresponse()
        if answer.status >= 300:
            sys.exit(f"{path} answered {answer.read()!r}, so this measures nothing.")
        return json.load(answer)

    def bump(self, connection: HTTPConnection, client: int) -> Any:
        params = {"statement": f"UPDATE counters SET n = n + 1 WHERE id = {client}"}
        proposal = {"resource": "db", "operation": "sql", "params": params, "run_id": f"r{client}"}
        action = self.call(connection, "/v1/actions", proposal)
        if action["status"] != "executed":
            sys.exit(f"An action is {action['status']}, so this measures nothing.")
        return action

    def is_up(self) -> bool:
        with suppress(ConnectionError), closing(self.connect()) as connection:
            return bool(self.call(connection, "/healthz"))
        return False

    def processor_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


Load = Callable[[HTTPConnection, int], object]


def measure(seconds: float = 3, stores: Sequence[str] = STORES) -> list[Figures]:
    figures = []
    for store in stores:
        with serving(store) as (served, total):
            tallies = take_turns(served, seconds)
            if total() != 1 + sum(len(tallies["action", it].latencies) for it in CLIENTS):
                sys.exit("The database does not hold one change for each action.")
        for (load, clients), it in tallies.items():
            cuts = quantiles(it.latencies, n=100, method="inclusive")
            processor = it.processor_seconds / len(it.latencies)
            times = (1e3 * each for each in (cuts[49], cuts[98], processor))
            of_empty = it.per_second / tallies["empty", clients].per_second
            figures.append(Figures(store, load, clients, it.per_second, *times, of_empty))
    return figures


def take_turns(served: Served, seconds: float) -> dict[tuple[str, int], Tally]:
    with closing(served.connect()) as connection:
        first = served.bump(connection, 0)["id"]
    loads: dict[str, Load] = {
        "empty": lambda connection, _: served.call(connection, "/empty"),
        "read": lambda connection, _: served.call(connection, f"/v1/actions/{first}"),
        "action": served.bump,
    }
    tallies: dict[tuple[str, int], Tally] = defaultdict(Tally)
    for _ in range(ROUNDS):
        for clients in CLIENTS:
            for name, load in loads.items():
                press(served, load, clients, seconds, tallies[name, clients])
    return tallies


def press(served: Served, load: Load, clients: int, seconds: float, tally: Tally) -> None:
    def client(number: int) -> None:
        with closing(served.connect()) as connection:
            while (sent := time.perf_counter()) < began + seconds:
                load(connection, number)
                tally.latencies.append(time.perf_counter() - sent)

    began, processor = time.perf_counter(), served.processor_seconds()
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(client, range(clients)))
    tally.seconds += time.perf_counter() - began
    tally.processor_seconds += served.processor_seconds() - processor


@contextmanager
def serving(store: str) -> Iterator[tuple[Served, Callable[[], int]]]:
    """The server, and a way to add up the counters without it."""
    with TemporaryDirectory() as scratch, ExitStack() as stack:
        folder, store_url = Path(scratch), None
        if store == "postgresql":
            postgres = PostgresServer(durable=True)
            stack.callback(postgres.remove)
            store_url, data = postgres.new_database(), PostgresDatabase(postgres, COUNTERS)
        else:
            data = SqliteFile(folder / "data.db", f"PRAGMA journal_mode = WAL; {COUNTERS}")
        with closing(World(folder / "home", store_url, SETTINGS)) as world:
            world.admin.add_resource("db", data.url)
            grants = [{"resource": "db", "permissions": ALL}]
            world.principal("bot", grants=grants, stage="autonomous")
        ours = ("SAFETY_LEDGER_", "GEMINI_", "GOOGLE_")
        env = {name: it for name, it in os.environ.items() if not name.startswith(ours)}
        port, log = free_port(), stack.enter_context((folder / "log").open("w"))
        command = [sys.executable, __file__, "--serve", str(port), str(world.home), store_url or ""]
        process = stack.enter_context(subprocess.Popen(command, env=env, stderr=log))
        stack.callback(process.terminate)
        served = Served(port, process.pid, world.tokens["bot"])
        eventually(served.is_up)
        yield served, lambda: data.one("SELECT sum(n) FROM counters")


def run_server(port: str, home: str, store_url: str) -> None:
    """What `safety-ledger serve` runs, with one more route."""
    with open_ledger(home, store_url or None) as ledger:
        app = serve.observed_app(ledger)

        @app.get("/empty")
        async def empty() -> dict[str, str]:
            return {}

        app.router.routes.insert(0, app.router.routes.pop())
        serve.run(app, host="127.0.0.1", port=int(port))


def report(figures: Sequence[Figures]) -> None:
    print("Store       Load    Clients  Calls/s  p50 ms  p99 ms  Processor ms  Of empty")
    for it in figures:
        print(
            f"{it.store:<12}{it.load:<8}{it.clients:>7}{it.per_second:>9,.0f}{it.p50_ms:>8.1f}"
            f"{it.p99_ms:>8.1f}{it.processor_ms:>14.2f}{it.of_empty:>10.3f}"
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        run_server(*sys.argv[2:])
    else:
        report(measure(float(sys.argv[1]) if sys.argv[1:] else 3, sys.argv[2:] or STORES))
