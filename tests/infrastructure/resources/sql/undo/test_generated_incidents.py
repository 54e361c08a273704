"""Any mix of partial undo, choices and redo, judged by a model of each row.

The model keeps, for each action and row, the changes that stand and the changes that undid them.
Reversing one is a merge of cells.
"""

import itertools
import random
from collections import Counter

import pytest

from support.live_database import kept_by
from support.world import choice

IDS = range(1, 7)
TRIGGERS = {
    "total": kept_by("items", "UPDATE totals SET total = total {sign} {row}.a"),
    "top": kept_by("items", "UPDATE totals SET top = (SELECT max(b) FROM items)"),
    "log": kept_by("items", "INSERT INTO log (what) VALUES ({row}.id)"),
    "by_digit": kept_by(
        "items",
        "INSERT INTO by_digit VALUES (abs({row}.a) % 3, {sign}1) "
        "ON CONFLICT (digit) DO UPDATE SET n = by_digit.n + excluded.n; "
        "DELETE FROM by_digit WHERE digit = abs({row}.a) % 3 AND n = 0",
    ),
}
CONFLICT = object()


def reversed_row(before, after, now, take):
    """What a row becomes. Each state is a pair of numbers, or None."""
    if not (before and after and now):
        if take == "now":
            return now
        return before if now == after or take == "before" else CONFLICT
    cells = []
    for old, new, present in zip(before, after, now, strict=True):
        if old == new:
            cells.append(present)
        elif present == new or take == "before" or (present == old and not take):
            cells.append(old)
        elif take == "now":
            cells.append(present)
        elif take == "difference":
            cells.append(present - new + old)
        else:
            return CONFLICT
    return tuple(cells)


def cells_of(change):
    before, after = change
    return {n for n in (0, 1) if not (before and after) or before[n] != after[n]}


