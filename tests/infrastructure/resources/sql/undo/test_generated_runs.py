"""Generated runs on a database that moves on, judged by a model that recomputes what triggers keep.

Each story draws its triggers. Between the runs and their rollbacks come the application's writes,
renames and restores, and another writer works throughout each rollback.
"""

import itertools
import random
import re
from collections import Counter
from contextlib import suppress

import pytest

from safety_ledger.domain.errors import InvalidOperation
from support.busy_writer import writing
from support.live_database import Trigger, kept_by
from support.operations import drawn
from support.seeds import UNVERIFIED, outcome

ROOMS = (1, 2, 3)
THEIRS = 1_000
"""The concurrent writer's keys and slots start here."""
KNOWN = re.compile("same value|was set back")
TAKEN = "EXISTS (SELECT 1 FROM bookings WHERE id <> NEW.id AND room = NEW.room AND slot = NEW.slot)"
HIGHEST = "(SELECT max(price) FROM bookings WHERE room = rooms.id)"
LATEST = "(SELECT max(made) FROM bookings WHERE room = rooms.id)"
BOOK = "INSERT INTO bookings (id, room, slot, price, {}) VALUES {}"
TAGS = [f"tag{n}" for n in range(8)]
"""Columns of rooms, one for each run, which a transaction may set beside what triggers keep."""
TRIGGERS = {
    "rule": [Trigger(f"BEFORE {it}", "bookings", refuses_if=TAKEN) for it in ("INSERT", "UPDATE")],
    "n": kept_by("bookings", "UPDATE rooms SET n = n {sign} 1 WHERE id = {row}.room"),
    "total": kept_by("bookings", "UPDATE totals SET total = total {sign} {row}.price"),
    "top": kept_by(  # It locks the room first, or any two writers could leave it wrong.
        "bookings",
        "UPDATE rooms SET top = top WHERE id = {row}.room; "
        f"UPDATE rooms SET top = {HIGHEST} WHERE id = {{row}}.room",
    ),
    "latest": kept_by(
        "bookings",
        "UPDATE rooms SET latest = latest WHERE id = {row}.room; "
        f"UPDATE rooms SET latest = {LATEST} WHERE id = {{row}}.room",
    ),
    "log": kept_by("bookings", "INSERT INTO log (what) VALUES ({row}.id)"),
    "by_slot": kept_by(
        "bookings",
        "INSERT INTO by_slot VALUES ({row}.slot, {sign}1) "
        "ON CONFLICT (slot) DO UPDATE SET n = by_slot.n + excluded.n; "
        "DELETE FROM by_slot WHERE slot = {row}.slot AND n = 0",
    ),
    "prices": [
        Trigger("AFTER INSERT", "bookings", "INSERT INTO prices VALUES (NEW.id, NEW.price)"),
        Trigger("AFTER DELETE", "bookings", "DELETE FROM prices WHERE id = OLD.id"),
        Trigger(
            "AFTER UPDATE", "bookings", "UPDATE prices SET price = NEW.price WHERE id = NEW.id"
        ),
    ],
}


def changed(before, after):
    return {id for id in before.keys() | after.keys() if before.get(id) != after.get(id)}


