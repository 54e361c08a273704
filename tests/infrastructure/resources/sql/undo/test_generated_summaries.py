"""Summary rows that triggers make, keep and remove, over so few values that they often coincide.

Later work then leaves a summary looking just as the action left it, or empties it. The agent and
the application write different rows, so nothing else is in the way of an undo.
"""

import itertools
import random

import pytest

from safety_ledger.domain.errors import StalePreview
from support.live_database import kept_by
from support.seeds import CAUTIOUS, RESTORED, UNVERIFIED

OURS, THEIRS = range(1, 4), range(4, 7)
GROUP = "FROM items WHERE kind = {row}.kind"
INSERT = "INSERT INTO summary (kind, value, version, updated_at)"
# The model's function, SQL's, and the step by which a trigger moves it, if it has one.
MEASURES = {
    "count": (len, "count(*)", "{sign}1"),
    "balance": (sum, "sum(n)", "{sign} {row}.n"),
    "maximum": (max, "max(n)", None),
    "latest day": (max, "max(n)", None),
    "earliest day": (min, "min(n)", None),
    "latest time": (max, "max(n)", None),
    "latest Unix time": (max, "max(n)", None),
}
# What `n` and the summary hold, if not small numbers. The last looks like a stamp.
TIMES = {
    "latest day": ("date", ["'2020-01-01'", "'2199-01-01'", "CURRENT_DATE"]),
    "earliest day": ("date", ["'2020-01-01'", "'2199-01-01'", "CURRENT_DATE"]),
    "latest Unix time": ("bigint", [1_600_000_000, 1_700_000_000, "now"]),
    "latest time": (
        "timestamp",
        ["'2020-01-01 09:00:00'", "'2021-01-01 09:00:00'", "CURRENT_TIMESTAMP"],
    ),
}
UNIX_TIME = {"sqlite": "unixepoch()", "postgresql": "extract(epoch FROM now())::bigint"}
EMPTY = "coalesce(CAST(value AS text), '0') = '0'"
UPKEEP = ("empty rows stay", "triggers remove them", "the application purges them", "rebuilt")
EXTRAS = ("nothing", "a version", "a time", "a token")
KEYS = (
    "kind int PRIMARY KEY",
    "kind integer PRIMARY KEY",
    "id {serial}, kind int UNIQUE",
    "kind int UNIQUE",
)
# No constraint stops a second row for one group. An upsert needs one.
LOOSE_KEYS = ("id {serial}, kind int", "id {never_reused}, kind int", "kind int")
SHAPES = [
    *itertools.product(MEASURES, UPKEEP, EXTRAS, KEYS),
    *itertools.product(MEASURES, ["rebuilt"], EXTRAS, LOOSE_KEYS),
]


def trigger_body(db, measure, upkeep, extra):
    _, aggregate, step = MEASURES[measure]
    time = db.now() if extra == "a time" else "CAST(NULL AS timestamp)"
    delete = "DELETE FROM summary WHERE kind = {row}.kind"
    if upkeep == "rebuilt":
        return f"{delete}; {INSERT} SELECT kind, {aggregate}, 1, {time} {GROUP} GROUP BY kind"
    new = step or f"(SELECT {aggregate} {GROUP})"
    changed = "summary.value + excluded.value" if step else "excluded.value"
    version = "summary.version + 1" if extra == "a version" else "1"
    upsert = (
        f"{INSERT} VALUES ({{row}}.kind, {new}, 1, {time}) ON CONFLICT (kind) "
        f"DO UPDATE SET value = {changed}, version = {version}, updated_at = {time}"
    )
    return f"{upsert}; {delete} AND {EMPTY}" if upkeep == "triggers remove them" else upsert


