"""What gathering facts and judging cost, beside the dry run that they follow. On SQLite.

python benchmarks/checker_cost.py [ROWS]
"""

import os
import sqlite3
import statistics
import sys
import tempfile
import time
import tracemalloc
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from safety_ledger.application.ports.resource import ResourceConfig
from safety_ledger.application.settings import Limits
from safety_ledger.domain.facts import Hints
from safety_ledger.domain.operation import Operation
from safety_ledger.domain.principal import Caller
from safety_ledger.domain.rules.case import Case
from safety_ledger.domain.rules.judge import judge
from safety_ledger.domain.rules.policy import Policy
from safety_ledger.infrastructure.journal.vault import FileVault
from safety_ledger.infrastructure.resources.sqlite.resource import SqliteResource

SCRIPT = """
CREATE TABLE contacts (id INTEGER PRIMARY KEY, name TEXT, status TEXT, created_at TEXT);
CREATE TABLE notes (
    id INTEGER PRIMARY KEY, contact_id INT REFERENCES contacts ON DELETE CASCADE, created_at TEXT
);
CREATE INDEX notes_by_contact ON notes (contact_id);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {half})
INSERT INTO contacts SELECT i, 'Company ' || i, 'cold', '2020-01-01 09:00:00' FROM n;
INSERT INTO notes SELECT id, id, datetime('now', -(id % 400) || ' days') FROM contacts;
"""
AGENT, POLICY = Caller("agent", "agent", (), "autonomous"), Policy()


def timed(work, repeats):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        times.append(1_000 * (time.perf_counter() - started))
    return result, statistics.median(times)


def measure(resource, statement, repeats):
    operation = Operation("sql", {"statement": statement})
    preview, dry_run = timed(lambda: resource.preview(operation, b"salt"), repeats)

    def check():
        facts = resource.inspect(operation, preview.effect, datetime.now(UTC))
        return judge(Case(AGENT, "db", operation, "Upkeep", None, facts, preview.effect), POLICY)

    verdict, checking = timed(check, repeats)
    tracemalloc.start()
    check()
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    rows = sum(count.total for count in preview.effect.counts)
    print(
        f"{statement.split()[0]:7}{rows:>10,}{dry_run:>13,.2f}{checking:>13,.2f}"
        f"{checking / dry_run:>8.2f}{peak:>10.1f}  {verdict.level}"
    )


def main(rows):
    with tempfile.TemporaryDirectory() as scratch:
        path, home = Path(scratch, "crm.db"), Path(scratch, "home")
        with closing(sqlite3.connect(path)) as db:
            db.executescript(SCRIPT.format(half=rows // 2))
        config = ResourceConfig(
            "db", f"sqlite://{path}", home, None, Limits(), Hints(), FileVault(home)
        )
        resource = SqliteResource(path, config)
        print(f"Load average {os.getloadavg()[0]:.1f}")
        print(f"{'rows':>17}{'dry run, ms':>13}{'checker, ms':>13}{'ratio':>8}{'peak, MB':>10}")
        measure(resource, "UPDATE contacts SET status = 'warm' WHERE id = 7", 500)
        measure(resource, "DELETE FROM contacts WHERE id <= 50", 100)
        measure(resource, f"DELETE FROM contacts WHERE id <= {rows // 10}", 1)
        measure(resource, "DELETE FROM contacts WHERE status = 'cold'", 1)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