class Story:
    def __init__(self, world, db, seed):
        self.world, self.db, self.dice = world, db, random.Random(seed)
        self.numbers, self.their_ids = itertools.count(10), itertools.count(THEIRS)
        self.kept = [name for name in TRIGGERS if self.dice.random() < 0.7]
        self.note, self.runs, self.backup = "note", {}, None
        db.write(f"""
            CREATE TABLE rooms (
                id int PRIMARY KEY, n int, top int, latest date, updated_at timestamp,
                {", ".join(f"{it} int" for it in TAGS)});
            CREATE TABLE bookings (
                id int PRIMARY KEY, room int REFERENCES rooms, slot int, price int,
                made date DEFAULT CURRENT_DATE, note int);
            CREATE TABLE totals (total int); INSERT INTO totals VALUES (0);
            CREATE TABLE by_slot (slot int PRIMARY KEY, n int);
            CREATE TABLE prices (id int PRIMARY KEY, price int);
            CREATE TABLE log (id {db.serial}, what int);
            INSERT INTO rooms (id, n) VALUES (1, 0), (2, 0), (3, 0)
        """)
        db.compute("rooms", "updated_at", db.now())
        db.add_triggers(*(it for name in self.kept for it in TRIGGERS[name]))
        for _ in range(10):
            self.someone_tries(self.insert())
        db.write("UPDATE bookings SET made = '2020-01-01'")
        world.admin.add_resource("db", db.url)

    def insert(self):
        pick, new = self.dice.choice, next(self.numbers)
        cells = new, pick(ROOMS), pick(range(4)), self.price(), 0
        return BOOK.format(self.note, cells)

    def price(self):
        """Never the same twice, so that no later write looks like the run's own."""
        return self.dice.randrange(9) * 1_000 + next(self.numbers)

    def statement(self):
        pick = self.dice.choice
        id = pick([*self.bookings(), 0])
        where = f"WHERE id < {THEIRS} AND " + pick([f"id = {id}"] * 3 + [f"room = {pick(ROOMS)}"])
        note = f"{self.note} = {next(self.numbers)}"
        change = pick([f"price = {self.price()}", note, f"slot = {pick(range(4))}, {note}"])
        update = f"UPDATE bookings SET {change} {where}"
        move = f"UPDATE bookings SET room = {pick(ROOMS)}, {note} {where}"
        return pick([self.insert(), self.insert(), update, move, f"DELETE FROM bookings {where}"])

    def someone_tries(self, statement):
        with suppress(self.db.refusal):
            self.db.write(statement)

    def bookings(self):
        rows = self.db.rows(f"SELECT * FROM bookings WHERE id < {THEIRS} ORDER BY id")
        return {id: tuple(cells) for id, *cells in rows}

    def operation(self, tag):
        kind, params = drawn(self.dice, self.statement)
        if "statements" in params:
            statement = f"UPDATE rooms SET {tag} = 1 WHERE id = {self.dice.choice(ROOMS)}"
            at = self.dice.choice([0, len(params["statements"])])
            params["statements"].insert(at, {"statement": statement})
        return kind, params

    def log(self):
        return Counter(what for (what,) in self.db.rows("SELECT what FROM log"))

    def tagged(self, tag):
        return self.db.rows(f"SELECT id FROM rooms WHERE {tag} = 1 ORDER BY id")

    def run(self, name, tag):
        steps, logged_in_vain = [], False
        for _ in range(self.dice.randint(1, 2)):
            before, logged = self.bookings(), self.log()
            with suppress(InvalidOperation):  # The rule refuses it.
                action = self.world.agent.propose("db", *self.operation(tag), run_id=name)
                if action.preview.affected_count:
                    assert self.world.approve(action).status == "executed"
                    steps.append((before, after := self.bookings()))
                    # As when a transaction inserts a row, and deletes it again.
                    logged_in_vain |= not changed(before, after).issuperset(self.log() - logged)
        if steps:
            self.runs[name] = {"steps": steps, "held": True, "note": self.note, "tag": tag}
            self.runs[name]["logged an unchanged row"] = logged_in_vain

    def move_on(self):
        for _ in range(self.dice.randint(0, 3)):
            self.someone_tries(self.statement())
        event = self.dice.random()
        if event < 0.06:
            self.db.write(f"ALTER TABLE bookings RENAME {self.note} TO {self.note}x")
            self.note += "x"
        elif event < 0.2 and self.backup is None:
            self.backup = self.db.backup(), set(self.runs), self.note
        elif event < 0.3 and self.backup:
            (dump, held, self.note), self.backup = self.backup, ()
            self.db.restore(dump)
            for name, run in self.runs.items():
                run["held"] = name in held

    def undone(self, run):
        """The bookings without the run's work, or None if that would harm anyone else's."""
        rows = self.bookings()
        for before, after in reversed(run["steps"]):
            for id in changed(before, after):
                old, new, now = before.get(id), after.get(id), rows.get(id)
                if old and new and now:
                    cells = list(zip(old, new, now, strict=True))
                    if any(a != b and c not in (a, b) for a, b, c in cells):
                        return None
                    rows[id] = tuple(a if a != b else c for a, b, c in cells)
                elif now != new:
                    return None
                elif old:
                    rows[id] = old
                else:
                    del rows[id]
            if "rule" in self.kept and len({row[:2] for row in rows.values()}) < len(rows):
                return None
        return rows if run["held"] else None

    def check_what_triggers_keep(self):
        db = self.db
        rows = db.rows("SELECT id, room, slot, price FROM bookings ORDER BY id")
        prices = [[price for _, room, _, price in rows if room == id] for id in ROOMS]
        made = db.rows("SELECT room, made FROM bookings")
        days = [[day for room, day in made if room == id] for id in ROOMS]
        expected = {
            "n": ("SELECT n FROM rooms", [(len(it),) for it in prices]),
            "top": ("SELECT top FROM rooms", [(max(it, default=None),) for it in prices]),
            "latest": ("SELECT latest FROM rooms", [(max(it, default=None),) for it in days]),
            "total": ("SELECT total FROM totals", [(sum(map(sum, prices)),)]),
            "by_slot": ("SELECT * FROM by_slot", sorted(Counter(r[2] for r in rows).items())),
            "prices": ("SELECT * FROM prices", [(id, price) for id, _, _, price in rows]),
        }
        for name in expected.keys() & self.kept:
            query, values = expected[name]
            order = "id" if "rooms" in query else "1"
            assert db.rows(f"{query} ORDER BY {order}") == values, name
        assert "rule" not in self.kept or len({row[1:3] for row in rows}) == len(rows)

    def hands_a_slot_on(self, run):
        """The rule may then refuse the preview's reversal, so the triggers cannot be asked."""
        return "rule" in self.kept and any(
            id != other and old[:2] == new[:2]
            for before, after in run["steps"]
            for (id, old), (other, new) in itertools.product(before.items(), after.items())
        )

    def was_edited(self, run, now):
        """Whether any of the rows that the run wrote is not as it left it."""
        left = {id: new.get(id) for old, new in run["steps"] for id in changed(old, new)}
        return any(now.get(id) != row for id, row in left.items())

    def their_write(self):
        id = next(self.their_ids)
        self.db.write_meanwhile(BOOK.format(self.note, (id, id % 3 + 1, id, 5, 0)))

    def roll_back(self, name):
        run = self.runs.pop(name)
        now, expected, tagged = self.bookings(), self.undone(run), self.tagged(run["tag"])
        with writing(self.their_write):
            report = self.world.roll_back(name)
        result = outcome(
            was_restored=report.status != "conflict", model_restores=expected is not None
        )
        if report.status == "conflict":
            # A rename cannot always be followed in SQLite's last column, or through a restore.
            may_lose_track = self.db.engine == "sqlite" or self.backup == ()
            renamed = may_lose_track and run["note"] != self.note
            # The ledger also knows of later runs.
            excused = renamed or any(KNOWN.search(it.reason) for it in report.conflicts)
            is_kept = all(it.collection != "bookings" for it in report.conflicts)
            excused = excused or (is_kept and self.hands_a_slot_on(run))
            assert expected is None or excused, [it.reason for it in report.conflicts]
            expected = now
        assert self.bookings() == expected, report
        assert self.tagged(run["tag"]) == (tagged if report.status == "conflict" else [])
        self.check_what_triggers_keep()
        doubts = [it.verification for it in report.actions if not it.verified]
        if report.status == "conflict" or not doubts:
            return result
        if self.hands_a_slot_on(run):
            doubts = [it for it in doubts if "refuse a reversal" not in it]
        # Nothing in a SQLite table with no key shows that it is the same table after a restore,
        # nor in one that reuses keys that an entry is the same entry.
        assert self.db.engine == "sqlite" or not doubts, doubts
        for it in doubts:
            is_restored = self.backup == () and "'totals' was rebuilt or restored" in it
            # The room that it tagged is one of its rows too, and the triggers write there.
            may_be_edited = tagged or self.was_edited(run, now)
            is_requeued = may_be_edited and "from log. A later edit" in it
            is_anonymous = run["logged an unchanged row"] and "from log. It has no time" in it
            assert is_restored or is_requeued or is_anonymous, it
        return UNVERIFIED


@pytest.mark.seeds(3, 5_100)
def test_rollbacks_agree_with_the_model(world, db, seed, outcomes):
    story = Story(world, db, seed)
    for n, tag in enumerate(TAGS):
        story.run(f"run-{n}", tag)
        story.move_on()
        if story.runs and story.backup in (None, ()) and story.dice.random() < 0.7:
            outcomes[story.roll_back(story.dice.choice(list(story.runs)[-2:]))] += 1
    while not (outcomes or story.runs):  # Each statement so far was refused, or matched no row.
        story.run("last", TAGS[0])
    outcomes.update(story.roll_back(name) for name in reversed([*story.runs]))
