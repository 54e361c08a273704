"""Generated schemas and runs, with other people's writes in between, judged by a model of undo.

The model knows rows only as dictionaries. Each row has a `uid` that no statement changes, which
lets it follow a row whose key changes without any help from the product.
"""

import itertools
import random
import sqlite3
from collections import Counter
from contextlib import closing, suppress

import pytest

from safety_ledger.domain.errors import InvalidOperation
from support.operations import drawn
from support.seeds import CAUTIOUS, REFUSED, RESTORED, outcome
from support.sqlite_oracle import SqliteFile
from support.world import counts

COLUMNS = ("id", "k", "a", "u", "ref", "uid")
SHAPES = [
    ("INTEGER PRIMARY KEY", "", "", ("id",)),
    ("INT NOT NULL PRIMARY KEY", "", "", ("id",)),
    ("INT NOT NULL", ", PRIMARY KEY (k, id), UNIQUE (id)", "WITHOUT ROWID", ("k", "id")),
    ("INT UNIQUE", "", "", ()),
]
VALUES = ["NULL", "0", "1", "1.0", "'1'", "'x'", "x'00'", "2.5"]


class Generator:
    def __init__(self, seed):
        self.random, self.uids = random.Random(seed), itertools.count(1)
        self.keys, self.tables, self.triggers = {}, [], []
        self.counters = set()
        """The rows of t0 in which triggers count, by `id`."""
        for n in range(self.random.randint(2, 4)):
            self._add_table(f"t{n}")

    def _add_table(self, name):
        pick = self.random.choice
        id, constraints, suffix, self.keys[name] = pick(SHAPES)
        actions = ["CASCADE", "CASCADE", "SET NULL", "NO ACTION"]
        ref = (
            f"REFERENCES {pick(list(self.keys))} (id) ON DELETE {pick(actions)} ON UPDATE "
            f"{pick(actions)}"
        )
        self.tables.append(
            f"CREATE TABLE {name} (id {id}, k TEXT NOT NULL, a, u INT {pick(['UNIQUE', ''])}, "
            f"ref INT {ref}, uid INT {constraints}) {suffix}"
        )
        if name != "t0" and self.random.random() < 0.4:
            event, counter = pick(["INSERT", "UPDATE", "DELETE"]), self.number()
            self.counters.add(counter)
            self.triggers.append(
                f"CREATE TRIGGER on_{name} AFTER {event} ON {name} "
                f"BEGIN UPDATE t0 SET a = coalesce(a, 0) + 1 WHERE id = {counter}; END"
            )

    def number(self):
        return self.random.randint(1, 9)

    def insert(self, table, verb="INSERT"):
        pick = self.random.choice
        ref, u = pick(["NULL", self.number(), self.number()]), pick(["NULL", self.number()])
        return (
            f"{verb} INTO {table} VALUES ({self.number()}, '{pick('pq')}', {pick(VALUES)}, "
            f"{u}, {ref}, {next(self.uids)})"
        )

    def statement(self):
        pick = self.random.choice
        table = pick(list(self.keys))
        where = pick([f"id = {self.number()}", f"id > {self.number()}", "k = 'p'", "id % 3 = 0"])
        change = pick(
            [
                f"a = {pick(VALUES)}",
                "k = 'q'",
                "u = u - 1",
                "id = id + 10",
                f"ref = {self.number()}",
            ]
        )
        return pick(
            [
                self.insert(table),
                self.insert(table, "REPLACE"),
                self.insert(table) + " ON CONFLICT DO UPDATE SET a = excluded.a",
                f"UPDATE {table} SET {change} WHERE {where}",
                f"UPDATE {table} SET {change} WHERE {where}",
                f"DELETE FROM {table} WHERE {where}",
            ]
        )


