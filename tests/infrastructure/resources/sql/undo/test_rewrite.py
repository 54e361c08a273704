"""What a rollback journals, and how long it may hold its locks."""

from safety_ledger.application.common.lookups import load_action
from support.live_database import kept_by

STOCK = """
CREATE TABLE stock (id int PRIMARY KEY, qty int, name text);
INSERT INTO stock VALUES (1, 10, 'a'), (2, 10, 'b'), (3, 10, 'c'), (4, 10, 'd');
CREATE TABLE totals (id int PRIMARY KEY, qty int); INSERT INTO totals VALUES (1, 40);
"""
TOTAL = kept_by("stock", "UPDATE totals SET qty = qty {sign} {row}.qty")


def written_for(world, action):
    written = load_action(world.ledger.store, action.id).compensated.written
    return written and world.ledger.store.journal.read_effect(written.effect)


def test_what_a_rollback_really_wrote_is_in_the_journal_unless_it_is_the_inverse(
    world, live, undone
):
    db = live(STOCK, *TOTAL)
    first = world.do("DELETE FROM stock WHERE id = 1", run="first")
    undone("first")
    assert written_for(world, first) is None
    action = world.do("DELETE FROM stock WHERE id = 1")
    db.write("INSERT INTO stock VALUES (5, 1, 'e')")
    undone()
    [(_, before, after)] = next(written_for(world, action).batches("totals")).changes
    assert (int(before[1]), int(after[1])) == (31, 41)
    assert world.admin.verify().ok


def test_a_rollback_that_would_hold_its_locks_too_long_changes_nothing(world, live, refused):
    live(STOCK)
    world.do("DELETE FROM stock")
    world.restart("[limits]\nrollback_seconds = 0.000001")
    assert "limits.rollback_seconds" in refused().reason
