"""A rollback reads the later actions on its tables, of which an old run has many."""

from safety_ledger.infrastructure.journal.entries import SqlJournal
from support.clock import StoppedClock


def test_archived_later_work_is_found_with_no_query_for_each_action(world, shop, monkeypatch):
    world.do("UPDATE customers SET name = 'uno' WHERE id = 1")
    shop.write("UPDATE customers SET name = 'theirs' WHERE id = 1")
    for n in range(12):
        script = (
            f"UPDATE customers SET name = 'n{n}' WHERE id = 2; INSERT INTO other VALUES ({n}, '')"
        )
        world.approve(world.agent.propose("db", "transaction", {"script": script}, run_id="later"))
    world.do("UPDATE customers SET name = 'uno' WHERE id = 1", run="same")
    singly, row = [], SqlJournal.row
    StoppedClock(monkeypatch).tick(40 * 86_400)
    world.ledger.retention.age()
    monkeypatch.setattr(SqlJournal, "row", lambda *it: singly.append(it) or row(*it))
    report = world.roll_back()
    assert (report.status, report.runs_in_the_way) == ("conflict", ["same"])
    assert len(singly) < 12
