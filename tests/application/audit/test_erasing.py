"""Words that no run holds can be erased, and the log still verifies."""

import pytest

from safety_ledger.application.common.lookups import load_caller
from safety_ledger.domain.errors import Forbidden, Frozen, InvalidRequest, NotFound
from support.processes import cli
from support.tampering import RawStore

WORDS = "the private matter"


def forget(world, position, by="admin"):
    return world.ledger.erasures.erase_words(load_caller(world.ledger.store, by), position)


def kept(world):
    return sum(WORDS.encode() in it for (it,) in RawStore(world).run("SELECT body FROM journal"))


def test_each_kind_of_word_goes_and_the_log_verifies(world, shop):
    admin, start = world.admin, world.admin.verify().events
    admin.set_stage("agent", "monitored", WORDS)
    admin.rate("agent", 4, message=WORDS)
    admin.complain("agent", WORDS)
    admin.review_agent("agent", WORDS)
    admin.freeze(WORDS)
    with pytest.raises(Frozen, match=WORDS):
        world.agent.propose("db", "sql", {"statement": "DELETE FROM orders"})
    admin.unfreeze(WORDS)
    worded = [
        it.position
        for it in admin.events(cursor=start)
        if any(map(it.data.get, ("reason", "message", "attempted")))
    ]
    assert kept(world) == len(worded) == 7

    for position in worded * 2:
        forget(world, position)

    report = admin.verify()
    assert (kept(world), report.ok, report.contents_removed) == (0, True, 7)
    assert world.event_types().count("erasure.recorded") == 6
    assert world.event_types().count("refusal.contents_removed") == 1
    admin.rebuild()
    assert [it.reason for it in admin.report_card("agent").complaints] == [None]


def test_an_erasure_excuses_no_other_event_of_its_stream(world):
    for _ in range(2):
        world.admin.complain("agent", WORDS)
    first, second = world.admin.events(type=["standing.complaint_made"])
    RawStore(world).run("DELETE FROM journal WHERE ref = ?", first.data["reason"])
    forget(world, second.position)
    findings = world.admin.verify().findings
    assert [(it.kind, it.position) for it in findings] == [("contents_missing", first.position)]


def test_only_an_admin_erases_and_never_what_the_ledger_needs(world, shop):
    world.do("DELETE FROM orders WHERE id = 10")
    for event in world.admin.events():
        with pytest.raises(InvalidRequest, match="no words"):
            forget(world, event.position)
    with pytest.raises(NotFound):
        forget(world, 10**30)
    with pytest.raises(Forbidden):
        forget(world, 1, by="reviewer")
    assert world.refusals()[-1] == ("forget", "FORBIDDEN")
    assert world.roll_back().status == "rolled_back"


def test_the_command_leaves_no_trace_in_the_home(world):
    world.admin.complain("agent", WORDS)
    [event] = world.admin.events(type=["standing.complaint_made"])
    world.restart()
    done = cli("audit", "forget", event.position, "--yes", env=world.environment("admin"))
    assert (done.returncode, "standing.complaint_made" in done.stdout) == (0, True)
    world.close()  # Reading its files would drop this process's locks.
    assert not [it for it in world.home.glob("ledger.db*") if WORDS.encode() in it.read_bytes()]
    world.restart()
