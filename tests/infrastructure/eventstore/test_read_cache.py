"""What a process remembers saves queries, and changes no answer."""

import random
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from uuid import uuid4

import pytest

from safety_ledger.domain.aggregate import Stamp
from safety_ledger.domain.freeze import Freeze
from safety_ledger.domain.refusal import Refusal
from safety_ledger.domain.run import Run
from safety_ledger.infrastructure.audit.views import SqlAuditViews
from safety_ledger.infrastructure.eventstore import read_cache
from safety_ledger.infrastructure.projections.views.oversight_queries import SqlOversightViews
from support.tampering import RawStore

START = datetime(2030, 1, 1, 23, 59, 50, tzinfo=UTC)
NOW = Stamp("agent", START)


@pytest.fixture(autouse=True)
def _the_head_stays_trusted(monkeypatch):
    monkeypatch.setattr(read_cache, "MAX_AGE_SECONDS", 3_600)


def open_run(store, id, owner="agent"):
    run = Run(id)
    run.open(NOW, owner)
    store.save(run)
    return run


def queries_of(store, monkeypatch):
    made, read = [], store.db._read
    monkeypatch.setattr(store.db, "_read", lambda *it: made.append(it) or read(*it))
    return made


def test_a_block_of_cached_reads_costs_one_query(store, monkeypatch):
    runs = [open_run(store, id) for id in "abc"]
    queries = queries_of(store, monkeypatch)
    with store.cached_reads():
        assert [store.load(Run, id) for id in "abc"] == runs
    assert len(queries) == 1


def test_what_is_often_asked_comes_to_be_remembered(store, opened, store_url, monkeypatch):
    run = open_run(opened(store_url), "theirs")
    open_run(store, "a")
    with store.cached_reads():
        assert [store.load(Run, "theirs") for _ in range(2)] == [run, run]
        open_run(store, "b")
        queries = queries_of(store, monkeypatch)
        assert store.load(Run, "theirs") == run
    assert queries == []


def test_changing_what_was_loaded_changes_nothing_else(store):
    open_run(store, "a")
    with store.cached_reads():
        store.load(Run, "a").remove_contents(NOW, "purged")
        assert store.load(Run, "a").removed is None


def test_a_guard_and_the_next_block_see_what_another_server_did(store, opened, store_url):
    run, seen = open_run(store, "a"), []
    with store.cached_reads():
        assert store.load(Run, "a").removed is None
        run.remove_contents(NOW, "purged")
        opened(store_url).save(run)
        with store.cached_reads():
            assert store.load(Run, "a") == run
        (other := Run("b")).open(NOW, "agent")
        store.save(other, guard=lambda: seen.append(store.load(Run, "a")))
    assert seen == [run]


def test_a_block_that_drags_on_looks_again(store, opened, store_url, monkeypatch):
    run = open_run(store, "a")
    with store.cached_reads():
        store.load(Run, "a")
        run.remove_contents(NOW, "purged")
        opened(store_url).save(run)
        monkeypatch.setattr(read_cache, "MAX_AGE_SECONDS", -1)
        assert store.load(Run, "a") == run


@pytest.mark.parametrize("regrown", [False, True])
def test_a_store_that_lost_events_is_believed(store, opened, store_url, tmp_path, regrown):
    open_run(store, "kept")
    open_run(store, "lost")
    raw = RawStore(SimpleNamespace(home=tmp_path, store_url=store_url)).unguarded()
    raw.run("DELETE FROM events WHERE position = 2")
    raw.run("DELETE FROM runs WHERE id = 'lost'")
    if regrown:
        open_run(opened(store_url), "another")
    with store.cached_reads():
        assert store.load(Run, "lost") is None


def test_remembered_figures_and_freezes_are_those_in_the_store(store, opened, store_url):
    chance, other = random.Random(11), opened(store_url)
    figures = SqlOversightViews(store.db, store.cache)

    def answers():
        moments = [START + timedelta(seconds=s) for s in (0, 5, 10, 15)]
        return [(figures.since("agent", at), store.views.freezes(at)) for at in moments]

    for _ in range(60):
        stamp = Stamp("agent", START + timedelta(seconds=chance.uniform(0, 20)))
        if chance.random() < 0.8:
            (it := Refusal(str(uuid4()))).record(
                stamp, "propose", "FORBIDDEN", "ref", run_id=None, action_id=None, resource=None
            )
        else:
            ends_at = stamp.at + timedelta(seconds=1)
            (it := Freeze(str(uuid4()))).declare(
                stamp, "ref", resource=None, principal=None, starts_at=None, ends_at=ends_at
            )
        chance.choice([other, *[store] * 9]).save(it)
        with store.cached_reads():
            remembered = answers()
        assert remembered == answers()
    assert remembered[0][0].refused > remembered[-1][0].refused > 0


def test_a_rebuild_mends_what_was_remembered_from_a_damaged_view(store, opened, store_url):
    (freeze := Freeze("f")).declare(
        NOW, "ref", resource=None, principal=None, starts_at=None, ends_at=None
    )
    store.save(freeze)
    with store.db.transaction():
        store.db.execute("DELETE FROM freezes")
    seen = []
    for number in range(12):
        if number == 11:
            SqlAuditViews(opened(store_url)).rebuild(lambda *_: None)
        (run := Run(str(number))).open(NOW, "agent")
        store.save(run, guard=lambda: seen.append(store.views.freezes(START)))
    assert (seen[0], seen[-1]) == ([], ["f"])