class Model:
    def __init__(self, generator, file):
        self.keys, self.tables, self.file = generator.keys, generator.tables, file
        self.set_back = set()
        """The tables in which `undo` met a cell that someone had put back."""

    def read(self):
        with closing(sqlite3.connect(self.file.path)) as db:
            return {
                t: [dict(zip(COLUMNS, r, strict=True)) for r in db.execute(f"SELECT * FROM {t}")]
                for t in self.keys
            }

    def key(self, table, row):
        return repr([row[column] for column in self.keys[table] or COLUMNS])

    def changes(self, before, after):
        """Each changed row: its table, and its state before and after."""
        for table in self.keys:
            old, new = ({row["uid"]: row for row in state[table]} for state in (before, after))
            added = {self.key(table, row): row for uid, row in new.items() if uid not in old}
            for uid, row in old.items():
                now = new.get(uid) or added.pop(self.key(table, row), None)
                if repr(now) != repr(row):
                    yield table, row, now
            yield from ((table, None, row) for row in added.values())

    def undo(self, state, changes):
        """The state with these changes taken back, or None if that would harm later work."""
        rows = {table: {self.key(table, row): row for row in state[table]} for table in state}
        restored = {table: [] for table in state}
        for table, before, after in changes:
            now = rows[table].pop(self.key(table, after), None) if after else {}
            ours = [c for c in after or () if not before or repr(before[c]) != repr(after[c])]
            harmless = after, before or after  # Someone may have put a cell back already.
            if now is None or any(
                all(repr(now[c]) != repr(it[c]) for it in harmless) for c in ours
            ):
                return None
            if any(repr(now[c]) != repr(after[c]) for c in ours):
                self.set_back.add(table)
            if before:
                restored[table].append(now | {c: before[c] for c in (ours if after else COLUMNS)})
        merged = {table: [*rows[table].values(), *restored[table]] for table in state}
        return merged if self.is_valid(merged) else None

    def is_valid(self, state):
        with closing(sqlite3.connect(":memory:")) as db, suppress(sqlite3.IntegrityError):
            db.executescript(";".join(self.tables))
            for table, rows in state.items():
                db.executemany(f"INSERT INTO {table} VALUES (:id, :k, :a, :u, :ref, :uid)", rows)
            return not db.execute("PRAGMA foreign_key_check").fetchall()
        return False


def unordered(state):
    return {table: Counter(map(repr, rows)) for table, rows in state.items()}


def try_to_write(file, statement):
    with closing(sqlite3.connect(file.path)) as db, suppress(sqlite3.IntegrityError):
        db.executescript("PRAGMA synchronous = 0; PRAGMA foreign_keys = 1")
        db.execute(statement)
        # SQLite lets some REPLACE statements leave an orphan, which the model has no rule for.
        if not db.execute("PRAGMA foreign_key_check").fetchall():
            db.commit()


def play(world, folder, seed):
    generator, name = Generator(seed), f"db{seed}"
    file = SqliteFile(folder / f"{name}.db", ";".join(generator.tables + generator.triggers))
    for table in [*generator.keys] * 8:
        try_to_write(file, generator.insert(table))
    world.admin.add_resource(name, file.url)
    model, done = Model(generator, file), []
    first, absent, has_new_counter = model.read(), set(), False
    while len(done) < 4:
        before = model.read()
        with suppress(InvalidOperation):
            action = world.agent.propose(
                name, *drawn(generator.random, generator.statement), run_id=name
            )
            if action.preview and action.preview.affected_count:
                world.approve(action)
                done.append(list(model.changes(before, model.read())))
                absent |= generator.counters - {row["id"] for row in model.read()["t0"]}
                for table in filter(generator.keys.get, generator.keys):
                    kinds = Counter((not old, not new) for t, old, new in done[-1] if t == table)
                    expected = kinds[True, False], kinds[False, False], kinds[False, True]
                    assert counts(action.preview).get(table, (0, 0, 0)) == expected, seed
        if seed % 3 and generator.random.random() < 0.4:
            try_to_write(file, generator.statement())
        has_new_counter |= bool(absent) and any(row["id"] in absent for row in model.read()["t0"])

    expected = now = model.read()
    for changes in reversed(done):
        expected = expected and model.undo(expected, changes)
    report = world.roll_back(name)

    if report.status == "rolled_back":
        assert expected is not None, seed
        assert unordered(model.read()) == unordered(expected if seed % 3 else first), seed
    else:
        assert (report.status, unordered(model.read())) == ("conflict", unordered(now)), seed
        # A row with no key is followed by its rowid, which someone else's insert can take.
        keyless = any("no key" in conflict.reason for conflict in report.conflicts)
        # Nothing shows whether a reversal should count in a row that has come since the action.
        # The first conflict is the latest action's, and the others may only follow from it.
        reasons = [it.reason for it in report.conflicts]
        counts_anew = has_new_counter and "trigger would" in reasons[0]
        # Where triggers keep values, one that is as it was may still hold the action's part.
        is_edited = "t0 was changed since" in reasons[0]
        is_set_back = is_edited and generator.counters and "t0" in model.set_back
        assert expected is None or (seed % 3 and (keyless or counts_anew or is_set_back)), reasons
    return outcome(was_restored=report.status == "rolled_back", model_restores=bool(expected))


def test_a_trigger_that_would_count_in_a_newer_row_stops_the_undo(world, tmp_path):
    assert play(world, tmp_path, 163) == CAUTIOUS


@pytest.mark.seeds(80, 28_000, batch=80)
def test_undo_agrees_with_the_model(world, tmp_path, seeds, outcomes, subtests):
    world.restart('[oversight.triggers.recovery_requests]\nresponse = "off"')
    for seed in seeds:
        with subtests.test(seed=seed):
            outcomes[play(world, tmp_path, seed)] += 1
    assert len(seeds) < 80 or (outcomes[RESTORED] > 30 and outcomes[REFUSED])
