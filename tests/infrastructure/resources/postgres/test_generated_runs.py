"""Generated schemas and runs, with other people's writes in between, judged by a model of undo.

No statement changes a row's `uid`, so the model follows a row with no help from the product.
"""

import itertools
import random
from collections import Counter
from contextlib import suppress

import psycopg
import pytest

from safety_ledger.application.ports.resource import NotPreviewable, UndoConflict
from safety_ledger.domain.errors import InvalidOperation
from safety_ledger.domain.operation import Operation
from safety_ledger.infrastructure.resources.postgres.undo import stage
from support.operations import drawn
from support.seeds import CAUTIOUS, REFUSED, RESTORED, outcome

COLUMNS = ("id", "zone", "a", "u", "ref", "uid")
KEYS = {"plain": ("id",), "composite": ("zone", "id"), "parted": ("id", "zone"), "keyless": ()}
TEXTS = ["NULL", "''", "'x'", "'a,\"b\"'", "'\\'", "' '"]
ACTIONS = ["CASCADE", "CASCADE", "SET NULL", "NO ACTION", "RESTRICT"]


class Story:
    """A schema of its own in the database, and statements for it."""

    def __init__(self, db, seed):
        self.db, self.dice, self.uids = db, random.Random(seed), itertools.count(1)
        self.shapes, self.parents, self.unique, self.counters = {}, {}, set(), set()
        script = [f"CREATE SCHEMA s{seed}"]
        for n in range(self.dice.randint(2, 4)):
            shape = self.dice.choice(list(KEYS)) if n else "plain"
            script += self._table(f"s{seed}.t{n}", shape)
        db.write(";".join(script))
        for table in [*self.shapes] * 9:
            self.someone_tries(self.insert(table))
        for table in list(self.shapes)[1:]:
            if self.dice.random() < 0.4:
                db.write(self._trigger(table))
        db.resource.diagnose(fix=True)

    def _table(self, name, shape):
        pick = self.dice.choice
        self.shapes[name] = shape
        self.parents[name] = pick([t for t in self.shapes if self.has_unique_id(t)])
        parts = ["id int NOT NULL, zone int NOT NULL, a text, u int, ref int, uid int"]
        parts += [f"PRIMARY KEY ({', '.join(KEYS[shape])})"] if KEYS[shape] else []
        parts += ["UNIQUE (id)"] if shape == "composite" else []
        if shape != "parted" and self.dice.random() < 0.5:
            self.unique.add(name)
            parts.append(f"UNIQUE (u) {pick(['', 'DEFERRABLE'])}")
        parts.append(
            f"FOREIGN KEY (ref) REFERENCES {self.parents[name]} (id) ON DELETE {pick(ACTIONS)} "
            f"ON UPDATE {pick(ACTIONS)} {pick(['', 'INITIALLY DEFERRED'])}"
        )
        table = f"CREATE TABLE {name} ({', '.join(parts)})"
        if shape != "parted":
            return [table]
        leaves = (f"CREATE TABLE {name}_{z} PARTITION OF {name} FOR VALUES IN ({z})" for z in "12")
        return [f"{table} PARTITION BY LIST (zone)", *leaves]

    def _trigger(self, table):
        event, counter = self.dice.choice(["INSERT", "UPDATE", "DELETE"]), self.digit()
        self.counters.add((next(iter(self.shapes)), counter))
        return (
            f"CREATE FUNCTION {table}_f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN UPDATE "
            f"{next(iter(self.shapes))} SET a = concat(a, '+') WHERE id = {counter}; "
            f"RETURN NULL; END $$; CREATE TRIGGER {self.dice.choice('az')} AFTER {event} ON "
            f"{table} FOR EACH ROW EXECUTE FUNCTION {table}_f()"
        )

    def has_unique_id(self, table):
        return self.shapes[table] in ("plain", "composite")

    def digit(self):
        return self.dice.randint(1, 9)

    def insert(self, table):
        pick = self.dice.choice
        cells = (self.digit(), pick("12"), pick(TEXTS), pick(["NULL", self.digit()]))
        cells += (pick(["NULL", self.digit(), self.digit()]), next(self.uids))
        return f"INSERT INTO {table} VALUES ({', '.join(map(str, cells))})"

    def statement(self):
        pick, table = self.dice.choice, self.dice.choice(list(self.shapes))
        where = pick([f"id = {self.digit()}", f"id > {self.digit()}", "zone = 1", "id % 3 = 0"])
        changes = [f"a = {pick(TEXTS)}", "zone = 3 - zone", "u = u - 1", "u = 10 - u"]
        changes += ["id = id + 10", "id = id - 1", f"ref = {self.digit()}", "u = NULL"]
        update = f"UPDATE {table} SET {pick(changes)} WHERE {where}"
        delete = f"DELETE FROM {table} WHERE {where}"
        insert = self.insert(table)
        key = ", ".join(KEYS[self.shapes[table]])
        upsert = f"{insert} ON CONFLICT ({key}) DO UPDATE SET a = excluded.a" if key else insert
        other = self.insert(pick([name for name in self.shapes if name != table]))
        return pick(
            [insert, upsert, update, update, update, delete, f"WITH d AS ({delete}) {other}"]
        )

    def someone_tries(self, statement):
        with suppress(psycopg.IntegrityError):
            self.db.write(statement)

    def state(self):
        rows = {table: self.db.rows(f"TABLE {table}") for table in self.shapes}
        return {(t, r[-1]): dict(zip(COLUMNS, r, strict=True)) for t in rows for r in rows[t]}

    def counting(self, state):
        """The rows in which triggers count."""
        return {(at, it["id"]) for at, it in state.items() if (at[0], it["id"]) in self.counters}

    def key(self, table, row):
        return table, *(row[column] for column in KEYS[self.shapes[table]] or COLUMNS)

    def changes(self, before, after, *, as_moves=False):
        """A row that takes the key of one that the same action deleted is a change of that one."""

        def key(table, row):
            by_id = as_moves and self.shapes[table] == "parted"
            return (table, row["id"]) if by_id else self.key(table, row)

        added = {key(at[0], row): row for at, row in after.items() if at not in before}
        for at, old in before.items():
            if (new := after.get(at) or added.pop(key(at[0], old), None)) != old:
                yield at[0], old, new
        yield from ((table, None, new) for (table, *_), new in added.items())

    def undone(self, now, changes):
        """`now` without these changes, or None if that would harm later work."""
        standing, restored = {self.key(at[0], row): (at, row) for at, row in now.items()}, {}
        for table, old, new in changes:
            _, row = standing.pop(self.key(table, new), (None, None)) if new else (None, old)
            mine = [c for c in COLUMNS if not (old and new) or old[c] != new[c]]
            if row is None or (new and any(row[c] not in (new[c], (old or new)[c]) for c in mine)):
                return None
            if old:
                row = row | {column: old[column] for column in mine}
                restored[table, row["uid"]] = row
        merged = dict(standing.values()) | restored
        return merged if self.is_valid(merged) else None

    def is_valid(self, state):
        values = Counter()
        for (table, _), row in state.items():
            values[self.key(table, row)] += 1
            values[table, "id", row["id"]] += self.has_unique_id(table)
            values[table, "u", row["u"]] += table in self.unique and row["u"] is not None
        return max(values.values(), default=0) <= 1 and all(
            row["ref"] is None or values[self.parents[table], "id", row["ref"]]
            for (table, _), row in state.items()
        )


