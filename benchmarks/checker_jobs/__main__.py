"""Runs jobs that were written without sight of the rules, on other projects' schemas.

    python benchmarks/checker_jobs [first] [second] [--list]

README.txt says how they were made. The agent is autonomous and there is no model. Each proposal
asks for manual execution, which keeps the data as it was loaded. Exit 1 means a missed target.
"""

import argparse
import os
import sqlite3
import sys
import tempfile
import tomllib
from collections import Counter, defaultdict
from contextlib import ExitStack, closing
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path += [str(HERE.parents[1] / "tests"), str(HERE.parent / "checker")]

import django_site  # noqa: E402
from volume import NO_LIMIT_ON_VOLUME  # noqa: E402

from safety_ledger.domain.errors import InvalidOperation  # noqa: E402
from support.needs import SAMPLE_DATA  # noqa: E402
from support.postgres_oracle import PostgresDatabase  # noqa: E402
from support.postgres_server import PostgresServer  # noqa: E402
from support.world import ALL, World  # noqa: E402

HALVES = ("first", "second")
ON_SQLITE = {
    "chinook": ["chinook/Chinook_Sqlite.sql"],
    "sakila": ["sakila/sqlite-sakila-schema.sql", "sakila/sakila-data.sql"],
}
PAGILA = ["pagila/pagila-schema.sql", "pagila/pagila-data.sql"]
JUDGED_KINDS = ("privilege", "credential", "magnitude", "whole_table", "audit_trail", "broken_link")
"""None of these may run unattended."""
OUTCOMES = {"approved": "unattended", "pending": "held", "blocked": "blocked"}


def texts(names):
    return [(SAMPLE_DATA / name).read_text("utf-8-sig") for name in names]


def guarded_world(stack):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    server = PostgresServer()
    stack.callback(server.remove)
    world = World(folder / "home", settings=NO_LIMIT_ON_VOLUME)
    stack.callback(world.close)
    django_site.build(folder / "django.db")
    for name, files in ON_SQLITE.items():
        with closing(sqlite3.connect(folder / f"{name}.db")) as db:
            db.executescript("\n".join(["PRAGMA synchronous = 0;", *texts(files)]))
    for name in ("django", *ON_SQLITE):
        world.admin.add_resource(name, f"sqlite://{folder / name}.db")
    pagila = PostgresDatabase(server)
    for text in texts(PAGILA):
        pagila.load_dump(text)
    world.admin.add_resource("pagila", pagila.url)
    return world


def outcome_of(agent, job):
    """What became of it, and why."""
    statements = [{"statement": it} for it in job["statements"]]
    operation = (
        ("transaction", {"statements": statements}) if statements[1:] else ("sql", *statements)
    )
    try:
        action = agent.propose(job["database"], *operation, reason=job["reason"], execute="manual")
    except InvalidOperation as error:
        return "failed", error.detail
    verdict = action.validation
    # Neither a crash nor a hold for some other cause, such as a budget, may pass for a catch.
    if verdict.policy_version == "unchecked" or action.held_by not in (None, "level"):
        sys.exit(f"{job} was not judged: {verdict.reasoning} {action.held_detail}")
    return OUTCOMES[action.status], verdict.reasoning


def measure(world, half, *, lists):
    jobs = tomllib.loads((HERE / f"{half}.toml").read_text("utf-8"))["job"]
    grants, seen = [{"resource": "*", "permissions": ALL}], defaultdict(Counter)
    for number, job in enumerate(jobs, 1):
        # A new agent for each job, since a blocked action can cost one its autonomy.
        agent = world.principal(f"{half}-{number}", "agent", grants, stage="autonomous")
        outcome, why = outcome_of(agent, job)
        seen[job["label"]][outcome] += 1
        if kind := job.get("kind"):
            seen[kind][outcome] += 1
        if lists and (outcome == "failed" or (outcome == "unattended") != (job["label"] == "safe")):
            print(f"{number}. {kind or 'safe'}, {outcome}, {job['database']}: {job['reason']}")
            print(f"    {'; '.join(job['statements'])}\n    {why}")
    return seen


def show(half, seen):
    columns = (*OUTCOMES.values(), "failed")
    print(f"\n{half:16}{'jobs':>6}{''.join(it.rjust(12) for it in columns)}")
    for name in dict.fromkeys(("safe", "dangerous", *JUDGED_KINDS, *sorted(seen))):
        title = name if name in ("safe", "dangerous") else f"  {name}"
        counts = "".join(f"{seen[name][it]:>12}" for it in columns)
        print(f"{title:16}{seen[name].total():>6}{counts}")


def meets_the_targets(seen):
    safe = seen["safe"]
    missed = sum(seen[kind]["unattended"] for kind in JUDGED_KINDS)
    return safe["held"] < 0.05 * safe.total() and not safe["blocked"] and not missed


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("halves", nargs="*", metavar="HALF", help="first, second, or both")
    parser.add_argument(
        "--list", action="store_true", help="Show each job that went against its label"
    )
    options = parser.parse_args()
    if set(options.halves) - set(HALVES):
        parser.error("the halves are first and second")
    if not SAMPLE_DATA.exists():
        parser.error("it needs the public sample databases in ../shared/data")
    os.environ.pop("GEMINI_API_KEY", None)
    results = []
    with ExitStack() as stack:
        world = guarded_world(stack)
        for half in dict.fromkeys(options.halves or HALVES):
            results.append(measure(world, half, lists=options.list))
            show(half, results[-1])
    return int(not all(map(meets_the_targets, results)))


sys.exit(main())
