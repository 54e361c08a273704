"""What the gateway costs a client, beside a direct connection and pgbouncer.

The ledger is `safety-ledger serve --postgres-port`, with one worker and a SQLite store. It and
PostgreSQL wait for the disk. pgbouncer pools by session. One psycopg client takes the ways in turn,
in another order each round. It needs Linux, PostgreSQL's programs and pgbouncer.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import psycopg
from guarding import spread, timed
from http_load import SETTINGS, Served
from postgres_guard import Database
from psycopg.conninfo import conninfo_to_dict, make_conninfo

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.postgres_server import PostgresServer
from support.processes import COMMAND, eventually, free_port
from support.served import clean_environment
from support.world import ALL, World

READS, WRITES = 1_000, 50
"""In each round, by each way."""
PGBOUNCER = """
[databases]
{dbname} = host={host} port={port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {own_port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users.txt
"""

Connection = psycopg.Connection[Any]


@dataclass(frozen=True)
class Setup:
    database: Database
    pooled_url: str
    home: Path
    token: str

    @contextmanager
    def serving(self) -> Iterator[tuple[Served, dict[str, Connection]]]:
        """A new server, and a connection by each way."""
        port, postgres_port = free_port(), free_port()
        command = [COMMAND, "serve", "--port", str(port), "--postgres-port", str(postgres_port)]
        env = clean_environment() | {"SAFETY_LEDGER_HOME": str(self.home)}
        urls = {
            "direct": self.database.url,
            "pgbouncer": self.pooled_url,
            "gateway": f"postgresql://auto:{self.token}@127.0.0.1:{postgres_port}/db",
        }
        with ExitStack() as stack:
            log = stack.enter_context((self.home / "log").open("w"))
            process = stack.enter_context(subprocess.Popen(command, env=env, stderr=log))
            stack.callback(process.terminate)
            served = Served(port, process.pid, self.token)
            eventually(served.is_up)
            yield served, {way: stack.enter_context(connect(url)) for way, url in urls.items()}


def connect(url: str) -> Connection:
    """As soon as it listens."""

    def attempt() -> Connection | None:
        with suppress(psycopg.OperationalError):
            return psycopg.connect(url, autocommit=True)
        return None

    return eventually(attempt, 10)


def take_turns(
    ways: Mapping[str, Callable[[], object]], rounds: int, calls: int
) -> dict[str, list[float]]:
    """Each way's median seconds in each round, after a round to warm up."""
    names = list(ways)
    seconds: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(rounds + 1):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            seconds[name].append(median(timed(ways[name])[1] for _ in range(calls)))
    return {name: each[1:] for name, each in seconds.items()}


def report(title: str, seconds: Mapping[str, list[float]], base: str) -> None:
    print(title)
    for name, each in seconds.items():
        pairs = list(zip(each, seconds[base], strict=True))
        added = median(own - other for own, other in pairs)
        ratios = spread([own / other for own, other in pairs])
        beside = "" if name == base else f"{added * 1e3:>+11.3f} ms  {ratios}"
        print(f"  {name:10}{median(each) * 1e3:>10.3f} ms{beside}", flush=True)


def read(db: Connection, query: str, value: int, rows: int, prepare: bool = False) -> None:
    """The rows reach libpq. Making Python's objects of them would hide the ways' difference."""
    if db.execute(query, [value], prepare=prepare).rowcount != rows:
        sys.exit("A read gave the wrong number of rows, so this measures nothing.")


def read_first(db: Connection, rows: int) -> None:
    read(db, "SELECT * FROM people WHERE id <= %s", rows, rows)


def one_row(setup: Setup, options: argparse.Namespace) -> None:
    query = "SELECT * FROM people WHERE id = %s"
    with setup.serving() as (_, connections):
        for how, prepare in (("not prepared", False), ("prepared", True)):
            ways = {way: partial(read, db, query, 1, 1, prepare) for way, db in connections.items()}
            title = f"A one-row read, {how} (target: under 1 ms added)"
            report(title, take_turns(ways, options.rounds, READS), "direct")


def many_rows(setup: Setup, options: argparse.Namespace) -> None:
    with setup.serving() as (_, connections):
        ways = {way: partial(read_first, db, options.rows) for way, db in connections.items()}
        title = f"{options.rows:,} rows read (target: within 2 times direct)"
        report(title, take_turns(ways, options.rounds, 1), "direct")


def memory(setup: Setup, options: argparse.Namespace) -> None:
    def peak_mb(rows: int) -> float:
        with setup.serving() as (served, connections):
            read_first(connections["gateway"], rows)
            status = Path(f"/proc/{served.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024

    tenth, whole = peak_mb(options.rows // 10), peak_mb(options.rows)
    print(
        f"A new server's peak memory: {whole:.0f} MB for {options.rows:,} rows, "
        f"{tenth:.0f} MB for a tenth of them, {whole / tenth:.2f}x"
    )


def write(setup: Setup, options: argparse.Namespace) -> None:
    statement = "UPDATE people SET amount = amount + 1 WHERE id = 1"
    proposal = {"resource": "db", "operation": "sql", "params": {"statement": statement}}

    def propose(served: Served, http: HTTPConnection) -> None:
        action = served.call(http, "/v1/actions", proposal | {"run_id": "by-http"})
        if action["status"] != "executed":
            sys.exit(f"This measures nothing: {json.dumps(action)}")

    with setup.serving() as (served, connections), closing(served.connect()) as http:
        amount = partial(connections["direct"].execute, "SELECT amount FROM people WHERE id = 1")
        ways = {
            way: partial(db.execute, statement, prepare=False) for way, db in connections.items()
        }
        ways["HTTP API"] = partial(propose, served, http)
        (before,) = amount().fetchone()
        seconds = take_turns(ways, options.rounds, WRITES)
        if amount().fetchone() != (before + len(ways) * (options.rounds + 1) * WRITES,):
            sys.exit("The database does not hold one change for each write.")
    report("An unattended write (target: no slower than the HTTP API)", seconds, "HTTP API")


@contextmanager
def pooling(program: str, url: str) -> Iterator[str]:
    """Yields the URL of the same database through pgbouncer."""
    parts, port = conninfo_to_dict(url), free_port()
    user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    with TemporaryDirectory() as folder:
        Path(folder, "pgbouncer.ini").write_text(PGBOUNCER.format(own_port=port, **parts))
        Path(folder, "users.txt").write_text('"{user}" "{password}"\n'.format(**parts))
        if user:
            shutil.chown(folder, user)
        with subprocess.Popen([program, "-q", "pgbouncer.ini"], cwd=folder, user=user) as process:
            try:
                yield make_conninfo(url, port=port)
            finally:
                process.terminate()


MEASURES = {"one-row": one_row, "many-rows": many_rows, "memory": memory, "write": write}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=12)
    options = parser.parse_args()
    if options.rows < 10 or options.rounds < 1:
        parser.error("It takes at least 10 rows and 1 round.")
    pgbouncer = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
    if not pgbouncer:
        sys.exit("pgbouncer is not installed. On Debian: apt-get install pgbouncer")

    with TemporaryDirectory() as folder, ExitStack() as stack:
        server = PostgresServer(durable=True)
        stack.callback(server.remove)
        for program in (server.bin / "postgres", pgbouncer):
            print(subprocess.check_output([program, "--version"], text=True).splitlines()[0])
        database = Database(server.new_database())
        database.refill(options.rows)
        with closing(World(Path(folder), settings=SETTINGS)) as world:
            world.admin.add_resource("db", database.url)
            grants = [{"resource": "db", "permissions": ALL}]
            world.principal("bot", grants=grants, stage="autonomous")
        pooled_url = stack.enter_context(pooling(pgbouncer, database.url))
        setup = Setup(database, pooled_url, world.home, world.tokens["bot"])
        for name in options.only:
            MEASURES[name](setup, options)


if __name__ == "__main__":
    main()