def counted(changes):
    tally = {}
    for table, old, new in changes:
        tally.setdefault(table, [0, 0, 0])[0 if not old else 2 if not new else 1] += 1
    return {table: tuple(kinds) for table, kinds in tally.items()}


def conflicts_of_undo(db, effect):
    try:
        db.undo(effect)
    except UndoConflict as refusal:
        return refusal.conflicts
    return ()


def play(db, seed):
    """Each action is undone by itself, and the run counts as restored only if all were."""
    story, done, alone, results = Story(db, seed), [], seed % 3 == 0, set()
    while len(done) < 5:
        before = story.state()
        try:
            effect = db.do(Operation(*drawn(story.dice, story.statement)))
        except (InvalidOperation, NotPreviewable) as refusal:
            if getattr(refusal, "cause", "linked") != "linked":
                raise
            continue
        after = story.state()
        changes = list(story.changes(before, after))
        if db.counts(effect) != counted(changes):
            # A delete, and then an insert in another partition, look just like a move there.
            changes = list(story.changes(before, after, as_moves=True))
        assert db.counts(effect) == counted(changes), seed
        done.append((effect, changes, before, after))
        for _ in range(0 if alone else story.dice.randint(0, 3)):
            story.someone_tries(story.statement())
    for effect, changes, before, after in reversed(done):
        now = story.state()
        expected = story.undone(now, changes)
        conflicts = conflicts_of_undo(db, effect)
        results.add(outcome(was_restored=not conflicts, model_restores=expected is not None))
        if conflicts:
            # The model sees only values, and not that a newer row's parent would become another.
            reasons = [it.reason for it in conflicts]
            follows = not alone and any("now refers" in it for it in reasons)
            # Nothing shows whether a reversal should count in a row that has come since.
            has_new_counter = story.counting(now) - (story.counting(before) & story.counting(after))
            counts_anew = has_new_counter and all("trigger would" in it for it in reasons)
            # Where triggers keep values, one that is as it was may still hold the action's part.
            is_set_back = story.counters and any(
                new[column] != old[column] == now.get((table, new["uid"]), new)[column]
                for table, old, new in changes
                if old and new and table.endswith(".t0")
                for column in COLUMNS
            )
            assert expected is None or follows or counts_anew or is_set_back, reasons
            expected = now
        assert story.state() == expected, seed
        assert expected == before or not alone, seed
    db.write(f"DROP SCHEMA s{seed} CASCADE")
    return next(it for it in (CAUTIOUS, REFUSED, RESTORED) if it in results)


@pytest.mark.seeds(30, 12_000, batch=30)
def test_undo_agrees_with_the_model(guarded, monkeypatch, seeds, outcomes, subtests):
    db = guarded("")
    for seed in seeds:
        # Steps travel as a parameter, in a temporary table, or both ways in one statement.
        monkeypatch.setattr(stage, "FEW_STEPS", (100, 100, 1, 0)[seed % 4])
        with subtests.test(seed=seed):
            outcomes[play(db, seed)] += 1
    assert len(seeds) < 30 or 5 <= outcomes[RESTORED] < 30