class Incident:
    def __init__(self, world, db, seed):
        self.world, self.db, self.dice = world, db, random.Random(seed)
        self.new_ids = itertools.count(100)
        self.kept = [name for name in TRIGGERS if self.dice.random() < 0.5]
        db.write(f"""
            CREATE TABLE items (id int PRIMARY KEY, a int, b int);
            CREATE TABLE totals (id int PRIMARY KEY, total int, top int);
            CREATE TABLE by_digit (digit int PRIMARY KEY, n int);
            CREATE TABLE log (id {db.serial}, what int);
            INSERT INTO totals VALUES (1, 0, NULL)
        """)
        db.add_triggers(*(it for name in self.kept for it in TRIGGERS[name]))
        for id in IDS:
            db.write(f"INSERT INTO items VALUES ({id}, {self.number()}, {self.number()})")
        world.admin.add_resource("db", db.url)
        self.was_redone, self.sides = False, {}
        """By action: the changes that stand, and those that are undone, each by row."""

    def number(self):
        return self.dice.randrange(1, 10**7)

    def rows(self):
        return {id: (a, b) for id, a, b in self.db.rows("SELECT * FROM items")}

    def statement(self, most):
        pick, known = self.dice.choice, sorted({*IDS, *self.rows()})
        where = f"WHERE id IN ({', '.join(map(str, self.dice.sample(known, most)))})"
        new = (f"({next(self.new_ids)}, {self.number()}, {self.number()})" for _ in range(2))
        a, b = f"a = a + {self.number()}", f"b = {self.number()}"
        updates = [f"UPDATE items SET {it} {where}" for it in (a, a, b, f"{a}, {b}")]
        return pick(
            [*updates, f"DELETE FROM items {where}", f"INSERT INTO items VALUES {', '.join(new)}"]
        )

    def act(self):
        before = self.rows()
        action = self.world.propose(self.statement(4))
        if action.preview.affected_count:
            self.world.approve(action)
            after = self.rows()
            changes = {id: (before.get(id), after.get(id)) for id in {*before, *after}}
            self.sides[action.id] = {id: it for id, it in changes.items() if it[0] != it[1]}, {}

    def application_writes(self):
        self.db.write(self.statement(2))
        if (gone := sorted({*IDS} - {*self.rows()})) and self.dice.random() < 0.3:
            self.db.write(f"INSERT INTO items VALUES ({gone[0]}, {self.number()}, {self.number()})")

    def expected(self, is_redo, takes):
        """The rows, the sides and the conflicts after a pass that skips items."""
        rows, sides, conflicts, left = self.rows(), {}, set(), {}
        for action in self.sides if is_redo else reversed(self.sides):
            source, target = ({**it} for it in self.sides[action][:: -1 if is_redo else 1])
            for id, change in list(source.items()):
                now, take = rows.get(id), takes.get((action, id))
                is_behind = bool(left.get(id, set()) & cells_of(change))
                new = CONFLICT if is_behind else reversed_row(*change, now, None)
                is_kept = is_behind and take == "now"
                if new is CONFLICT and take and not (take == "before" and id in left):
                    new = now if is_kept else reversed_row(*change, now, take)
                if new is CONFLICT:
                    conflicts.add((action, id))
                    left.setdefault(id, set()).update(cells_of(change))
                    continue
                del source[id]
                if new != now:
                    target[id] = now, new
                    rows.pop(id) if new is None else rows.update({id: new})
            sides[action] = (target, source) if is_redo else (source, target)
        return rows, {action: sides[action] for action in self.sides}, conflicts

    def reverse(self, is_redo):
        step = self.world.reviewer.redo if is_redo else self.world.reviewer.rollback
        shown = step("run", dry_run=True)
        assert {(it.action_id, int(it.key)) for it in shown.conflicts} == self.expected(
            is_redo, {}
        )[2]
        # One choice for a row, so that none is made for a value that another has just replaced.
        firsts = {it.key: it for it in reversed(shown.conflicts)}.values()
        chosen = [(it, self.dice.choice(it.choices)) for it in firsts if self.dice.random() < 0.6]
        # A row that is gone comes back as the action saw it, of which the model keeps no track.
        self.was_redone |= is_redo
        chosen = [(it, take) for it, take in chosen if it.now or not self.was_redone]
        takes = {(it.action_id, int(it.key)): take for it, take in chosen}
        rows, self.sides, conflicts = self.expected(is_redo, takes)
        resolutions = [choice(*it) for it in chosen]
        report = step("run", on_conflict="skip_items", digest=shown.digest, resolutions=resolutions)
        assert self.rows() == rows, report
        assert report.left_count == len(conflicts)
        assert (report.status in ("rolled_back", "redone")) == (not conflicts)
        doubts = [it.verification for it in report.actions if it.restored_count and not it.verified]
        # An undo edits rows and logs nothing, which in SQLite looks like a log that was emptied.
        assert all(self.db.engine == "sqlite" and "removed from log" in it for it in doubts), doubts
        self.check_what_triggers_keep(rows)

    def check_what_triggers_keep(self, rows):
        [(total, top)] = self.db.rows("SELECT total, top FROM totals")
        digits = dict(self.db.rows("SELECT * FROM by_digit"))
        found = {"total": total, "top": top, "by_digit": digits}
        expected = {
            "total": sum(a for a, _ in rows.values()),
            "top": max((b for _, b in rows.values()), default=None),
            "by_digit": Counter(abs(a) % 3 for a, _ in rows.values()),
        }
        for name in expected.keys() & self.kept:
            assert found[name] == expected[name], name


def play(world, db, seed):
    incident = Incident(world, db, seed)
    while len(incident.sides) < 3:
        incident.act()
    for _ in range(7):
        if incident.dice.random() < 0.7:
            incident.application_writes()
        can_redo = any(undone for _, undone in incident.sides.values())
        incident.reverse(is_redo=can_redo and incident.dice.random() < 0.45)
    assert world.admin.verify().ok


def test_a_choice_that_leaves_a_row_nothing_to_change_is_no_error(world, db):
    play(world, db, 363)


def test_the_conflict_names_the_edited_row_and_not_the_summary_that_counts_it(world, db):
    play(world, db, 497)


@pytest.mark.seeds(3, 500)
def test_each_cell_holds_what_the_model_says(world, db, seed, outcomes):
    play(world, db, seed)
    outcomes["undone and redone item by item"] += 1