class Summary:
    def __init__(self, world, db, seed):
        self.world, self.db, self.dice = world, db, random.Random(seed)
        measure, upkeep, extra, key = self.shape = SHAPES[seed * 41 % len(SHAPES)]
        never_reused = db.serial + (" AUTOINCREMENT" if db.engine == "sqlite" else "")
        key = key.format(serial=db.serial, never_reused=never_reused)
        self.measure, token = MEASURES[measure][0], "random()" if extra == "a token" else "NULL"
        type, values = TIMES.get(measure, ("int", [-1, 1, 2]))
        self.values = [UNIX_TIME[db.engine] if it == "now" else it for it in values]
        db.write(f"""
            CREATE TABLE items (id int PRIMARY KEY, kind int, n {type});
            CREATE TABLE summary (
                {key}, value {type}, version int, updated_at timestamp,
                token text DEFAULT ({token}))
        """)
        db.add_triggers(*kept_by("items", trigger_body(db, measure, upkeep, extra)))
        world.admin.add_resource("db", db.url)
        self.story = [self.shape]

    def rows(self, ids):
        return {id: (kind, n) for id, kind, n in self.db.rows("SELECT * FROM items") if id in ids}

    def as_written(self, row):
        if row is None or row[1] in self.values:
            return row
        kind, time = row
        return kind, f"'{time}'" if f"'{time}'" in self.values else self.values[-1]

    def statement(self, ids):
        pick, rows = self.dice.choice, self.rows(ids)
        id = pick(ids)
        cells = itertools.product((1, 2), self.values)
        kind, n = pick([it for it in cells if it != self.as_written(rows.get(id))])
        if id not in rows:
            return f"INSERT INTO items VALUES ({id}, {kind}, {n})"
        if self.dice.random() < 0.3:
            return f"UPDATE items SET kind = {kind}, n = {n} WHERE id = {id}"
        return f"DELETE FROM items WHERE id {pick(['=', '>='])} {id} AND id <= {max(ids)}"

    def application_writes(self, ids=THEIRS):
        statements = []
        for _ in range(self.dice.randrange(3)):
            statements.append(self.statement(ids))
            self.db.write(statements[-1])
        if "the application purges them" in self.shape:
            self.db.write(f"DELETE FROM summary WHERE {EMPTY}")
        self.story.append((statements, self.db.rows("SELECT * FROM summary")))

    def agent_writes(self, statement, run):
        action = self.world.propose(statement, run=run)
        try:
            done = self.world.approve(action)
        except StalePreview as stale:
            # Another row may hold the second of the preview, which has ended since.
            present = self.values[-1]
            held = {self.as_written(it)[1] for it in self.rows({*OURS, *THEIRS}).values()}
            if not ("time" in self.shape[0] and present in statement and present in held):
                raise
            done = self.world.approve(stale.action)
        assert done.status == "executed", done.error

    def is_right(self):
        rows = self.rows({*OURS, *THEIRS}).values()
        groups = {kind: [n for other, n in rows if other == kind] for kind, _ in rows}
        expected = {kind: value for kind, ns in groups.items() if (value := self.measure(ns))}
        found = self.db.rows(f"SELECT kind, value FROM summary WHERE NOT ({EMPTY})")
        return sorted(found) == sorted(expected.items())

    def reverse(self, step, run, ours):
        """`ours` is what the agent's rows must become."""
        self.application_writes()
        now, theirs = self.db.dump(), self.rows(THEIRS)
        report = step(run)
        self.story.append((report.status, self.db.rows("SELECT * FROM summary")))
        if report.status == "conflict":
            assert self.db.dump() == now
            assert "summary" in report.conflicts[0].reason, report.conflicts
            return CAUTIOUS
        assert (self.rows(OURS), self.rows(THEIRS)) == (ours, theirs)
        assert self.is_right(), "\n".join(map(str, self.story))
        return RESTORED if all(it.verified for it in report.actions) else UNVERIFIED

    def play(self, run):
        self.story[1:] = []
        self.application_writes(self.dice.choice([OURS, THEIRS]))
        before = self.rows(OURS)
        for _ in range(self.dice.choice([1, 1, 2])):
            self.agent_writes(statement := self.statement(OURS), run)
            self.story.append((statement, self.db.rows("SELECT * FROM summary")))
        after, reviewer = self.rows(OURS), self.world.reviewer
        result = self.reverse(reviewer.rollback, run, before)
        if result != CAUTIOUS and self.dice.random() < 0.3:
            self.reverse(reviewer.redo, run, after)
        return result


@pytest.mark.seeds(6, 2 * len(SHAPES))
def test_a_summary_is_right_after_undo_and_redo(world, db, seed, outcomes):
    world.restart('[oversight.triggers.recovery_requests]\nresponse = "off"')
    summary = Summary(world, db, seed)
    outcomes.update(summary.play(f"run-{n}") for n in range(20))
    # A version, a token or a key that changes can leave the triggers' answer in doubt.
    is_plain = summary.shape[2] in ("nothing", "a time") and "PRIMARY KEY" in summary.shape[-1]
    assert outcomes[CAUTIOUS] <= (6 if is_plain else 17), outcomes
