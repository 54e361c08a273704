"""What an action's page costs with many rows or large values, as a ratio to a small one.

Run with `python benchmarks/console.py`.
"""

import json
import random
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from starlette.testclient import TestClient

from safety_ledger.api.console.site import add_console
from safety_ledger.api.http.app import create_api
from safety_ledger.api.http.in_process import InProcess
from safety_ledger.api.root import open_ledger
from safety_ledger.domain.principal import Caller

ROWS, ROUNDS = 100_000, 11


def large_values() -> dict[str, tuple[str, str, str]]:
    """Each about 1 MB: before, after, and what its page must say."""
    dice = random.Random(1)

    def prose(end: str) -> str:
        return "".join(f"word{dice.randrange(500)} and {n}{end}" for n in range(56_000))

    def edited(text: str) -> str:
        return text.replace("and 700", "and early", 1).replace("and 55000", "and late")

    lines, line = prose("\n"), prose(" ")
    document = json.dumps([{"id": n, "name": f"and {n}"} for n in range(28_000, 56_000)])
    return {
        "1 MB of lines, two changed": (lines, edited(lines), "<ins>late</ins>"),
        "1 MB in one line, two words changed": (line, edited(line), "<ins>late</ins>"),
        "1 MB of JSON, one field changed": (document, edited(document), "$[27000].name"),
        "1 MB of lines, all changed": (lines, prose("\n"), "Not shown"),
        "1 MB in one line, shuffled": (
            line,
            " ".join(dice.sample(line.split(), 168_000)),
            "Not shown",
        ),
    }


def main(folder: Path) -> None:
    values = large_values()
    with closing(sqlite3.connect(folder / "data.db")) as db, db:
        db.execute("CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT, n INTEGER)")
        db.executemany(
            "INSERT INTO items VALUES (?, ?, 0)", ((n, f"item {n}") for n in range(ROWS))
        )
        db.execute("CREATE TABLE texts (name TEXT PRIMARY KEY, body TEXT)")
        db.executemany("INSERT INTO texts VALUES (?, ?)", ((k, v[0]) for k, v in values.items()))
    with open_ledger(folder / "home") as ledger:
        admin = InProcess(ledger, Caller.built_in("os:benchmark")).client()
        admin.add_resource("db", f"sqlite://{folder / 'data.db'}")

        def page_of(statement: str, *parameters: object) -> str:
            params = {"statement": statement, "parameters": parameters}
            return f"/actions/{admin.propose('db', 'sql', params, execute='manual').id}"

        small, large = (page_of("UPDATE items SET n = 1 WHERE id < ?", n) for n in (100, ROWS))
        pages = {
            "100 rows": (small, "item 24"),
            "100,000 rows, first page": (large, "item 24"),
            "100,000 rows, last page": (f"{large}?page={ROWS}", "item 99999"),
            "100,000 rows, by column": (f"{large}/columns?collection=items", "100,000 rows"),
        }
        for name, (_, new, said) in values.items():
            pages[name] = page_of("UPDATE texts SET body = ? WHERE name = ?", new, name), said
        app = create_api(ledger)
        add_console(app, ledger)
        seconds: dict[str, list[float]] = {name: [] for name in pages}
        with TestClient(app) as browser:
            token = admin.create_principal("reviewer", "reviewer").token or ""
            browser.post("/sign-in", data={"token": token})
            for _ in range(ROUNDS):
                for name, (address, said) in pages.items():
                    began = time.process_time()
                    page = browser.get(address)
                    seconds[name].append(time.process_time() - began)
                    if said not in page.text:
                        raise SystemExit(f"The page for {name} does not show '{said}'.")
    for name, taken in seconds.items():
        median = statistics.median(taken)
        ratio = median / statistics.median(seconds["100 rows"])
        print(f"{name}: {median * 1_000:.1f} ms of CPU, {ratio:.1f} times the smallest")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
