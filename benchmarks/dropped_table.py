"""Time and memory for dropping a PostgreSQL table and restoring it, beside a plain COPY."""

import argparse
import resource
import sys
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from guarding import timed
from postgres_guard import Database

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from safety_ledger.domain.errors import StalePreview
from support.migrations import MAY_MIGRATE
from support.postgres_server import PostgresServer
from support.world import World

SETTINGS = "[limits]\nrollback_seconds = 900\nstatement_seconds = 600\n"


def copy_out_and_in(database: Database) -> None:
    with database.connect() as db, TemporaryFile() as file:
        with db.cursor().copy("COPY people TO STDOUT") as rows:
            file.writelines(rows)
        db.execute("CREATE TABLE twin (LIKE people INCLUDING ALL)")
        file.seek(0)
        with db.cursor().copy("COPY twin FROM STDIN") as rows:
            while block := file.read(2**20):
                rows.write(block)
        db.execute("DROP TABLE twin")


def measure(database: Database, world: World) -> None:
    contents, (_, plain) = database.contents(), timed(lambda: copy_out_and_in(database))
    world.admin.add_resource("db", database.url)
    agent = world.principal("builder", grants=[{"resource": "db", "permissions": MAY_MIGRATE}])
    times = [time.perf_counter()]
    action = agent.propose("db", "sql", {"statement": "DROP TABLE people"}, run_id="run")
    if action.preview and action.preview.reversibility != "exact":
        with suppress(StalePreview):  # That allows the dry run.
            world.approve(action)
        action = world.admin.action(action.id)
    times.append(time.perf_counter())
    status = world.approve(action).status
    times.append(time.perf_counter())
    report = world.roll_back()
    times.append(time.perf_counter())
    if (status, report.status, database.contents()) != ("executed", "rolled_back", contents):
        raise SystemExit("The table did not come back.")
    preview, drop, restore = (times[at + 1] - times[at] for at in range(3))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"COPY out and in: {plain:.1f} s. Preview, with its rehearsal: {preview:.1f} s.")
    print(
        f"Drop: {drop:.1f} s. Restore: {restore:.1f} s. {(drop + restore) / plain:.1f}x the COPY."
    )
    print(f"Peak memory: {peak:.0f} MB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    with TemporaryDirectory() as folder, ExitStack() as cleanup:
        server = PostgresServer()
        cleanup.callback(server.remove)
        database = Database(server.new_database("CREATEROLE"))
        database.refill(rows)
        with closing(World(Path(folder) / "home", settings=SETTINGS)) as world:
            measure(database, world)


if __name__ == "__main__":
    main()
