"""Throughput and latency of one server, and of two on one store, beside an empty route of theirs.

    python benchmarks/http_load.py [SECONDS] [sqlite|postgresql]

The action is a guarded one-row UPDATE that runs by itself, in a database of the store's engine,
and the read fetches an action. A server has one worker, logs each call and waits for the disk.
Each client keeps its connections, and sends a call when its last is answered. With two servers it
calls them in turn, as behind a load balancer. The loads take turns, for SECONDS each in every
round. It needs Linux, and PostgreSQL's programs.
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
from itertools import cycle, product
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

STORES, CLIENTS, SERVERS, ROUNDS = ("sqlite", "postgresql"), (1, 8), (1, 2), 5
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
    servers: int
    clients: int
    per_second: float
    p50_ms: float
    p99_ms: float
    processor_ms: float
    """Of the ledger's servers, for each call."""
    of_empty: float
    """Its throughput over the empty route's, with as many servers and clients."""
    of_one_server: float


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


Load = Callable[[Served, HTTPConnection, int], object]
Turn = tuple[str, int, int]
"""The load, and the numbers of servers and clients."""


def measure(seconds: float = 2, stores: Sequence[str] = STORES) -> list[Figures]:
    figures = []
    for store in stores:
        with serving(store) as (served, total):
            tallies = take_turns(served, seconds)
            actions = (it for (load, *_), it in tallies.items() if load == "action")
            if total() != 1 + sum(len(it.latencies) for it in actions):
                sys.exit("The database does not hold one change for each action.")
        for (load, servers, clients), it in sorted(tallies.items()):
            cuts = quantiles(it.latencies, n=100, method="inclusive")
            processor = it.processor_seconds / len(it.latencies)
            times = (1e3 * each for each in (cuts[49], cuts[98], processor))
            others = tallies["empty", servers, clients], tallies[load, 1, clients]
            ratios = (it.per_second / other.per_second for other in others)
            figures.append(Figures(store, load, servers, clients, it.per_second, *times, *ratios))
    return figures


def take_turns(served: Sequence[Served], seconds: float) -> dict[Turn, Tally]:
    with closing(served[0].connect()) as connection:
        first = served[0].bump(connection, 0)["id"]
    loads: dict[str, Load] = {
        "empty": lambda server, connection, _: server.call(connection, "/empty"),
        "read": lambda server, connection, _: server.call(connection, f"/v1/actions/{first}"),
        "action": Served.bump,
    }
    tallies: dict[Turn, Tally] = defaultdict(Tally)
    for _, clients, name, servers in product(range(ROUNDS), CLIENTS, loads, SERVERS):
        press(served[:servers], loads[name], clients, seconds, tallies[name, servers, clients])
    return tallies


def press(served: Sequence[Served], load: Load, clients: int, seconds: float, tally: Tally) -> None:
    def client(number: int) -> None:
        with ExitStack() as stack:
            ways = cycle([(it, stack.enter_context(closing(it.connect()))) for it in served])
            while (sent := time.perf_counter()) < began + seconds:
                load(*next(ways), number)
                tally.latencies.append(time.perf_counter() - sent)

    began, processor = time.perf_counter(), sum(it.processor_seconds() for it in served)
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(client, range(clients)))
    tally.seconds += time.perf_counter() - began
    tally.processor_seconds += sum(it.processor_seconds() for it in served) - processor


@contextmanager
def serving(store: str) -> Iterator[tuple[list[Served], Callable[[], int]]]:
    """The servers, and a way to add up the counters without them."""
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
        served = [stack.enter_context(one_server(world)) for _ in range(max(SERVERS))]
        yield served, lambda: data.one("SELECT sum(n) FROM counters")


@contextmanager
def one_server(world: World) -> Iterator[Served]:
    ours = ("SAFETY_LEDGER_", "GEMINI_", "GOOGLE_")
    env = {name: it for name, it in os.environ.items() if not name.startswith(ours)}
    port = free_port()
    arguments = ["--serve", str(port), str(world.home), world.store_url or ""]
    with (
        (world.home.parent / f"{port}.log").open("w") as log,
        subprocess.Popen([sys.executable, __file__, *arguments], env=env, stderr=log) as process,
    ):
        try:
            served = Served(port, process.pid, world.tokens["bot"])
            eventually(served.is_up)
            yield served
        finally:
            process.terminate()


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
    print(
        "Store       Load    Servers  Clients  Calls/s  p50 ms  p99 ms  Processor ms  Of empty"
        "  Of one server"
    )
    for it in figures:
        print(
            f"{it.store:<12}{it.load:<8}{it.servers:>7}{it.clients:>9}{it.per_second:>9,.0f}"
            f"{it.p50_ms:>8.1f}{it.p99_ms:>8.1f}{it.processor_ms:>14.2f}{it.of_empty:>10.3f}"
            f"{it.of_one_server:>15.2f}"
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        run_server(*sys.argv[2:])
    else:
        report(measure(float(sys.argv[1]) if sys.argv[1:] else 2, sys.argv[2:] or STORES))
