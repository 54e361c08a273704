"""The port's one way to write captured rows: in either direction, with choices for single rows."""

import pytest

from safety_ledger.application.common.lookups import load_action
from safety_ledger.application.ports.resource import UndoConflict
from safety_ledger.application.ports.rewrite import Rewrite
from support.live_database import kept_by

STOCK = """
CREATE TABLE stock (id int PRIMARY KEY, qty int, name text);
INSERT INTO stock VALUES (1, 10, 'a'), (2, 10, 'b'), (3, 10, 'c'), (4, 10, 'd');
CREATE TABLE totals (id int PRIMARY KEY, qty int); INSERT INTO totals VALUES (1, 40);
"""
TOTAL = kept_by("stock", "UPDATE totals SET qty = qty {sign} {row}.qty")


def effect_of(world, action, event="executed"):
    ref = getattr(load_action(world.ledger.store, action.id), event).effect
    return ref and world.ledger.store.journal.read_effect(ref)


def write(world, effect, attempt, **how):
    def work(writer):
        written = writer.write(Rewrite(effect, **how))
        writer.commit("receipt")
        return written.effect

    return world.ledger.registry.resource("db").rewrite((), work, attempt)


def test_each_choice_is_written_and_the_real_effect_can_be_reversed(world, live):
    db = live(STOCK, *TOTAL)
    effect = effect_of(world, world.do("UPDATE stock SET qty = qty - 3"))
    db.write("UPDATE stock SET qty = qty - 1 WHERE id > 1")
    damaged = db.dump()
    choices = {("stock", "2"): "now", ("stock", "3"): "before", ("stock", "4"): "difference"}
    real = write(world, effect, "undo", choices=choices)
    assert db.rows("SELECT qty FROM stock ORDER BY id") == [(10,), (6,), (10,), (9,)]
    assert db.one("SELECT qty FROM totals") == 35
    write(world, real, "redo")
    assert db.dump() == damaged


def test_text_has_no_difference(world, live):
    db = live(STOCK)
    effect = effect_of(world, world.do("UPDATE stock SET name = 'x' WHERE id = 1"))
    db.write("UPDATE stock SET name = 'y'")
    with pytest.raises(UndoConflict, match="holds no number"):
        write(world, effect, "undo", choices={("stock", "1"): "difference"})


def test_forward_writes_an_effect_again(world, live, undone):
    db = live(STOCK, *TOTAL)
    action = world.do("DELETE FROM stock WHERE id < 3")
    undone()
    assert effect_of(world, action, "compensated") is None  # It was exactly the inverse.
    db.write("INSERT INTO stock VALUES (5, 1, 'e')")
    write(world, effect_of(world, action), "again", direction="forward")
    assert db.rows("SELECT id FROM stock ORDER BY 1") == [(3,), (4,), (5,)]
    assert db.one("SELECT qty FROM totals") == 21


def test_what_a_rollback_really_wrote_is_in_the_journal(world, live, undone):
    db = live(STOCK, *TOTAL)
    action = world.do("DELETE FROM stock WHERE id = 1")
    db.write("INSERT INTO stock VALUES (5, 1, 'e')")
    undone()
    [(_, before, after)] = next(effect_of(world, action, "compensated").batches("totals")).changes
    assert (int(before[1]), int(after[1])) == (31, 41)
    assert world.admin.verify().ok


def test_a_rollback_that_would_hold_its_locks_too_long_changes_nothing(world, live, refused):
    live(STOCK)
    world.do("DELETE FROM stock")
    world.restart("[limits]\nrollback_seconds = 0.000001")
    assert "limits.rollback_seconds" in refused().reason
